"""A formula applied to 16 points at a time."""

from functools import cache
from typing import Any

import numpy as np
from numba.extending import overload
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array, empty
from streamgeo.kernels.cpu.lanes import LANES, splat
from streamgeo.kernels.cpu.memory import load_group, store_group
from streamgeo.kernels.cpu.vectors import allow_in_kernels
from streamgeo.kernels.jit import INLINE, copy_for, parallel
from streamgeo.kernels.pointwise import Formula, rank_of, result_shapes


def apply(first: Tensor, formula: Formula, inputs: tuple[Any, ...]) -> tuple[Tensor, ...]:
    shapes = result_shapes(formula, tuple(map(rank_of, inputs)))
    results = tuple(empty((len(first), *shape)) for shape in shapes)
    arrays = tuple(x.numpy() if rank_of(x) > 0 else np.float32(x) for x in inputs)
    _compiled(formula, len(inputs))(-(-len(first) // LANES), 512, *arrays, *results)
    return results


@cache
def _compiled(formula: Formula, count: int) -> Any:
    return parallel(
        copy_for(formula, _each_group, _formula=allow_in_kernels(formula), _INPUTS=count)
    )


_formula: Any = None
_INPUTS = 0


def _each_group(start: int, stop: int, *arrays: Array) -> None:
    inputs, results = arrays[:_INPUTS], arrays[_INPUTS:]
    for group in range(start, stop):
        _store_all(results, group, _formula(*_load_all(inputs, group)))


def _load_all(arrays: Any, group: Any) -> Any:
    """The lanes of each of a tuple of arrays and numbers; only for kernels."""


def _store_all(arrays: Any, group: Any, values: Any) -> None:
    """The reverse of `_load_all`."""


@overload(_load_all, jit_options=INLINE, strict=False)
def _(arrays: Any, group: Any) -> Any:
    if len(arrays) == 0:
        return lambda arrays, group: ()
    if getattr(arrays[0], "ndim", 0) == 0:
        return lambda arrays, group: (splat(arrays[0]), *_load_all(arrays[1:], group))
    return lambda arrays, group: (load_group(arrays[0], group), *_load_all(arrays[1:], group))


@overload(_store_all, jit_options=INLINE, strict=False)
def _(arrays: Any, group: Any, values: Any) -> Any:
    if len(arrays) == 0:
        return lambda arrays, group, values: None

    def store_all(arrays: Any, group: Any, values: Any) -> None:
        store_group(arrays[0], group, values[0])
        _store_all(arrays[1:], group, values[1:])

    return store_all
