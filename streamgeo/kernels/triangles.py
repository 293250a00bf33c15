"""Distances from points to triangles."""

import torch
from torch import Tensor
from torch.linalg import cross, vecdot

from streamgeo.kernels.dispatch import primitive

_MAX_PAIRS = 2**21


@primitive
def squared_to_triangles(points: Tensor, corners: Tensor) -> Tensor:
    """(N,) squared distances from (N, 3) `points` to the nearest of (F, 3, 3) triangles, F > 0.

    Both are float64. A triangle with no area counts as its edges.
    """
    edges = corners.roll(-1, dims=1) - corners
    normals = cross(edges[:, 0], edges[:, 1])
    inwards = cross(normals[:, None], edges)

    def nearest(part: Tensor) -> Tensor:
        offsets = part[:, None, None] - corners
        along = (vecdot(offsets, edges) / vecdot(edges, edges)).nan_to_num(0.0).clamp(0, 1)
        to_edges = (offsets - along[..., None] * edges).square().sum(dim=3).amin(dim=2)
        to_plane = vecdot(offsets[:, :, 0], normals).square() / vecdot(normals, normals)
        return torch.where((vecdot(offsets, inwards) > 0).all(dim=2), to_plane, to_edges).amin(
            dim=1
        )

    return torch.cat([nearest(part) for part in points.split(1 + _MAX_PAIRS // len(corners))])
