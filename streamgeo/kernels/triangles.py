"""Distances from points to triangles."""

from typing import Any

import torch
from torch import Tensor

from streamgeo.kernels.dispatch import primitive
from streamgeo.kernels.formulas import add_scaled, at_least, at_most, cross, dot, where

_MAX_PAIRS = 2**19


def squared_to_triangles(points: Tensor, corners: Tensor) -> Tensor:
    """Compute the (N,) squares of `signed_distances`."""
    return signed_distances(points, corners).square()


@primitive
def signed_distances(points: Tensor, corners: Tensor) -> Tensor:
    """Compute (N,) distances from (N, 3) `points` to the nearest of (F, 3, 3) triangles, F > 0.

    Both are float64. A distance is negative behind the triangle, whose front is anticlockwise. A
    triangle with no area counts as its edges.
    """
    triangles, found = [corner.unbind(dim=1) for corner in corners.unbind(dim=1)], []
    for part in points[..., None].split(1 + _MAX_PAIRS // len(corners)):
        squared, sides = to_triangle_and_side(part.unbind(dim=1), *triangles)
        least, faces = squared.min(dim=1, keepdim=True)
        found.append(least.sqrt().copysign(sides.gather(1, faces))[:, 0])
    return torch.cat(found)


def to_triangle_and_side(point: Any, a: Any, b: Any, c: Any) -> Any:
    """Compute `to_triangle` and a number with the sign of the point's side, as a formula."""
    normal = cross(add_scaled(b, a, -1), add_scaled(c, a, -1))
    squared, side = to_triangle(point, a, b, c), dot(add_scaled(point, a, -1), normal)
    height = side * side / at_least(dot(normal, normal), 1e-300)
    # Of two triangles that tie at a sharp edge, only the one that faces the point knows its side.
    return squared + at_least(squared - height, 0.0) * 1e-10, side


def to_triangle(point: Any, a: Any, b: Any, c: Any) -> Any:
    """Compute the squared distance from `point` to the triangle abc, as a formula."""
    u, v, offset = add_scaled(b, a, -1), add_scaled(c, a, -1), add_scaled(point, a, -1)
    uu, uv, vv, ou, ov = dot(u, u), dot(u, v), dot(v, v), dot(offset, u), dot(offset, v)
    area = uu * vv - uv * uv
    s, t = (ou * vv - ov * uv) / area, (ov * uu - ou * uv) / area
    rest = add_scaled(add_scaled(offset, u, 0 - s), v, 0 - t)
    third = to_edge(add_scaled(offset, u, -1), add_scaled(v, u, -1))
    edges = at_most(at_most(to_edge(offset, u), to_edge(offset, v)), third)
    return where((s > 0) & (t > 0) & (s + t < 1) & (area > uu * vv * 1e-14), dot(rest, rest), edges)


def to_edge(offset: Any, edge: Any) -> Any:
    """Compute the squared distance from `offset` to the segment from the origin to `edge`."""
    along = at_most(at_least(dot(offset, edge) / at_least(dot(edge, edge), 1e-300), 0.0), 1.0)
    rest = add_scaled(offset, edge, 0 - along)
    return dot(rest, rest)
