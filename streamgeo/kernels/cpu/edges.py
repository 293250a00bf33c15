"""Weighing a graph's edges, and summing along them."""

import numpy as np
import torch
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array, empty, index_array
from streamgeo.kernels.cpu.lanes import LANES, where
from streamgeo.kernels.cpu.memory import gather, gather3, load, prefetch, scatter, store
from streamgeo.kernels.cpu.vectors import load_neighborhoods, offsets_from, zero
from streamgeo.kernels.edges import NORMAL_SCALE
from streamgeo.kernels.formulas import add_scaled, align_sign, dot, safe_divide, scaled
from streamgeo.kernels.jit import parallel, serial


def edge_costs(
    points: Tensor,
    normals: Tensor,
    attributes: Tensor,
    indices: Tensor,
    radii: Tensor,
    metric: Tensor,
) -> Tensor:
    costs = empty(tuple(indices.shape))
    upper = metric.triu() + metric.triu(1)
    arrays = (x.contiguous() for x in (points, normals, attributes.T, indices, radii, upper))
    _costs(-(-len(points) // LANES), 128, *arrays, index_array(None), costs)
    return costs


@parallel
def _costs(
    start: int,
    stop: int,
    points: Array,
    normals: Array,
    attributes: Array,
    indices: Array,
    radii: Array,
    upper: Array,
    rows: Array,
    costs: Array,
) -> None:
    k, size = indices.shape[1], len(upper)
    table, steps = np.empty((k + 1, LANES), np.int32), np.empty((size, LANES), np.float32)
    for group in range(start, stop):
        load_neighborhoods(table, group, indices, rows)
        centre, mine = gather3(points, table, k), gather3(normals, table, k)
        reciprocal = safe_divide(1.0, gather(radii, table, k))
        for rank in range(k):
            offset = scaled(offsets_from(centre, points, table, rank), reciprocal)
            turn = add_scaled(align_sign(gather3(normals, table, rank), mine), mine, -1.0)
            # Given normals may be NaN, which fails every comparison.
            is_known = dot(turn, turn) < np.inf
            for axis in range(3):
                store(steps, axis, offset[axis])
                store(steps, 3 + axis, where(is_known, turn[axis] * NORMAL_SCALE, 0.0))
            for column in range(size - 6):
                values = attributes[column]
                store(steps, 6 + column, gather(values, table, rank) - gather(values, table, k))
            cost = zero()
            for first in range(size):
                total = zero()
                for second in range(first, size):
                    total += load(steps, second) * upper[first, second]
                cost += total * load(steps, first)
            scatter(costs, table, k, rank, cost)


def last_offsets(points: Tensor, indices: Tensor) -> Tensor:
    offsets = empty((len(points), 3))
    _last_offsets(len(points), 8192, points.contiguous(), indices.contiguous(), offsets)
    return offsets


@parallel
def _last_offsets(start: int, stop: int, points: Array, indices: Array, offsets: Array) -> None:
    for row in range(start, stop):
        prefetch(indices, (row + 64) * indices.shape[1])
        other = np.uint32(indices[row, -1])
        for axis in range(3):
            offsets[row, axis] = points[other, axis] - points[row, axis]


def undirected(indices: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    indices, weights = indices.contiguous(), weights.contiguous()
    returning = empty(tuple(indices.shape))
    _find_returning(len(indices), 4096, indices, weights, returning)
    starts, columns, values = _merge(indices.numpy(), weights.numpy(), returning.numpy())
    return torch.from_numpy(starts), torch.from_numpy(columns), torch.from_numpy(values)


@parallel
def _find_returning(start: int, stop: int, indices: Array, weights: Array, found: Array) -> None:
    """The weight of the edge that comes back along each edge, or -1 if there is none."""
    k = indices.shape[1]
    for row in range(start, stop):
        for rank in range(k):
            other, place = np.uint32(indices[row, rank]), np.int32(0)
            for back in range(k):
                place = np.int32(place | ((indices[other, back] == np.int32(row)) * (back + 1)))
            weight = weights[other][max(int(place) - 1, 0)]
            found[row, rank] = weight if place else np.float32(-1)


@serial
def _merge(indices: Array, weights: Array, returning: Array) -> tuple[Array, Array, Array]:
    count, k = indices.shape
    sizes = np.full(count + 1, k)
    sizes[0] = 0
    for row in range(count):
        for rank in range(k):
            if returning[row, rank] < 0:
                sizes[indices[row, rank] + 1] += 1
    starts = sizes.cumsum()
    columns, values = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
    free = starts[:-1] + k
    for row in range(count):
        for rank in range(k):
            other, back, at = indices[row, rank], returning[row, rank], starts[row] + rank
            columns[at], values[at] = other, (weights[row, rank] + max(back, 0)) / 2
            if back < 0:
                columns[free[other]], values[free[other]] = row, values[at]
                free[other] += 1
    return starts, columns, values


def difference_sums(values: Tensor, starts: Tensor, columns: Tensor, weights: Tensor) -> Tensor:
    sums = empty(tuple(values.shape), values.dtype)
    # Unsigned, so that numba does not test each index for being negative.
    unsigned = starts.numpy().view(np.uint64), columns.numpy().view(np.uint32)
    _difference_sums(len(values), 512, values.contiguous(), *unsigned, weights, sums)
    return sums


@parallel
def _difference_sums(
    start: int, stop: int, values: Array, starts: Array, columns: Array, weights: Array, sums: Array
) -> None:
    width, nothing = values.shape[1], values.dtype.type(0)
    # Three channels at a time, as points and colours have, stay in registers.
    for a in range(0, width - 2, 3):
        for row in range(start, stop):
            x, y, z = values[row, a], values[row, a + 1], values[row, a + 2]
            sum_x = sum_y = sum_z = nothing
            for edge in range(starts[row], starts[row + 1]):
                other, weight = columns[edge], weights[edge]
                sum_x += weight * (x - values[other, a])
                sum_y += weight * (y - values[other, a + 1])
                sum_z += weight * (z - values[other, a + 2])
            sums[row, a], sums[row, a + 1], sums[row, a + 2] = sum_x, sum_y, sum_z
    for a in range(width - width % 3, width):
        for row in range(start, stop):
            x, sum_x = values[row, a], nothing
            for edge in range(starts[row], starts[row + 1]):
                sum_x += weights[edge] * (x - values[columns[edge], a])
            sums[row, a] = sum_x
