"""Sums over each point's neighbours, a thread a point."""

import triton.language as tl
from torch import Tensor

from streamgeo.kernels import formulas
from streamgeo.kernels.cuda.language import (
    BLOCK,
    Block,
    add_scaled,
    block_places,
    blocks,
    difference,
    jit,
    load3,
    on_blocks,
    store3,
)

push_from = on_blocks(formulas.push_from)


def neighbor_mean(values: Tensor, indices: Tensor) -> Tensor:
    count, k = indices.shape
    means, width = values.new_empty((count, *values.shape[1:])), values.shape[1:].numel()
    given = values.contiguous(), indices.contiguous()
    _mean[blocks(count * width)](*given, means, count * width, k, width, BLOCK)
    return means


def repulsion(points: Tensor, indices: Tensor, reaches: Tensor) -> Tensor:
    count, k = indices.shape
    pushes = reaches.new_empty(count, 3)
    given = points.contiguous(), indices.contiguous(), reaches.contiguous()
    _repel[blocks(count)](*given, pushes, count, k, BLOCK)
    return pushes


@jit(do_not_specialize=["count", "k"])
def _mean(
    values: Block,
    indices: Block,
    means: Block,
    count: Block,
    k: Block,
    width: tl.constexpr,
    size: tl.constexpr,
) -> None:
    places = block_places(count, size)
    near, column = indices + places // width * k, values + places % width
    total = tl.zeros((size,), tl.float32)
    for rank in range(k):
        total += tl.load(column + tl.load(near + rank) * width)
    tl.store(means + places, total / k)


@jit(do_not_specialize=["count", "k"])
def _repel(
    points: Block,
    indices: Block,
    reaches: Block,
    pushes: Block,
    count: Block,
    k: Block,
    size: tl.constexpr,
) -> None:
    places = block_places(count, size)
    centre, mine = load3(points, places), tl.load(reaches + places)
    zero = tl.zeros((size,), tl.float32)
    push = zero, zero, zero
    for rank in range(k):
        other = tl.load(indices + places * k + rank)
        offset = difference(load3(points, other), centre)
        push = add_scaled(push, offset, push_from(offset, mine, tl.load(reaches + other)))
    store3(pushes, places, push)
