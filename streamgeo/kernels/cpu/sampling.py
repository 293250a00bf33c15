"""Farthest-point sampling that visits only the leaves that a new pick can bring closer."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array, empty
from streamgeo.kernels.cpu.lanes import LANES, highest, lane_numbers, load, lowest, store, where
from streamgeo.kernels.cpu.tree import build_tree, gaps_to_children, squared_length
from streamgeo.kernels.jit import inline, serial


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
        x, y, z = pick = (
            points[picks[found - 1], 0],
            points[picks[found - 1], 1],
            points[picks[found - 1], 2],
        )
        level, node, entering = top, 0, True
        while level <= top:
            at = levels[level] + node
            if entering:
                closer = gaps_to_children(boxes, at, pick, pick) < load(farthest, at)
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
            squared = squared_length(
                load(leaves, 3 * child) - x,
                load(leaves, 3 * child + 1) - y,
                load(leaves, 3 * child + 2) - z,
            )
            squared = min(squared, load(nearest, child))
            store(nearest, child, squared)
            farthest[at, slot] = highest(squared)
        reach, node = highest(load(farthest, levels[top])), 0
        if reach == 0:
            return found
        for level in range(top, -1, -1):
            node = node * LANES + _first_lane(load(farthest, levels[level] + node) == reach)
        picks[found] = order[node, _first_lane(load(nearest, node) == reach)]
    return len(picks)
