"""Distances from points to triangles, 16 triangles at a time, through the tree of boxes."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array, empty
from streamgeo.kernels.cpu.descent import descent
from streamgeo.kernels.cpu.lanes import lowest, where
from streamgeo.kernels.cpu.memory import load3
from streamgeo.kernels.cpu.tree import build_tree, hilbert_order
from streamgeo.kernels.cpu.vectors import allow_in_kernels
from streamgeo.kernels.jit import inline
from streamgeo.kernels.triangles import to_edge, to_triangle, to_triangle_and_side

allow_in_kernels(to_triangle)
allow_in_kernels(to_edge)
allow_in_kernels(to_triangle_and_side)


def signed_distances(points: Tensor, corners: Tensor) -> Tensor:
    if len(points) == 0:
        return points.new_empty(0)
    squares, sides = empty(len(points), torch.float64), empty(len(points))
    a, b, c = corners.transpose(0, 1).contiguous().numpy()
    low, high = np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)
    order, _, boxes, levels = build_tree(low + high, (low, high))
    leaves = np.ascontiguousarray(corners.numpy().take(order, axis=0).transpose(0, 2, 3, 1))
    # Along the curve, one point's search takes much the same turns as the last one's.
    rows = torch.from_numpy(hilbert_order(points.contiguous().numpy()))
    _search(len(points), 256, points.index_select(0, rows), boxes, levels, leaves, squares, sides)
    distances = np.copysign(np.sqrt(squares.numpy()), sides.numpy())
    return squares.index_copy_(0, rows, torch.from_numpy(distances))


@inline
def _to_leaf(point: Any, leaves: Array, leaf: int) -> tuple[float, float]:
    triangles = load3(leaves, 3 * leaf), load3(leaves, 3 * leaf + 1), load3(leaves, 3 * leaf + 2)
    squared, sides = to_triangle_and_side(point, *triangles)
    least = lowest(squared)
    return least, lowest(where(squared == least, sides, np.inf))


_search = descent(_to_leaf)
