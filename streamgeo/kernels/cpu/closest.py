"""The nearest point to each query, 16 points at a time, through the tree of boxes."""

from typing import Any

import torch
from torch import Tensor

from streamgeo.kernels.cpu.arrays import empty
from streamgeo.kernels.cpu.descent import descent
from streamgeo.kernels.cpu.lanes import LANES, lowest, where
from streamgeo.kernels.cpu.memory import load
from streamgeo.kernels.cpu.tree import Tree, squares_to_leaf
from streamgeo.kernels.jit import inline


def closest_points(points: Tensor, queries: Tensor, tree: Tree) -> Tensor:
    count, contents = len(queries), (tree.leaves, tree.order)
    squares, indices = empty(count), empty(count, torch.int64)
    _search(count, 256, queries.contiguous(), tree.boxes, tree.levels, contents, squares, indices)
    return indices


@inline
def _to_leaf(point: Any, contents: Any, leaf: int) -> tuple[float, int]:
    leaves, order = contents
    squares = squares_to_leaf(leaves, leaf, point)
    least = lowest(squares)
    return least, lowest(where(squares == least, load(order, leaf), order.size + LANES))


_search = descent(_to_leaf)
