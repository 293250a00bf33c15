"""Signatures that are short enough to read in `help()`."""

import inspect
import re
from dataclasses import dataclass
from types import UnionType
from typing import Any, Union, get_args, get_origin

from numpy.typing import ArrayLike

_ARRAY_LIKE = set(get_args(ArrayLike))
_MODULES = re.compile(r"\b(?:[a-z_]\w*\.)+(?=\w)")
_ARRAY = re.compile(r"ndarray\[tuple\[\w+, \.\.\.\], dtype\[\w+\]\]")


@dataclass(frozen=True)
class _Short:
    """An annotation that prints as this text."""

    text: str

    def __repr__(self) -> str:
        return self.text


def shorten(subject: Any) -> None:
    """Have a function, or a class's own methods, show `ArrayLike` and types' names only.

    Python would spell out each alias, which for one array takes five lines.
    """
    members = vars(subject).values() if inspect.isclass(subject) else [subject]
    for function in (getattr(member, "__func__", member) for member in members):
        if inspect.isfunction(function):
            signature = inspect.signature(function)
            vars(function)["__signature__"] = signature.replace(
                parameters=[
                    one.replace(annotation=_short(one.annotation))
                    for one in signature.parameters.values()
                ],
                return_annotation=_short(signature.return_annotation),
            )


def _short(annotation: Any) -> Any:
    if annotation is inspect.Signature.empty or isinstance(annotation, _Short):
        return annotation
    if isinstance(annotation, str):
        return _Short(annotation)
    parts = get_args(annotation)
    if get_origin(annotation) in (Union, UnionType):
        is_array = bool(_ARRAY_LIKE) and all(one in parts for one in _ARRAY_LIKE)
        names = (
            "ArrayLike" if is_array and one in _ARRAY_LIKE else str(_short(one)) for one in parts
        )
        return _Short(" | ".join(dict.fromkeys(names)))
    text = _MODULES.sub("", inspect.formatannotation(annotation))
    text = text.replace(_SPELLED_OUT, "ArrayLike").replace("NoneType", "None")
    return _Short(_ARRAY.sub("ndarray", text))


_SPELLED_OUT = _MODULES.sub("", ", ".join(map(inspect.formatannotation, get_args(ArrayLike))))
