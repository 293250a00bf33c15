"""A tree of boxes over points in Hilbert order, with 16 points a leaf and 16 children a node."""

from typing import Any, NamedTuple

import numpy as np

from streamgeo.kernels.cpu.arrays import Array
from streamgeo.kernels.cpu.lanes import LANES, convert, highest, lane_numbers, lowest, splat, where
from streamgeo.kernels.cpu.memory import (
    aligned_rows,
    gather3,
    load,
    load3,
    load_group,
    store,
    store3,
)
from streamgeo.kernels.jit import inline, parallel, serial

# A cell of the curve that holds more points than this is ordered again inside its own box, so
# that an outlier far away, which coarsens the grid, costs one more sort and no more.
_CROWDED = 64
# Each level of a key waits for the one before, so this many groups take each level together.
_TOGETHER = 16


class Tree(NamedTuple):
    """A bounding-box hierarchy over points sorted along a space-filling curve.

    Attributes:
        order: (L, 16) int32 indices of the points in each leaf; the last point fills the last leaf.
        leaves: (L, 3, 16) their coordinates.
        boxes: (B, 6, 16) for each node, its children's lowest and highest x, y and z.
        levels: Where each level's nodes start in `boxes`, from the leaves' parents to the root.
    """

    order: Array
    leaves: Array
    boxes: Array
    levels: Array


def build_tree(points: Array, extents: tuple[Array, Array] | None = None) -> Tree:
    """Build the tree over (N, 3) points, N > 0, or over things at them with these corners."""
    order = grouped(hilbert_order(points))
    sizes = [-(-len(order) // LANES)]
    while sizes[-1] > 1:
        sizes.append(-(-sizes[-1] // LANES))
    levels = np.cumsum([0, *sizes[:-1]])
    leaves = np.empty((len(order), 3, LANES), points.dtype)
    boxes = np.empty((sum(sizes), 6, LANES), points.dtype)
    # A missing child has an inside-out box, which is infinitely far from everything.
    boxes[:, :3], boxes[:, 3:] = np.inf, -np.inf
    _fill_leaves(len(order), 512, *extents or (points, points), order, leaves, boxes)
    _fill_levels(boxes, levels)
    return Tree(order, leaves, boxes, levels)


def grouped(indices: Array) -> Array:
    """Reshape (N,) indices to (L, 16) int32, the last one repeated to fill the last group."""
    table = np.empty(-(-len(indices) // LANES) * LANES, np.int32)
    table[: len(indices)], table[len(indices) :] = indices, indices[-1]
    return table.reshape(-1, LANES)


def hilbert_order(points: Array) -> Array:
    """Sort the indices of (N, 3) points along a space-filling curve."""
    box = bounding_box(points)
    extent = (box[1] - box[0]).max()
    if extent < 1e-30:
        return np.arange(len(points))
    # The index is packed in the key's low bits, since NumPy's vectorised sort is for plain numbers.
    index_bits = (len(points) - 1).bit_length()
    depth = min((63 - index_bits) // 3, 14)
    keys = np.empty(-(-len(points) // LANES) * LANES, np.int64)
    scale = ((1 << depth) - 0.5) / extent
    _hilbert_keys(len(keys) // LANES, 256, points, box[0], scale, depth, index_bits, keys)
    order = keys[: len(points)]
    order.sort()
    for start, stop in _strip_keys(order, index_bits):
        rows = order[start:stop]
        rows[:] = rows.take(hilbert_order(points.take(rows, axis=0)))
    return order


@serial
def bounding_box(points: Array) -> Array:
    """Find the (2, 3) float64 lowest and highest corner of (N, 3) points, N > 0."""
    box = np.empty((2, 3))
    x0, y0, z0 = x1, y1, z1 = splat(points[0, 0]), splat(points[0, 1]), splat(points[0, 2])
    for group in range(-(-len(points) // LANES)):
        x, y, z = load_group(points, group)
        is_point = lane_numbers() < min(len(points) - group * LANES, LANES)
        x, y, z = where(is_point, x, x0), where(is_point, y, y0), where(is_point, z, z0)
        x0, y0, z0 = min(x0, x), min(y0, y), min(z0, z)
        x1, y1, z1 = max(x1, x), max(y1, y), max(z1, z)
    box[0, 0], box[0, 1], box[0, 2] = lowest(x0), lowest(y0), lowest(z0)
    box[1, 0], box[1, 1], box[1, 2] = highest(x1), highest(y1), highest(z1)
    return box


@inline
def _turn(first: Any, other: Any, bit: int) -> Any:
    swap = where((other & bit) != 0, 0, (first ^ other) & (bit - 1))
    return first ^ where((other & bit) != 0, bit - 1, swap), other ^ swap


@inline
def _spread_bits(cell: Any) -> Any:
    wide = convert(cell, np.int64)
    wide = (wide | wide << 16) & 0x0000FF0000FF
    wide = (wide | wide << 8) & 0x00F00F00F00F
    wide = (wide | wide << 4) & 0x0C30C30C30C3
    return (wide | wide << 2) & 0x249249249249


@parallel
def _hilbert_keys(
    start: int,
    stop: int,
    points: Array,
    corner: Array,
    scale: float,
    depth: int,
    index_bits: int,
    keys: Array,
) -> None:
    cells = aligned_rows(3 * _TOGETHER, np.int32)
    for first in range(start, stop, _TOGETHER):
        count = min(_TOGETHER, stop - first)
        for row in range(count):
            for axis, values in enumerate(load_group(points, first + row)):
                store(cells, 3 * row + axis, convert((values - corner[axis]) * scale, np.int32))
        # Skilling's method: undo each level's turn, interleave the bits, decode the Gray code.
        for level in range(depth - 1, 0, -1):
            for row in range(count):
                x, y, z = load3(cells, row)
                x = _turn(x, x, 1 << level)[0]
                x, y = _turn(x, y, 1 << level)
                x, z = _turn(x, z, 1 << level)
                store3(cells, row, (x, y, z))
        for row in range(count):
            x, y, z = load3(cells, row)
            key = _spread_bits(x) << 2 | _spread_bits(y) << 1 | _spread_bits(z)
            for power in range(6):
                key ^= key >> (1 << power)
            rows = convert(lane_numbers() + (first + row) * LANES, np.int64)
            store(keys, first + row, key << index_bits | rows)


@serial
def _strip_keys(keys: Array, index_bits: int) -> Array:
    """Leave only the indices in sorted `keys`, and return the (R, 2) spans of crowded cells."""
    spans = np.empty((len(keys) // _CROWDED + 1, 2), np.int64)
    found = at = 0
    # A crowded cell holds two keys that are half the limit apart, of which one is tried here.
    while at + _CROWDED // 2 < len(keys):
        cell, start, stop = keys[at] >> index_bits, at, at + _CROWDED // 2
        if keys[stop] >> index_bits == cell:
            while start and keys[start - 1] >> index_bits == cell:
                start -= 1
            while stop < len(keys) and keys[stop] >> index_bits == cell:
                stop += 1
            if stop - start > _CROWDED:
                spans[found, 0], spans[found, 1] = start, stop
                found += 1
        at = stop
    for at in range(len(keys)):
        keys[at] &= (1 << index_bits) - 1
    return spans[:found]


@parallel
def _fill_leaves(
    start: int, stop: int, lows: Array, highs: Array, order: Array, leaves: Array, boxes: Array
) -> None:
    for leaf in range(start, stop):
        for axis, values in enumerate(gather3(lows, order, leaf)):
            store(leaves, 3 * leaf + axis, values)
            boxes[leaf // LANES, axis, leaf % LANES] = lowest(values)
        for axis, values in enumerate(gather3(highs, order, leaf)):
            boxes[leaf // LANES, 3 + axis, leaf % LANES] = highest(values)


@serial
def _fill_levels(boxes: Array, levels: Array) -> None:
    for level in range(1, len(levels)):
        for child in range(levels[level] - levels[level - 1]):
            node, row = levels[level] + child // LANES, 6 * (levels[level - 1] + child)
            for axis in range(3):
                boxes[node, axis, child % LANES] = lowest(load(boxes, row + axis))
                boxes[node, 3 + axis, child % LANES] = highest(load(boxes, row + 3 + axis))


@inline
def squared_length(x: Any, y: Any, z: Any) -> Any:
    """Compute x^2 + y^2 + z^2 as float32 lanes."""
    return convert(x * x + y * y + z * z, np.float32)


@inline
def gaps_to_children(boxes: Array, node: int, point: Any) -> Any:
    """Compute squared distances from `point` to the box of each child of `node`."""
    row, (x, y, z) = 6 * node, point
    return squared_length(
        min(max(load(boxes, row), x), load(boxes, row + 3)) - x,
        min(max(load(boxes, row + 1), y), load(boxes, row + 4)) - y,
        min(max(load(boxes, row + 2), z), load(boxes, row + 5)) - z,
    )


@inline
def squares_to_leaf(leaves: Array, leaf: int, point: Any) -> Any:
    """Compute squared distances from `point` to each of the leaf's."""
    x, y, z = load3(leaves, leaf)
    return squared_length(x - point[0], y - point[1], z - point[2])
