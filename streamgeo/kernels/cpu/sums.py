"""Sums over each point's neighbours, 16 points at a time."""

import numpy as np
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array, empty, index_array
from streamgeo.kernels.cpu.lanes import LANES
from streamgeo.kernels.cpu.memory import gather, gather3, prefetch_neighbors, store_group
from streamgeo.kernels.cpu.vectors import (
    load_neighborhoods,
    offsets_from,
    zero,
)
from streamgeo.kernels.formulas import add_scaled, push_from
from streamgeo.kernels.jit import parallel


def neighbor_mean(values: Tensor, indices: Tensor) -> Tensor:
    means = empty((len(indices), *values.shape[1:]))
    given = values.contiguous(), indices.contiguous(), index_array(None)
    _mean(-(-len(indices) // LANES), 256, *given, means)
    return means


def repulsion(points: Tensor, indices: Tensor, reaches: Tensor) -> Tensor:
    pushes = empty((len(points), 3))
    given = points.contiguous(), indices.contiguous(), index_array(None), reaches.contiguous()
    _repel(-(-len(points) // LANES), 128, *given, pushes)
    return pushes


@parallel
def _mean(start: int, stop: int, values: Array, indices: Array, rows: Array, means: Array) -> None:
    k = indices.shape[1]
    table = np.empty((k + 1, LANES), np.int32)
    for group in range(start, stop):
        load_neighborhoods(table, group, indices, rows)
        if values.ndim == 1:
            total = zero()
            for rank in range(k):
                total += gather(values, table, rank)
            store_group(means, group, total / k)
        else:
            prefetch_neighbors(values, group)
            mean = zero(), zero(), zero()
            for rank in range(k):
                mean = add_scaled(mean, gather3(values, table, rank), 1 / k)
            store_group(means, group, mean)


@parallel
def _repel(
    start: int, stop: int, points: Array, indices: Array, rows: Array, reaches: Array, pushes: Array
) -> None:
    k = indices.shape[1]
    table = np.empty((k + 1, LANES), np.int32)
    for group in range(start, stop):
        load_neighborhoods(table, group, indices, rows)
        centre, mine = gather3(points, table, k), gather(reaches, table, k)
        push = zero(), zero(), zero()
        for rank in range(k):
            offset = offsets_from(centre, points, table, rank)
            push = add_scaled(push, offset, push_from(offset, mine, gather(reaches, table, rank)))
        store_group(pushes, group, push)
