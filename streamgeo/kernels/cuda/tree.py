"""A tree of boxes over points in Hilbert order, with 32 points a leaf and 32 children a node."""

from typing import NamedTuple

import torch
import triton.language as tl
from torch import Tensor

from streamgeo.kernels.cuda.language import (
    BLOCK,
    Block,
    block_places,
    blocks,
    difference,
    dot,
    jit,
    load3,
    store3,
)

WARP = 32
_SAMPLE = 512


class Tree(NamedTuple):
    """A bounding-box hierarchy over points sorted along a space-filling curve.

    Attributes:
        grid: (4,) centre and scale of the curve.
        keys: (N,) the points' places on it, ascending.
        order: (N,) int64 their indices.
        points: (N, 3) their coordinates.
        boxes: Three times (B, 2, 3) lowest and highest corners: of the leaves, and two levels up.
    """

    grid: Tensor
    keys: Tensor
    order: Tensor
    points: Tensor
    boxes: tuple[Tensor, ...]


def build_tree(points: Tensor) -> Tree:
    """Build the tree over (N, 3) points, N > 0."""
    count, grid = points.shape[0], points.new_empty(4)
    _fit_grid[(1,)](points, grid, count, _SAMPLE)
    keys, order = hilbert_keys(points, grid).sort(stable=True)
    ordered = points.index_select(0, order)
    boxes, below = [], ordered
    for _ in range(3):
        # A box is two points, so one kernel bounds both.
        corners = 1 if below is ordered else 2
        boxes.append(points.new_empty(blocks(below.shape[0], WARP)[0], 2, 3))
        size = below.shape[0] * corners
        _bound[(boxes[-1].shape[0],)](below, boxes[-1], size, WARP * corners, num_warps=1)
        below = boxes[-1]
    return Tree(grid, keys, order, ordered, tuple(boxes))


def hilbert_keys(points: Tensor, grid: Tensor) -> Tensor:
    """Compute the (N,) int64 positions of (N, 3) `points` on the Hilbert curve of `grid`."""
    count = points.shape[0]
    keys = points.new_empty(count, dtype=torch.int64)
    _hilbert_keys[blocks(count)](points, grid, keys, count, BLOCK)
    return keys


@jit(do_not_specialize=["count"])
def _fit_grid(points: Block, grid: Block, count: Block, size: tl.constexpr) -> None:
    # From quantiles of a sample, which no outlier can stretch.
    ranks = tl.arange(0, size)
    sample = load3(points, ranks.to(tl.int64) * 2654435761 % count)
    extent = tl.zeros((), points.dtype.element_ty)
    for axis in tl.static_range(3):
        ordered = tl.sort(sample[axis])
        low = tl.sum(tl.where(ranks == size // 32, ordered, 0))
        high = tl.sum(tl.where(ranks == size - size // 32, ordered, 0))
        tl.store(grid + axis, (low + high) / 2)
        extent = tl.maximum(extent, high - low)
    tl.store(grid + 3, tl.where(extent > 0, 4 * extent, 1))


@jit
def _cell(values: Block, centre: Block, scale: Block) -> Block:
    # All of space is squeezed into the grid, and the bulk of the cloud about evenly.
    offsets = (values - centre).to(tl.float32)
    return ((offsets / (scale.to(tl.float32) + tl.abs(offsets)) + 1) * 1048575.0).to(tl.int32)


@jit
def _turn(first: Block, other: Block, bit: Block) -> Block:
    swap = tl.where((other & bit) != 0, 0, (first ^ other) & (bit - 1))
    return first ^ tl.where((other & bit) != 0, bit - 1, swap), other ^ swap


@jit(do_not_specialize=["count"])
def _hilbert_keys(
    points: Block, grid: Block, keys: Block, count: Block, size: tl.constexpr
) -> None:
    places = block_places(count, size)
    point, centre, scale = load3(points, places), load3(grid, 0), tl.load(grid + 3)
    x = _cell(point[0], centre[0], scale)
    y = _cell(point[1], centre[1], scale)
    z = _cell(point[2], centre[2], scale)
    key = tl.zeros((size,), tl.int64)
    for level in range(20, -1, -1):
        key = key << 3 | (x >> level & 1) << 2 | (y >> level & 1) << 1 | z >> level & 1
        x = _turn(x, x, 1 << level)[0]
        x, y = _turn(x, y, 1 << level)
        x, z = _turn(x, z, 1 << level)
    for power in tl.static_range(6):
        key ^= key >> (1 << power)
    tl.store(keys + places, key)


@jit(do_not_specialize=["count"])
def _bound(points: Block, boxes: Block, count: Block, size: tl.constexpr) -> None:
    x, y, z = load3(points, block_places(count, size))
    store3(boxes, 2 * tl.program_id(0), (tl.min(x), tl.min(y), tl.min(z)))
    store3(boxes, 2 * tl.program_id(0) + 1, (tl.max(x), tl.max(y), tl.max(z)))


@jit
def gap_between(boxes: Block, box: Block, low: Block, high: Block) -> Block:
    """Compute the squared distance between a box of the tree and the one from `low` to `high`."""
    below = difference(load3(boxes, 2 * box), high)
    above = difference(low, load3(boxes, 2 * box + 1))
    x = tl.maximum(tl.maximum(below[0], above[0]), 0.0)
    y = tl.maximum(tl.maximum(below[1], above[1]), 0.0)
    z = tl.maximum(tl.maximum(below[2], above[2]), 0.0)
    return dot((x, y, z), (x, y, z))
