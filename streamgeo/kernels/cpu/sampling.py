"""Farthest-point sampling.

In a large cloud it visits only the leaves that a new pick can bring closer. Small ones are gone
through whole, a cloud to a thread.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array, empty
from streamgeo.kernels.cpu.lanes import LANES, highest, lane_numbers, lowest, splat, where
from streamgeo.kernels.cpu.memory import load, store
from streamgeo.kernels.cpu.tree import build_tree, gaps_to_children, squares_to_leaf
from streamgeo.kernels.jit import inline, parallel, serial
from streamgeo.kernels.sampling import SCATTER


def pick_farthest(points: Tensor, n: int) -> Tensor:
    picks = empty(n, torch.int64)
    found = _pick(*build_tree(points.numpy()), points.numpy(), picks.numpy())
    if found < n:
        # Only duplicates of the picks are left.
        free = torch.ones(len(points), dtype=torch.bool).index_fill_(0, picks[:found], False)
        picks[found:] = free.nonzero()[: n - found, 0]
    return picks


@inline
def _first_lane(mask: Any) -> int:
    return lowest(where(mask, lane_numbers(), LANES))


@serial
def _pick(
    order: Array, leaves: Array, boxes: Array, levels: Array, points: Array, picks: Array
) -> int:
    """Fill `picks` while some point is apart from all of them; returns how many that made."""
    top = len(levels) - 1
    # Squared distance to the nearest pick: of each point, and the largest under each child.
    nearest = np.full((len(order), LANES), np.inf, np.float32)
    farthest = np.empty((len(boxes), LANES), np.float32)
    for at in range(len(boxes)):
        for child in range(LANES):
            farthest[at, child] = np.inf if boxes[at, 0, child] < np.inf else -1
    waiting = np.empty((top + 1, LANES), np.int32)
    picks[0] = 0
    for found in range(1, len(picks)):
        pick = (
            points[picks[found - 1], 0],
            points[picks[found - 1], 1],
            points[picks[found - 1], 2],
        )
        level, node, entering = top, 0, True
        while level <= top:
            at = levels[level] + node
            if entering:
                closer = gaps_to_children(boxes, at, pick) < load(farthest, at)
                store(waiting, level, where(closer, lane_numbers(), LANES))
                entering = False
            left = load(waiting, level)
            slot = lowest(left)
            if slot == LANES:
                if level < top:
                    parent = levels[level + 1] + node // LANES
                    farthest[parent, node % LANES] = highest(load(farthest, at))
                level, node = level + 1, node // LANES
                continue
            store(waiting, level, where(left == slot, LANES, left))
            child = node * LANES + slot
            if level > 0:
                level, node, entering = level - 1, child, True
                continue
            squared = min(squares_to_leaf(leaves, child, pick), load(nearest, child))
            store(nearest, child, squared)
            farthest[at, slot] = highest(squared)
        reach, node = highest(load(farthest, levels[top])), 0
        if reach == 0:
            return found
        for level in range(top, -1, -1):
            node = node * LANES + _first_lane(load(farthest, levels[level] + node) == reach)
        picks[found] = order[node, _first_lane(load(nearest, node) == reach)]
    return len(picks)


def grouped_farthest_points(
    points: Tensor, groups: Tensor | None, count: int, n: int, candidates: int
) -> tuple[Tensor, Tensor]:
    if groups is None:
        order, edges = np.empty(0, np.int64), np.array([0, len(points)])
    else:
        order, edges = by_group(groups.numpy(), count)
    rows, distinct = empty((count, n), torch.int64), empty(count, torch.int64)
    _grouped_farthest_points(
        count, 1, points.contiguous(), order, edges, candidates, rows, distinct
    )
    return rows, distinct


@serial
def by_group(groups: Array, count: int) -> tuple[Array, Array]:
    """Sort the indices by group, and find where each group starts among them."""
    edges = np.zeros(count + 2, np.int64)
    for group in groups:
        if 0 <= group < count:
            edges[group + 2] += 1
    for group in range(count):
        edges[group + 2] += edges[group + 1]
    order = np.empty(edges[-1], np.int64)
    for row, group in enumerate(groups):
        if 0 <= group < count:
            order[edges[group + 1]] = row
            edges[group + 1] += 1
    return order, edges


@parallel
def _grouped_farthest_points(
    start: int,
    stop: int,
    points: Array,
    order: Array,
    edges: Array,
    candidates: int,
    rows: Array,
    distinct: Array,
) -> None:
    room = candidates + LANES
    drawn, gaps = np.empty(room, np.int64), np.empty(room, np.float32)
    xs, ys, zs = np.empty_like(gaps), np.empty_like(gaps), np.empty_like(gaps)
    for group in range(start, stop):
        size = edges[group + 1] - edges[group]
        blocks = (min(size, candidates) + LANES - 1) // LANES
        for j in range(blocks * LANES):
            i = min(j, size - 1, candidates - 1)
            if size > candidates:
                i = (i * size + ((i * SCATTER & 0xFFFF) * size >> 16)) // candidates
            drawn[j] = order[edges[group] + i] if len(order) else i
            xs[j] = points[drawn[j], 0] - points[drawn[0], 0]
            ys[j] = points[drawn[j], 1] - points[drawn[0], 1]
            zs[j] = points[drawn[j], 2] - points[drawn[0], 2]
            gaps[j] = np.inf

        found, pick, reach = 0, 0, np.float32(size)
        while found < rows.shape[1] and reach > 0:
            rows[group, found] = drawn[pick]
            found += 1
            x, y, z = xs[pick], ys[pick], zs[pick]
            widest, places = splat(np.float32(-1)), splat(np.int32(0))
            for block in range(blocks):
                dx, dy, dz = load(xs, block) - x, load(ys, block) - y, load(zs, block) - z
                gap = min(load(gaps, block), dx * dx + dy * dy + dz * dz)
                store(gaps, block, gap)
                places = where(gap > widest, block, places)
                widest = max(gap, widest)
            reach = highest(widest)
            pick = lowest(where(widest == reach, places * LANES + lane_numbers(), room))
        distinct[group] = found
        for j in range(found, rows.shape[1]):
            rows[group, j] = rows[group, j - found] if found else 0
