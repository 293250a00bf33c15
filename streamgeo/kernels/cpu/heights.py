"""Weighted mean heights and normals, for 16 points at a time."""

from typing import Any

import numpy as np
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array, empty, row_numbers
from streamgeo.kernels.cpu.lanes import LANES, gather, gather3, scatter, sqrt, where
from streamgeo.kernels.cpu.vectors import (
    add_scaled,
    dot,
    load_neighborhoods,
    offsets_from,
    quadratic,
    scaled,
    scatter3,
    zero,
)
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
    _mean_heights(-(-len(indices) // LANES), 128, *arrays, row_numbers(rows), inertia, *found)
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
    table = np.empty((k + 2, LANES), np.int32)
    on_offsets, on_turns = _block(metric, 0), _block(metric, 3)
    for group in range(start, stop):
        load_neighborhoods(table, group, indices, rows)
        centre, mine = gather3(points, table, k), gather3(normals, table, k)
        per_bandwidth = 1 / max(gather(bandwidths, table, k), 1e-18)
        per_tolerance = 1 / max(gather(tolerances, table, k), 1e-18)
        total, height_sum, mean = zero(), zero(), mine
        for rank in range(k):
            offset, theirs = (
                offsets_from(centre, points, table, rank),
                gather3(normals, table, rank),
            )
            theirs = scaled(theirs, where(dot(mine, theirs) < 0, -1, zero() + 1))
            height = dot(offset, add_scaled(mine, theirs, 1)) * 0.5
            excess = height * per_tolerance
            cost = quadratic(on_offsets, scaled(offset, per_bandwidth)) + excess * excess
            cost += quadratic(on_turns, add_scaled(theirs, mine, -1))
            for column in range(len(attributes)):
                step = gather(attributes[column], table, rank) - gather(
                    attributes[column], table, k
                )
                cost += step * step
            # Cut off before the power sinks into the subnormals, which are slow.
            weight = where(cost < 15, 1 - cost * (1 / 16), 0)
            for _ in range(4):
                weight *= weight
            total += weight
            height_sum += weight * height
            mean = add_scaled(mean, theirs, weight)
        scatter(heights, table, k + 1, 0, height_sum / (total + inertia))
        scatter3(means, table, k + 1, scaled(mean, 1 / sqrt(dot(mean, mean))))
