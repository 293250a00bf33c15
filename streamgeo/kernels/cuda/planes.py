"""Planes through neighbourhoods, a thread a point."""

import torch
import triton.language as tl
from torch import Tensor

from streamgeo.kernels import formulas
from streamgeo.kernels.cuda.language import (
    BLOCK,
    Block,
    add_outer,
    add_scaled,
    align_sign,
    block_places,
    blocks,
    difference,
    dot,
    jit,
    load3,
    on_blocks,
    own_indices,
    scaled,
    store3,
)
from streamgeo.kernels.devices import constant
from streamgeo.kernels.planes import Planes

least_axis, eigenvalues = on_blocks(formulas.least_axis), on_blocks(formulas.eigenvalues)


def fit_planes(
    points: Tensor, indices: Tensor, viewpoint: tuple[float, ...], rows: Tensor | None = None
) -> Planes:
    count, k = indices.shape
    shapes = (count, 3), (count, 3), (count,)
    planes = Planes(*(indices.new_empty(shape, dtype=torch.float32) for shape in shapes))
    eye = constant(viewpoint, points.dtype, points.device)
    given = points.contiguous(), indices.contiguous(), rows if rows is None else rows.contiguous()
    _fit_planes[blocks(count)](*given, eye, *planes, count, k, BLOCK)
    return planes


@jit(do_not_specialize=["count", "k"])
def _fit_planes(
    points: Block,
    indices: Block,
    rows: Block,
    eye: Block,
    normals: Block,
    variances: Block,
    kurtosis: Block,
    count: Block,
    k: Block,
    size: tl.constexpr,
) -> None:
    places = block_places(count, size)
    centre, near = load3(points, own_indices(rows, places)), indices + places * k
    zero, weight = tl.zeros((size,), tl.float32), 1.0 / (k + 1)
    mean, moments = (zero, zero, zero), (zero, zero, zero, zero, zero, zero)
    for rank in range(k):
        offset = difference(load3(points, tl.load(near + rank)), centre)
        mean, moments = add_scaled(mean, offset, weight), add_outer(moments, offset, weight)
    covariance = add_outer(moments, mean, -1.0)
    normal = align_sign(least_axis(covariance), difference(load3(eye, 0), centre))
    spreads = eigenvalues(covariance, normal)
    store3(normals, places, normal)
    store3(variances, places, spreads)

    axis = scaled(normal, 1 / tl.sqrt(tl.maximum(spreads[2], 1e-37)))
    level = dot(mean, axis)
    second = level * level
    fourth = second * second
    for rank in range(k):
        height = dot(difference(load3(points, tl.load(near + rank)), centre), axis) - level
        square = height * height
        second, fourth = second + square, fourth + square * square
    tl.store(kurtosis + places, fourth * (k + 1) / tl.maximum(second * second, 1e-37))
