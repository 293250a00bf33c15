"""Weighted mean heights and normals, a thread a point."""

import triton.language as tl
from torch import Tensor

from streamgeo.kernels import formulas
from streamgeo.kernels.cuda.language import (
    BLOCK,
    Block,
    add_scaled,
    align_sign,
    block_places,
    blocks,
    difference,
    jit,
    load3,
    on_blocks,
    own_indices,
    store3,
    unit,
)

approx_exp_neg, height_and_cost = (
    on_blocks(formulas.approx_exp_neg),
    on_blocks(formulas.height_and_cost),
)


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
    count, k = indices.shape
    found = normals.new_empty(count), normals.new_empty(count, 3)
    given = points, normals, attributes, indices, rows, metric, bandwidths, tolerances
    arrays = (array if array is None else array.contiguous() for array in given)
    sizes = count, k, attributes.shape[1], attributes.shape[0]
    _mean_heights[blocks(count)](*arrays, inertia, *found, *sizes, BLOCK)
    return found


@jit
def _block(corner: Block) -> Block:
    xx, xy, xz = load3(corner, 0)
    return xx, xy, xz, tl.load(corner + 7), tl.load(corner + 8), tl.load(corner + 14)


@jit(do_not_specialize=["count", "k", "total_points"])
def _mean_heights(
    points: Block,
    normals: Block,
    attributes: Block,
    indices: Block,
    rows: Block,
    metric: Block,
    bandwidths: Block,
    tolerances: Block,
    inertia: Block,
    heights: Block,
    means: Block,
    count: Block,
    k: Block,
    total_points: Block,
    columns: tl.constexpr,
    size: tl.constexpr,
) -> None:
    places = block_places(count, size)
    row = own_indices(rows, places)
    centre, mine = load3(points, row), load3(normals, row)
    metrics = _block(metric), _block(metric + 21)
    bandwidth, tolerance = tl.load(bandwidths + row), tl.load(tolerances + row)
    reciprocals = 1 / tl.maximum(bandwidth, 1e-18), 1 / tl.maximum(tolerance, 1e-18)
    total, height_sum, mean = tl.zeros((size,), tl.float32), tl.zeros((size,), tl.float32), mine
    for rank in range(k):
        other = tl.load(indices + places * k + rank)
        offset = difference(load3(points, other), centre)
        theirs = align_sign(load3(normals, other), mine)
        height, cost = height_and_cost(offset, mine, theirs, metrics, reciprocals)
        for column in tl.static_range(columns):
            values = attributes + column * total_points.to(tl.int64)
            step = tl.load(values + other) - tl.load(values + row)
            cost += step * step
        weight = approx_exp_neg(cost)
        total += weight
        height_sum += weight * height
        mean = add_scaled(mean, theirs, weight)
    tl.store(heights + places, height_sum / (total + inertia))
    store3(means, places, unit(mean))
