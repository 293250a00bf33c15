"""The attack's penalty on changing a cloud."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from streamgeo import geometry, kernels
from streamgeo.core.frame import Frame
from streamgeo.models.spectral import batch_graph

_HAUSDORFF_WEIGHT = 0.1
_NEIGHBORS = 16


class Distortion:
    """Chamfer distance + 0.1 Hausdorff distance + change of curvature, all squared.

    Curvature is taken on the neighbours and normals of the first (B, P, 3) `clouds`.
    """

    def __init__(self, clouds: Tensor) -> None:
        self.clouds = clouds
        self.near = batch_graph(clouds, _NEIGHBORS).indices.long()
        self.normals = torch.cat([geometry.with_normals(Frame(c)).attrs["normals"] for c in clouds])
        self.curvatures = self._curvatures(clouds)

    def __call__(self, shifts: Tensor) -> Tensor:
        """(B,) for the clouds moved by (B, P, 3) `shifts`."""
        moved = self.clouds + shifts
        there, back = _gaps(moved, self.clouds), _gaps(self.clouds, moved)
        bending = (self._curvatures(moved) - self.curvatures).square()
        return (there + back + bending).mean(dim=1) + _HAUSDORFF_WEIGHT * there.amax(dim=1)

    def _curvatures(self, clouds: Tensor) -> Tensor:
        """(B, P) how steeply a point's first neighbours leave its first tangent plane."""
        points = clouds.flatten(0, 1)
        ends = points.index_select(0, self.near.flatten()).view(*self.near.shape, 3)
        slopes = normalize(ends - points[:, None], dim=2, eps=1e-6) * self.normals[:, None]
        return slopes.sum(dim=2).abs().mean(dim=1).view(clouds.shape[:2])


def _gaps(clouds: Tensor, others: Tensor) -> Tensor:
    """(B, P) squared distance from each point to the nearest of the other cloud."""
    pairs = zip(others.detach(), clouds.detach(), strict=True)
    indices = torch.stack([kernels.nearest_neighbors(other, 1, cloud)[0] for other, cloud in pairs])
    return (clouds - others.take_along_dim(indices.long(), dim=1)).square().sum(dim=2)
