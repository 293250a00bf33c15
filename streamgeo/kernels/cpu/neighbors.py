"""Exact neighbour search in a tree, for 16 nearby queries at a time."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array, empty
from streamgeo.kernels.cpu.descent import descent
from streamgeo.kernels.cpu.lanes import (
    LANES,
    highest,
    lane_numbers,
    lowest,
    reinterpret,
    splat,
    where,
)
from streamgeo.kernels.cpu.memory import (
    append_where,
    gather,
    gather3,
    load,
    prefetch,
    store,
    store3,
)
from streamgeo.kernels.cpu.ranking import (
    BATCH,
    FAR,
    admit,
    clear,
    make_key,
    squared_distance,
    workspace,
    write_neighbors,
)
from streamgeo.kernels.cpu.tree import (
    Tree,
    build_tree,
    gaps_to_children,
    grouped,
    hilbert_order,
    squared_length,
    squares_to_leaf,
)
from streamgeo.kernels.jit import inline, parallel
from streamgeo.kernels.neighbors import MAX_POINTS

_DONE = 2**31 - 1


def search_tree(points: Tensor) -> Tree | None:
    return build_tree(points.contiguous().numpy()) if 0 < len(points) <= MAX_POINTS else None


def search(
    points: Tensor, k: int, queries: Tensor, own_indices: Tensor, tree: Tree | None = None
) -> tuple[Tensor, Tensor]:
    tree = tree or build_tree(points.numpy())
    if queries is points:
        groups, homes = tree.order, np.arange(len(tree.order))
    else:
        groups = grouped(hilbert_order(queries.numpy()))
        homes = _nearest_leaves(tree, queries.numpy().take(groups[:, LANES // 2], axis=0))
    indices, distances = empty((len(queries), k), torch.int32), empty((len(queries), k))
    grain = max(4, min(64, len(groups) // 32))
    found = indices, distances
    _search(len(groups), grain, *tree, len(points), queries, groups, homes, own_indices, *found)
    return found


def _nearest_leaves(tree: Tree, queries: Array) -> Array:
    squares, leaves = np.empty(len(queries), np.float32), np.empty(len(queries), np.int64)
    _descend(len(queries), 256, queries, tree.boxes, tree.levels, tree.leaves, squares, leaves)
    return leaves


@inline
def _to_leaf(point: Any, leaves: Array, leaf: int) -> tuple[float, int]:
    return lowest(squares_to_leaf(leaves, leaf, point)), leaf


_descend = descent(_to_leaf)


@inline
def _query(columns: Array, lane: int) -> Any:
    return columns[0, lane], columns[1, lane], columns[2, lane]


@inline
def _gaps_in_reach(boxes: Array, node: int, columns: Array, reaches: Array) -> Any:
    """Give each child's least squared gap to a query that reaches it, or else FAR.

    The queries are (3, 16) `columns`, with (16,) squared `reaches`.
    """
    least = splat(np.float32(FAR))
    for lane in range(LANES):
        gaps = gaps_to_children(boxes, node, _query(columns, lane))
        least = min(least, where(gaps < reaches[lane], gaps, FAR))
    return least


@inline
def _points_in_reach(leaves: Array, leaf: int, columns: Array, reaches: Array) -> Any:
    """Mask the leaf's points that some query reaches."""
    least = splat(np.float32(FAR))
    for lane in range(LANES):
        least = min(least, squares_to_leaf(leaves, leaf, _query(columns, lane)) - reaches[lane])
    return least < 0


@inline
def _make_keys(
    pending: Array,
    order: Array,
    leaves: Array,
    places: Array,
    stop: int,
    query: Any,
    own: Any,
) -> None:
    """Fill `pending` from the tree's points at the batch of `places` before `stop`, or fewer."""
    for number in range(BATCH):
        place = np.uint32(places[np.uint32(max(stop - 1 - number, 0))])
        leaf, slot = np.uint32(place // LANES), np.uint32(place % LANES)
        row = order[leaf, slot]
        squared = squared_length(
            query[0] - leaves[leaf, 0, slot],
            query[1] - leaves[leaf, 1, slot],
            query[2] - leaves[leaf, 2, slot],
        )
        store(pending, number, make_key(where(own == row, FAR, squared), splat(row)))
    clear(pending, stop, BATCH)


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
    """Walk to each parent of leaves in reach, list its points in reach, and rank them in batches.

    Testing all of a node's children and points at once takes no branch. A choice for each would
    spend most of its time on wrong guesses.
    """
    k, top, rows = indices.shape[1], len(levels) - 1, groups.ravel()
    best, pending, scratch = workspace(k)
    near = np.empty(LANES, np.int32)
    places = np.empty(LANES * (LANES + 2) + 2 * len(best), np.int32)
    columns, reaches = np.empty((3, LANES), queries.dtype), np.empty(LANES, np.float32)
    # For the node open at each level: its children's gaps to the group, and their turns, which
    # go by distance from the group's middle.
    gaps, turns = np.empty((top + 1, LANES), np.float32), np.empty((top + 1, LANES), np.int32)
    for group in range(start, stop):
        query, own = gather3(queries, groups, group), gather(own_indices, groups, group)
        store3(columns, 0, query)
        for lane in range(LANES):
            prefetch(indices, groups[group, lane] * k)
            prefetch(distances, groups[group, lane] * k)
            coming = groups[min(group + 1, stop - 1), lane]
            prefetch(queries, 3 * coming)
            prefetch(own_indices, coming)
        clear(best, 0, len(best))
        # The points about the group's own leaf on the curve give a tight reach before the walk.
        first = max(homes[group] * LANES - len(best), 0)
        last = min((homes[group] + 1) * LANES + len(best), count) - 1
        listed = last + 1 - first
        for row in range(-(-listed // LANES)):
            store(places, row, lane_numbers() + (first + row * LANES))
        level, node, entering = top, 0, True
        while listed > 0 or level <= top:
            if listed >= BATCH or level > top:
                _make_keys(pending, order, leaves, places, listed, query, own)
                if k > 1:
                    admit(best, pending)
                else:
                    for row in range(BATCH):
                        store(best, 0, min(load(best, 0), load(pending, row)))
                listed -= BATCH
                continue
            reach, at = squared_distance(load(best, k - 1)), levels[level] + node
            if entering:
                store(reaches, 0, reach)
                store(gaps, level, _gaps_in_reach(boxes, at, columns, reaches))
                entering = False
                if level == 0:
                    children = lane_numbers() + node * LANES
                    is_new = (children * LANES < first) | (children * LANES > last + 1 - LANES)
                    is_near = (load(gaps, 0) < FAR) & is_new
                    for number in range(append_where(near, 0, node * LANES, is_near)):
                        place = lane_numbers() + near[number] * LANES
                        is_new = ((place < first) | (place > last)) & (place < count)
                        is_near = _points_in_reach(leaves, near[number], columns, reaches)
                        listed = append_where(
                            places, listed, near[number] * LANES, is_near & is_new
                        )
                    level, node = 1, node // LANES
                    continue
                nearness = gaps_to_children(boxes, at, _query(columns, LANES // 2))
                store(turns, level, reinterpret(nearness, np.int32) & -LANES | lane_numbers())
            left = where(load(gaps, level) < highest(reach), load(turns, level), _DONE)
            turn = lowest(left)
            if turn == _DONE:
                level, node = level + 1, node // LANES
            else:
                store(turns, level, where(left == turn, _DONE, left))
                level, node, entering = level - 1, node * LANES + turn % LANES, True
        write_neighbors(best, scratch, rows, group * LANES, indices, distances)
