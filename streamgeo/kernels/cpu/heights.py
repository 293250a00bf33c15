"""Weighted mean heights and normals, for 16 points at a time."""

from typing import Any

import numpy as np
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array, empty, index_array
from streamgeo.kernels.cpu.lanes import LANES
from streamgeo.kernels.cpu.memory import (
    aligned_rows,
    gather,
    gather3,
    gather3_each,
    load,
    load3,
    prefetch_neighbors,
    store,
    store3,
    store_group,
)
from streamgeo.kernels.cpu.vectors import (
    difference,
    load_neighborhoods,
    zero,
)
from streamgeo.kernels.formulas import add_scaled, align_sign, approx_exp_neg, height_and_cost, unit
from streamgeo.kernels.jit import inline, parallel


def mean_heights(
    points: Tensor,
    normals: Tensor,
    attributes: Tensor,
    indices: Tensor,
    rows: Tensor | None,
    metric: Tensor,
    bandwidths: Tensor,
    tolerances: Tensor,
    inertia: float,
) -> tuple[Tensor, Tensor]:
    found = empty(len(indices)), empty((len(indices), 3))
    given = points, normals, attributes, indices, metric, bandwidths, tolerances
    arrays = (array.contiguous() for array in given)
    _mean_heights(-(-len(indices) // LANES), 128, *arrays, index_array(rows), inertia, *found)
    return found


@inline
def _block(metric: Array, at: int) -> Any:
    upper = metric[at, at], metric[at, at + 1], metric[at, at + 2]
    return (*upper, metric[at + 1, at + 1], metric[at + 1, at + 2], metric[at + 2, at + 2])


@parallel
def _mean_heights(
    start: int,
    stop: int,
    points: Array,
    normals: Array,
    attributes: Array,
    indices: Array,
    metric: Array,
    bandwidths: Array,
    tolerances: Array,
    rows: Array,
    inertia: float,
    heights: Array,
    means: Array,
) -> None:
    k = indices.shape[1]
    table = aligned_rows(k + 1, np.int32)
    attribute_costs = np.zeros((k, LANES), np.float32)
    offsets, turned = aligned_rows(3 * k, np.float32), aligned_rows(3 * k, np.float32)
    edges = aligned_rows(2 * k, np.float32)
    metrics = _block(metric, 0), _block(metric, 3)
    for group in range(start, stop):
        load_neighborhoods(table, group, indices, rows)
        prefetch_neighbors(points, group)
        prefetch_neighbors(normals, group)
        # Apart from the loop below, whose indices would otherwise outgrow the registers.
        for column in range(len(attributes)):
            values = attributes[column]
            own = gather(values, table, k)
            for rank in range(k):
                step = gather(values, table, rank) - own
                earlier = load(attribute_costs, rank) if column else zero()
                store(attribute_costs, rank, earlier + step * step)
        centre, mine = gather3(points, table, k), gather3(normals, table, k)
        bandwidth, tolerance = gather(bandwidths, table, k), gather(tolerances, table, k)
        reciprocals = 1 / max(bandwidth, 1e-18), 1 / max(tolerance, 1e-18)
        # Three short loops keep their values in registers, and overlap more of their steps.
        for rank in range(k):
            point, normal = gather3_each((points, normals), table, rank)
            store3(offsets, rank, difference(point, centre))
            store3(turned, rank, align_sign(normal, mine))
        for rank in range(k):
            offset, theirs = load3(offsets, rank), load3(turned, rank)
            height, cost = height_and_cost(offset, mine, theirs, metrics, reciprocals)
            store(edges, 2 * rank, height)
            store(edges, 2 * rank + 1, cost + load(attribute_costs, rank))
        total, height_sum, mean = zero(), zero(), mine
        for rank in range(k):
            weight = approx_exp_neg(load(edges, 2 * rank + 1))
            total += weight
            height_sum += weight * load(edges, 2 * rank)
            mean = add_scaled(mean, load3(turned, rank), weight)
        store_group(heights, group, height_sum / (total + inertia))
        store_group(means, group, unit(mean))
