"""Cutting a split frame's points, attributes and tables into a part for each object."""

from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any

import torch
from torch import Tensor

from streamgeo.core.errors import InputError
from streamgeo.core.results import PER_OBJECT, Depends, Held, still_valid
from streamgeo.core.tensors import take_indices


def outlasting_selection(held: Held) -> Held:
    """Pick the tables that still hold when some of the points are taken away."""
    return {name: held[name] for name in held if name in PER_OBJECT and PER_OBJECT[name].of_things}


def shared_results(held: Held, attrs: Mapping[str, Tensor]) -> Held:
    """Pick the results of a frame that hold for each of its objects too."""
    return still_valid(held, Depends.POINTS | Depends.WHOLE_FRAME, attrs)


def object_fields(
    points: Tensor, index: Tensor, attrs: Mapping[str, Tensor], held: Held
) -> Iterator[tuple[dict[str, Any], Held]]:
    """Yield the fields and the own results of each object that has points, in order of number."""
    if attrs["object"].ndim != 1:
        raise InputError("attrs['object'] must be one number a point. Use split_objects.")
    numbers, order = attrs["object"].long().sort(stable=True)
    present, sizes = (part.tolist() for part in numbers.unique_consecutive(return_counts=True))
    columns = (_parts(values, order, sizes) for values in (points, index, *attrs.values()))
    tables = [
        (declared.row, held[name][1].rows() if hasattr(held[name][1], "rows") else held[name][1])
        for name, declared in PER_OBJECT.items()
        if declared.row and name in held
    ]
    for number, own_points, own_index, *values in zip(present, *columns, strict=True):
        if number >= 0:
            own_attrs = MappingProxyType(dict(zip(attrs, values, strict=True)))
            rows = ((result, table[number]) for result, table in tables)
            yield (
                {"points": own_points, "index": own_index, "attrs": own_attrs},
                {result.name: (result, row) for result, row in rows if row is not None},
            )


def _parts(values: Tensor, order: Tensor, sizes: list[int]) -> list[Tensor]:
    """Split `values[order]` into runs of these `sizes`, each with its own memory."""
    ordered = take_indices(values, order)
    return torch.ops.aten.split_with_sizes_copy(ordered, sizes) if sizes else []
