"""A formula applied to 16 points at a time."""

from functools import cache
from typing import Any

import numpy as np
from numba.extending import overload
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array, empty
from streamgeo.kernels.cpu.lanes import LANES, gather, gather3, lane_numbers, scatter, splat, store
from streamgeo.kernels.cpu.vectors import allow_in_kernels, scatter3
from streamgeo.kernels.jit import INLINE, copy_for, parallel
from streamgeo.kernels.pointwise import Formula, rank_of, result_shapes


def apply(first: Tensor, formula: Formula, inputs: tuple[Any, ...]) -> tuple[Tensor, ...]:
    shapes = result_shapes(formula, tuple(map(rank_of, inputs)))
    results = tuple(empty((len(first), *shape)) for shape in shapes)
    arrays = tuple(x.numpy() if rank_of(x) > 0 else np.float32(x) for x in inputs)
    _compiled(formula, len(inputs))(len(first), 8192, *arrays, *results)
    return results


@cache
def _compiled(formula: Formula, count: int) -> Any:
    return parallel(copy_for(formula, _loop, _formula=allow_in_kernels(formula), _INPUTS=count))


_formula: Any = None
_INPUTS = 0


def _loop(start: int, stop: int, *arrays: Array) -> None:
    inputs, results = arrays[:_INPUTS], arrays[_INPUTS:]
    rows = np.empty(LANES, np.int32)
    for first in range(start, stop, LANES):
        store(rows, 0, min(lane_numbers() + first, stop - 1))
        _store_all(results, rows, _formula(*_load_all(inputs, rows)))


def _load_all(arrays: Any, rows: Any) -> Any:
    """The lanes of each of a tuple of arrays and numbers; only for kernels."""


def _store_all(arrays: Any, rows: Any, values: Any) -> None:
    """The reverse of `_load_all`."""


@overload(_load_all, jit_options=INLINE, strict=False)
def _(arrays: Any, rows: Any) -> Any:
    if len(arrays) == 0:
        return lambda arrays, rows: ()
    rank = getattr(arrays[0], "ndim", 0)
    if rank == 0:
        return lambda arrays, rows: (splat(arrays[0]), *_load_all(arrays[1:], rows))
    load = gather3 if rank == 2 else gather
    return lambda arrays, rows: (load(arrays[0], rows, 0), *_load_all(arrays[1:], rows))


@overload(_store_all, jit_options=INLINE, strict=False)
def _(arrays: Any, rows: Any, values: Any) -> Any:
    if len(arrays) == 0:
        return lambda arrays, rows, values: None
    is_vector = arrays[0].ndim == 2

    def store_all(arrays: Any, rows: Any, values: Any) -> None:
        if is_vector:
            scatter3(arrays[0], rows, 0, values[0])
        else:
            scatter(arrays[0], rows, 0, 0, values[0])
        _store_all(arrays[1:], rows, values[1:])

    return store_all
