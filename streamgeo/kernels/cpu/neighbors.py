"""Exact neighbour search, for 16 nearby queries at a time.

A candidate is a float64 key: its squared distance, which as a float32 leaves the low 29 bits free,
with its row in those bits. Keeping the k best is then nothing but minima and maxima.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array, empty
from streamgeo.kernels.cpu.lanes import (
    LANES,
    any_lane,
    convert,
    emits,
    gather,
    gather3,
    highest,
    lane_numbers,
    load,
    lowest,
    reinterpret,
    splat,
    sqrt,
    store,
    where,
)
from streamgeo.kernels.cpu.tree import (
    Tree,
    build_tree,
    gaps_to_children,
    grouped,
    hilbert_order,
    squared_length,
)
from streamgeo.kernels.jit import inline, intrinsic, parallel

_ROW_MASK = (1 << 29) - 1
_FAR = 2.0**127
_DONE = 2**31 - 1
_BATCH = 8


def search_tree(points: Tensor) -> Tree | None:
    return build_tree(points.contiguous().numpy()) if 0 < len(points) <= _ROW_MASK else None


def search(
    points: Tensor, k: int, queries: Tensor, own_indices: Tensor, tree: Tree | None = None
) -> tuple[Tensor, Tensor]:
    tree = tree or build_tree(points.numpy())
    if queries is points:
        groups, homes = tree.order, np.arange(len(tree.order))
    elif own_indices[0] >= 0:
        groups, homes = _group_by_leaf(tree.order, own_indices.numpy())
    else:
        groups = grouped(hilbert_order(queries.numpy()))
        homes = np.full(len(groups), -len(points))
    indices, distances = empty((len(queries), k), torch.int32), empty((len(queries), k))
    grain = max(4, min(64, len(groups) // 32))
    found = indices, distances
    _search(len(groups), grain, *tree, len(points), queries, groups, homes, own_indices, *found)
    return found


def _group_by_leaf(order: Array, rows: Array) -> tuple[Array, Array]:
    """Groups of places in `rows`, in the tree's order, and the leaf in the middle of each."""
    leaf_of = np.empty(order.size, np.int64)
    leaf_of[order] = np.arange(len(order))[:, None]
    keys = np.sort(leaf_of[rows] << 32 | np.arange(len(rows)))
    groups = grouped(keys & _ROW_MASK)
    return groups, leaf_of[rows[groups[:, LANES // 2]]]


def _merging_network(first: int, last: int, step: int = 1) -> Iterator[tuple[int, int]]:
    """The comparisons of Batcher's odd-even merge of the two sorted halves of first..last."""
    if 2 * step < last - first:
        yield from _merging_network(first, last, 2 * step)
        yield from _merging_network(first + step, last, 2 * step)
        yield from ((i, i + step) for i in range(first + step, last - step, 2 * step))
    else:
        yield first, first + step


def _network(comparisons: list[tuple[int, int]]) -> Any:
    """Compiles comparisons into a function from a tuple of lanes to the reordered tuple."""

    @intrinsic
    def reorder(_: Any, keys: Any) -> Any:
        @emits(keys, keys)
        def emit(context: Any, builder: Any, values: Any) -> Any:
            wires = [builder.extract_value(values, wire) for wire in range(len(keys))]
            for i, j in comparisons:
                a, b = wires[i], wires[j]
                wires[i] = builder.select(builder.fcmp_ordered("<", a, b), a, b)
                wires[j] = builder.select(builder.fcmp_ordered(">", a, b), a, b)
            return context.make_tuple(builder, keys, wires)

        return emit

    return reorder


_sort8 = _network(
    [
        c
        for size in (2, 4, 8)
        for at in range(0, 8, size)
        for c in _merging_network(at, at + size - 1)
    ]
)
_merge16 = _network(list(_merging_network(0, 15)))


@inline
def _load8(keys: Array, at: int) -> Any:
    first = load(keys, at), load(keys, at + 1), load(keys, at + 2), load(keys, at + 3)
    return (*first, load(keys, at + 4), load(keys, at + 5), load(keys, at + 6), load(keys, at + 7))


@inline
def _merge_into(best: Array, at: int, batch: Any) -> Any:
    """Keep the lower half of `batch` and eight rows of `best`, and return the higher half."""
    merged = _merge16(_load8(best, at) + batch)
    store(best, at, merged[0])
    store(best, at + 1, merged[1])
    store(best, at + 2, merged[2])
    store(best, at + 3, merged[3])
    store(best, at + 4, merged[4])
    store(best, at + 5, merged[5])
    store(best, at + 6, merged[6])
    store(best, at + 7, merged[7])
    return merged[8:]


@inline
def _admit(best: Array, pending: Array, at: int) -> None:
    """Merge eight rows of candidates into each lane's sorted `best`."""
    batch = _sort8(_load8(pending, at))
    for block in range(0, len(best) - _BATCH, _BATCH):
        batch = _merge_into(best, block, batch)
    # Apart from the loop, so that the compiler drops the work on the half that falls off the end.
    _merge_into(best, len(best) - _BATCH, batch)


@inline
def _squared_distance(key: Any) -> Any:
    return convert(reinterpret(reinterpret(key, np.int64) & ~_ROW_MASK, np.float64), np.float32)


@inline
def _scan_leaf(
    leaves: Array,
    order: Array,
    leaf: int,
    size: int,
    query: Any,
    own: Any,
    reach: Any,
    pending: Array,
    waiting: int,
) -> int:
    """Add to `pending` the leaf's points that some lane wants; returns how many now wait."""
    for slot in range(size):
        row = order[leaf, slot]
        squared = squared_length(
            query[0] - leaves[leaf, 0, slot],
            query[1] - leaves[leaf, 1, slot],
            query[2] - leaves[leaf, 2, slot],
        )
        squared = where(own == row, _FAR, squared)
        # The offset keeps a duplicate's key out of the subnormals, which may be flushed to zero.
        key = reinterpret(convert(squared, np.float64) + 2.0**-1000, np.int64) | row
        store(pending, waiting, reinterpret(key, np.float64))
        waiting += any_lane(squared < reach)
    return waiting


@inline
def _gap_to_child(boxes: Array, node: int, child: int, query: Any) -> Any:
    x, y, z = query
    return squared_length(
        max(max(boxes[node, 0, child] - x, x - boxes[node, 3, child]), 0),
        max(max(boxes[node, 1, child] - y, y - boxes[node, 4, child]), 0),
        max(max(boxes[node, 2, child] - z, z - boxes[node, 5, child]), 0),
    )


@parallel
def _search(
    start: int,
    stop: int,
    order: Array,
    leaves: Array,
    boxes: Array,
    levels: Array,
    count: int,
    queries: Array,
    groups: Array,
    homes: Array,
    own_indices: Array,
    indices: Array,
    distances: Array,
) -> None:
    k, top = indices.shape[1], len(levels) - 1
    spread = -(-k // LANES)
    best = np.empty((-(-k // _BATCH) * _BATCH, LANES))
    pending = np.empty((_BATCH + LANES, LANES))
    found_rows, found_distances = np.empty((k, LANES), np.int32), np.empty((k, LANES), np.float32)
    # For the node open at each level: its children's gaps to the group, and their turns, which
    # go by distance from the group's middle.
    gaps, turns = np.empty((top + 1, LANES), np.float32), np.empty((top + 1, LANES), np.int32)
    far = splat(np.float64(_FAR))
    for group in range(start, stop):
        query, own = gather3(queries, groups, group), gather(own_indices, groups, group)
        low = lowest(query[0]), lowest(query[1]), lowest(query[2])
        high = highest(query[0]), highest(query[1]), highest(query[2])
        middle = groups[group, LANES // 2]
        centre = queries[middle, 0], queries[middle, 1], queries[middle, 2]
        for rank in range(len(best)):
            store(best, rank, far)
        reach, widest = _squared_distance(far), np.float32(_FAR)
        # The leaves beside the group's own on the curve give a tight `reach` before the walk.
        first = max(homes[group] - spread, 0)
        seed, last = first, min(homes[group] + spread, len(order) - 1)
        level, node, waiting, entering = top, 0, 0, True
        while level <= top:
            if seed <= last:
                child, seed = seed, seed + 1
            else:
                at = levels[level] + node
                if entering:
                    nearness = reinterpret(gaps_to_children(boxes, at, centre, centre), np.int32)
                    store(turns, level, nearness & -LANES | lane_numbers())
                    store(gaps, level, gaps_to_children(boxes, at, low, high))
                    if level == 0:
                        leaf = lane_numbers() + node * LANES
                        unseen = (leaf < first) | (leaf > last)
                        store(turns, level, where(unseen, load(turns, level), _DONE))
                    entering = False
                left = where(load(gaps, level) < widest, load(turns, level), _DONE)
                turn = lowest(left)
                if turn == _DONE:
                    level, node = level + 1, node // LANES
                    continue
                store(turns, level, where(left == turn, _DONE, left))
                if not any_lane(_gap_to_child(boxes, at, turn % LANES, query) < reach):
                    continue
                child = node * LANES + turn % LANES
                if level > 0:
                    level, node, entering = level - 1, child, True
                    continue
            size = min(LANES, count - child * LANES)
            waiting = _scan_leaf(leaves, order, child, size, query, own, reach, pending, waiting)
            while waiting >= _BATCH:
                waiting -= _BATCH
                _admit(best, pending, waiting)
            reach = _squared_distance(load(best, k - 1))
            widest = highest(reach)
        if waiting:
            for rank in range(waiting, _BATCH):
                store(pending, rank, far)
            _admit(best, pending, 0)
        for rank in range(k):
            key = load(best, rank)
            store(found_rows, rank, convert(reinterpret(key, np.int64) & _ROW_MASK, np.int32))
            store(found_distances, rank, sqrt(_squared_distance(key)))
        for lane in range(LANES):
            row = np.uint32(groups[group, lane])
            for rank in range(k):
                indices[row, rank] = found_rows[rank, lane]
                distances[row, rank] = found_distances[rank, lane]
