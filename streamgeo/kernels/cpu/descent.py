"""Finding the nearest leaf of a tree of boxes, one query at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from streamgeo.kernels.cpu.arrays import Array
from streamgeo.kernels.cpu.lanes import LANES, lane_numbers, lowest, where
from streamgeo.kernels.cpu.memory import load, store
from streamgeo.kernels.cpu.tree import gaps_to_children
from streamgeo.kernels.jit import copy_for, parallel


def descent(to_leaf: Any) -> Callable[..., None]:
    """Compile a search from the inline function `to_leaf(point, contents, leaf)`.

    That gives the squared distance to the nearest thing in a leaf, and a number for that thing.
    The kernel takes (M, grain, queries, boxes, levels, contents, squares, numbers), and fills the
    last two.
    """
    return parallel(copy_for(to_leaf.py_func, _descend, _to_leaf=to_leaf))


_to_leaf: Any = None


def _descend(
    start: int,
    stop: int,
    queries: Array,
    boxes: Array,
    levels: Array,
    contents: Any,
    squares: Array,
    numbers: Array,
) -> None:
    top = len(levels) - 1
    # For the node open at each level, the gaps to the children that are not yet visited.
    gaps = np.empty((top + 1, LANES), np.float32)
    for row in range(start, stop):
        point, best, found = (queries[row, 0], queries[row, 1], queries[row, 2]), np.inf, 0
        level, node = top, 0
        store(gaps, top, gaps_to_children(boxes, levels[top], point))
        while level <= top:
            left = load(gaps, level)
            gap = lowest(left)
            if not gap < best:
                level, node = level + 1, node // LANES
                continue
            child = lowest(where(left == gap, lane_numbers(), LANES))
            store(gaps, level, where(lane_numbers() == child, np.inf, left))
            if level == 0:
                squared, number = _to_leaf(point, contents, node * LANES + child)
                if squared < best:
                    best, found = squared, number
            else:
                level, node = level - 1, node * LANES + child
                store(gaps, level, gaps_to_children(boxes, levels[level] + node, point))
        squares[row], numbers[row] = best, found
