"""Distances from points to triangles, through a binary tree of boxes.

Node n has the children 2 n and 2 n + 1, and each takes half of its triangles.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from streamgeo.kernels.cpu import vectors  # noqa: F401  # lets kernels call the formulas
from streamgeo.kernels.cpu.arrays import Array, empty
from streamgeo.kernels.formulas import add_scaled, dot
from streamgeo.kernels.jit import inline, parallel, serial


def squared_to_triangles(points: Tensor, corners: Tensor) -> Tensor:
    result = empty(len(points), torch.float64)
    tree = _tree(corners.contiguous().numpy(), 2 ** max(0, len(corners).bit_length() - 2))
    _search(len(points), 256, points.contiguous(), *tree, result)
    return result


@serial
def _tree(corners: Array, leaves: int) -> tuple[Array, Array, Array]:
    """The triangles in the tree's order, and each node's span of them and box."""
    order, middles = np.arange(len(corners)), corners[:, 0] + corners[:, 1] + corners[:, 2]
    spans, boxes = np.zeros((2 * leaves, 2), np.int64), np.empty((2 * leaves, 2, 3))
    spans[1, 1], boxes[:, 0], boxes[:, 1] = len(corners), np.inf, -np.inf
    for node in range(1, 2 * leaves):
        (start, stop), (low, high) = spans[node], boxes[node]
        for face in order[start:stop]:
            for axis in range(3):
                a, b, c = corners[face, 0, axis], corners[face, 1, axis], corners[face, 2, axis]
                low[axis], high[axis] = min(low[axis], a, b, c), max(high[axis], a, b, c)
        if node < leaves:
            faces, half = order[start:stop], (start + stop) // 2
            order[start:stop] = faces[np.argsort(middles[faces, np.argmax(high - low)])]
            spans[2 * node], spans[2 * node + 1] = (start, half), (half, stop)
    return corners[order], spans, boxes


@parallel
def _search(
    start: int, stop: int, points: Array, corners: Array, spans: Array, boxes: Array, result: Array
) -> None:
    stack, gaps = np.empty(64, np.int64), np.empty(64)
    for row in range(start, stop):
        point, best, depth = (points[row, 0], points[row, 1], points[row, 2]), np.inf, 1
        stack[0], gaps[0] = 1, 0
        while depth:
            depth -= 1
            node = stack[depth]
            if gaps[depth] >= best:
                continue
            if 2 * node >= len(spans):
                for face in range(spans[node, 0], spans[node, 1]):
                    best = min(best, _to_triangle(point, corners, face))
            else:
                left, right = _to_box(point, boxes, 2 * node), _to_box(point, boxes, 2 * node + 1)
                stack[depth], gaps[depth] = 2 * node + (left < right), max(left, right)
                stack[depth + 1], gaps[depth + 1] = stack[depth] ^ 1, min(left, right)
                depth += 2
        result[row] = best


@inline
def _to_box(point: Any, boxes: Array, node: int) -> float:
    total = 0.0
    for axis in range(3):
        total += max(boxes[node, 0, axis] - point[axis], point[axis] - boxes[node, 1, axis], 0) ** 2
    return total


@inline
def _to_triangle(point: Any, corners: Array, face: int) -> float:
    a = corners[face, 0, 0], corners[face, 0, 1], corners[face, 0, 2]
    b = corners[face, 1, 0], corners[face, 1, 1], corners[face, 1, 2]
    c = corners[face, 2, 0], corners[face, 2, 1], corners[face, 2, 2]
    u, v, offset = add_scaled(b, a, -1), add_scaled(c, a, -1), add_scaled(point, a, -1)
    uu, uv, vv, ou, ov = dot(u, u), dot(u, v), dot(v, v), dot(offset, u), dot(offset, v)
    area = uu * vv - uv * uv
    s, t = (ou * vv - ov * uv) / area, (ov * uu - ou * uv) / area
    if s > 0 and t > 0 and s + t < 1 and area > 1e-14 * uu * vv:
        rest = add_scaled(add_scaled(offset, u, -s), v, -t)
        return dot(rest, rest)
    third = _to_edge(add_scaled(point, b, -1), add_scaled(c, b, -1))
    return min(_to_edge(offset, u), _to_edge(offset, v), third)


@inline
def _to_edge(offset: Any, edge: Any) -> float:
    along = min(max(dot(offset, edge) / max(dot(edge, edge), 1e-300), 0), 1)
    rest = add_scaled(offset, edge, -along)
    return dot(rest, rest)
