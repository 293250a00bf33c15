"""Moving neighbourhoods and three-vectors in and out of lanes, and `formulas` for kernels."""

from inspect import getmembers, isfunction
from typing import Any

import numpy as np
from numba.extending import overload

from streamgeo.kernels import formulas
from streamgeo.kernels.cpu import lanes
from streamgeo.kernels.cpu.arrays import Array
from streamgeo.kernels.cpu.lanes import LANES, convert, splat
from streamgeo.kernels.cpu.memory import gather3, load_from, prefetch, store, transpose
from streamgeo.kernels.jit import INLINE, inline


def allow_in_kernels(formula: Any, form: Any = None) -> Any:
    """Let kernels call a plain function, compiling it or else its `form`."""
    overload(formula, jit_options=INLINE, strict=False)(lambda *_: form or formula)
    return formula


_ON_LANES: dict[str, Any] = {
    "where": lambda condition, yes, no: lanes.where(condition, yes, no),
    "at_least": lambda value, least: max(value, least),
    "at_most": lambda value, most: min(value, most),
    "sqrt": lambda value: lanes.sqrt(value),
    "magnitude": lambda value: lanes.magnitude(value),
}
for _name, _function in getmembers(formulas, isfunction):
    allow_in_kernels(_function, _ON_LANES.get(_name))


@inline
def load_neighborhoods(table: Array, group: int, indices: Array, rows: Array) -> None:
    """Lay out 16 rows of (M, k) `indices` for gathering, in a (k + 1, 16) table.

    Row k takes the points' own `rows`, or if that is empty, their places.
    """
    count, k = indices.shape
    whole = k // LANES * LANES
    for block in range(0, whole, LANES):
        for lane in range(LANES):
            first = min(group * LANES + lane, count - 1) * k + block
            # The processor does not foresee these bursts, and would wait on memory for each.
            prefetch(indices, first + 4 * LANES * k)
            store(table, block + lane, convert(load_from(indices, first), np.int32))
        transpose(table, block)
    for lane in range(LANES):
        place = np.uint32(min(group * LANES + lane, count - 1))
        for rank in range(whole, k):
            table[rank, lane] = indices[place, rank]
        table[k, lane] = rows[place] if len(rows) else place


@inline
def offsets_from(centre: Any, points: Array, table: Array, row: int) -> Any:
    """Gather points minus `centre`, as float32."""
    return difference(gather3(points, table, row), centre)


@inline
def difference(a: Any, b: Any) -> Any:
    """Subtract three-vectors. Converting only afterwards keeps float64's precision in float32."""
    return single((a[0] - b[0], a[1] - b[1], a[2] - b[2]))


@inline
def single(a: Any) -> Any:
    """Convert a three-vector of lanes to float32."""
    return convert(a[0], np.float32), convert(a[1], np.float32), convert(a[2], np.float32)


@inline
def zero() -> Any:
    """Give float32 zeros in every lane."""
    return splat(np.float32(0))
