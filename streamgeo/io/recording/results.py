"""Between a frame's result and its entry in a record, guided by the result's declared type."""

from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
from torch import Tensor

from streamgeo.core.results import DECLARED, Depends, Result
from streamgeo.core.tensors import as_tensor

# The keys that mark a place of an array among a value's JSON.
_TENSOR, _ARRAY = "$tensor", "$array"


def encode_result(
    result: Result[Any], value: Any, store: Callable[[str, Tensor], Any]
) -> dict[str, Any]:
    """Make a result's entry. `store` saves a named tensor, and returns its place."""

    def encode(part: Any) -> Any:
        if isinstance(part, Tensor | np.ndarray):
            tensor = as_tensor(result.name, part)
            # One row, so that a value with no axes has a place too.
            stored = store(f"result_{result.name}", tensor if tensor.ndim else tensor[None])
            return {_TENSOR if isinstance(part, Tensor) else _ARRAY: stored, "axes": tensor.ndim}
        if is_dataclass(part):
            part = {field.name: getattr(part, field.name) for field in fields(part)}
        if isinstance(part, Mapping):
            return {name: encode(item) for name, item in part.items()}
        return [encode(item) for item in part] if isinstance(part, list | tuple) else part

    return {
        "value": encode(value),
        "depends_on": [flag.name for flag in result.depends_on],
        "attrs": result.attrs,
        "in_info": result.in_info,
    }


def decode_result(
    name: str, entry: Mapping[str, Any], load: Callable[[Any], Tensor]
) -> tuple[Result[Any], Any]:
    """Get the declaration and value from an entry. `load` reads the tensor at a place.

    A result that this program has not declared comes back as dictionaries, lists and arrays, and
    is still dropped when it should be.
    """

    def decode(part: Any, kind: Any) -> Any:
        if isinstance(kind, UnionType):
            kind = next(option for option in get_args(kind) if option is not type(None))
        outer, inner = get_origin(kind) or kind, get_args(kind)
        if isinstance(part, list):
            if hasattr(outer, "_make"):
                return outer._make(map(decode, part, get_type_hints(outer).values()))
            is_mixed = outer is tuple and len(inner) == len(part) and ... not in inner
            items = map(decode, part, inner if is_mixed else [(*inner, Any)[0]] * len(part))
            return tuple(items) if outer is tuple else list(items)
        if not isinstance(part, dict):
            return part
        if _TENSOR in part or _ARRAY in part:
            tensor = load(part.get(_TENSOR) or part[_ARRAY])
            tensor = tensor if part["axes"] else tensor[0]
            return tensor if _TENSOR in part else tensor.numpy()
        if isinstance(outer, type) and is_dataclass(outer):
            kinds = get_type_hints(outer)
            return outer(**{key: decode(item, kinds[key]) for key, item in part.items()})
        return {key: decode(item, (Any, *inner)[-1]) for key, item in part.items()}

    result = DECLARED.get(name)
    if result is None:
        depends_on = Depends(sum(Depends[flag].value for flag in entry["depends_on"]))
        result = Result(name, object, depends_on, attrs=entry["attrs"], in_info=entry["in_info"])
    return result, decode(entry["value"], result.type)
