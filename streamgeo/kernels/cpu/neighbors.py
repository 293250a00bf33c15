"""Exact neighbour search in a tree, for 16 nearby queries at a time."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array, empty
from streamgeo.kernels.cpu.lanes import (
    LANES,
    any_lane,
    highest,
    lane_numbers,
    lowest,
    reinterpret,
    splat,
    where,
)
from streamgeo.kernels.cpu.memory import gather, gather3, load, store
from streamgeo.kernels.cpu.ranking import (
    BATCH,
    FAR,
    ROW_MASK,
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
)
from streamgeo.kernels.jit import inline, parallel

_DONE = 2**31 - 1


def search_tree(points: Tensor) -> Tree | None:
    return build_tree(points.contiguous().numpy()) if 0 < len(points) <= ROW_MASK else None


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
    groups = grouped(keys & ROW_MASK)
    return groups, leaf_of[rows[groups[:, LANES // 2]]]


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
        squared = where(own == row, FAR, squared)
        store(pending, waiting, make_key(squared, row))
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
    best, pending, scratch = workspace(k)
    rows = groups.ravel()
    # For the node open at each level: its children's gaps to the group, and their turns, which
    # go by distance from the group's middle.
    gaps, turns = np.empty((top + 1, LANES), np.float32), np.empty((top + 1, LANES), np.int32)
    for group in range(start, stop):
        query, own = gather3(queries, groups, group), gather(own_indices, groups, group)
        low = lowest(query[0]), lowest(query[1]), lowest(query[2])
        high = highest(query[0]), highest(query[1]), highest(query[2])
        middle = groups[group, LANES // 2]
        centre = queries[middle, 0], queries[middle, 1], queries[middle, 2]
        clear(best, 0, len(best))
        reach, widest = splat(np.float32(FAR)), np.float32(FAR)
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
            while waiting >= BATCH:
                waiting -= BATCH
                admit(best, pending, waiting)
            reach = squared_distance(load(best, k - 1))
            widest = highest(reach)
        if waiting:
            clear(pending, waiting, BATCH)
            admit(best, pending, 0)
        write_neighbors(best, scratch, rows, group * LANES, indices, distances)
