"""Distances from points to triangles, 16 triangles at a time, through the tree of boxes."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from streamgeo.kernels.cpu.arrays import empty
from streamgeo.kernels.cpu.descent import descent
from streamgeo.kernels.cpu.lanes import lowest, where
from streamgeo.kernels.cpu.memory import gather3
from streamgeo.kernels.cpu.tree import build_tree
from streamgeo.kernels.cpu.vectors import allow_in_kernels
from streamgeo.kernels.jit import inline
from streamgeo.kernels.triangles import to_edge, to_triangle, to_triangle_and_side

allow_in_kernels(to_triangle)
allow_in_kernels(to_edge)
allow_in_kernels(to_triangle_and_side)


def signed_distances(points: Tensor, corners: Tensor) -> Tensor:
    squares, sides = empty(len(points), torch.float64), empty(len(points))
    a, b, c = corners.transpose(0, 1).contiguous().numpy()
    low, high = np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)
    order, _, boxes, levels = build_tree(low + high, (low, high))
    _search(len(points), 256, points.contiguous(), boxes, levels, (a, b, c, order), squares, sides)
    return squares.sqrt_().copysign_(sides)


@inline
def _to_leaf(point: Any, contents: Any, leaf: int) -> tuple[float, float]:
    a, b, c, order = contents
    triangles = gather3(a, order, leaf), gather3(b, order, leaf), gather3(c, order, leaf)
    squared, sides = to_triangle_and_side(point, *triangles)
    least = lowest(squared)
    return least, lowest(where(squared == least, sides, np.inf))


_search = descent(_to_leaf)
