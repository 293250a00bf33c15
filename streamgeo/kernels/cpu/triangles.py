"""Distances from points to triangles, 16 triangles at a time, through the tree of boxes."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array, empty
from streamgeo.kernels.cpu.lanes import LANES, gather3, lane_numbers, load, lowest, store, where
from streamgeo.kernels.cpu.tree import build_tree, gaps_to_children
from streamgeo.kernels.cpu.vectors import allow_in_kernels
from streamgeo.kernels.jit import inline, parallel
from streamgeo.kernels.triangles import to_edge, to_triangle, to_triangle_and_side

allow_in_kernels(to_triangle)
allow_in_kernels(to_edge)
allow_in_kernels(to_triangle_and_side)


def signed_distances(points: Tensor, corners: Tensor) -> Tensor:
    result, (a, b, c) = (
        empty(len(points), torch.float64),
        corners.transpose(0, 1).contiguous().numpy(),
    )
    low, high = np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)
    order, _, boxes, levels = build_tree(low + high, (low, high))
    _search(len(points), 256, points.contiguous(), a, b, c, order, boxes, levels, result)
    return result


@inline
def _to_leaf(point: Any, corners: Any, order: Array, leaf: int) -> tuple[float, float]:
    a, b, c = corners
    triangles = gather3(a, order, leaf), gather3(b, order, leaf), gather3(c, order, leaf)
    squared, sides = to_triangle_and_side(point, *triangles)
    least = lowest(squared)
    return least, lowest(where(squared == least, sides, np.inf))


@parallel
def _search(
    start: int,
    stop: int,
    points: Array,
    a: Array,
    b: Array,
    c: Array,
    order: Array,
    boxes: Array,
    levels: Array,
    result: Array,
) -> None:
    top = len(levels) - 1
    # For the node open at each level, the gaps to the children that are not yet visited.
    gaps = np.empty((top + 1, LANES), np.float32)
    for row in range(start, stop):
        point, best = (points[row, 0], points[row, 1], points[row, 2]), np.inf
        level, node, side = top, 0, 0.0
        store(gaps, top, gaps_to_children(boxes, levels[top], point, point))
        while level <= top:
            left = load(gaps, level)
            gap = lowest(left)
            if not gap < best:
                level, node = level + 1, node // LANES
                continue
            child = lowest(where(left == gap, lane_numbers(), LANES))
            store(gaps, level, where(lane_numbers() == child, np.inf, left))
            if level == 0:
                found = _to_leaf(point, (a, b, c), order, node * LANES + child)
                if found[0] < best:
                    best, side = found
            else:
                level, node = level - 1, node * LANES + child
                store(gaps, level, gaps_to_children(boxes, levels[level] + node, point, point))
        result[row] = np.copysign(np.sqrt(best), side)
