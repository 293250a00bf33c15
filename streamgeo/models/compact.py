"""The default architecture: local moments, mixed over a graph of centres, then pooled."""

import torch
from torch import Tensor, nn

from streamgeo.core import options
from streamgeo.kernels.clouds import local_moments

# In units of the cloud's size. The last takes in most of the cloud, and so tells each centre
# where it lies relative to the cloud's long axis.
_RADII = (0.2, 0.4, 0.8, 2.5)
_MIXING_RADII = (0.5, 1.0)


class CompactEncoder(nn.Module):
    """From (B, P, 3) normalised clouds and (B, 1) log sizes to (B, `features`).

    The answer does not change when a cloud is turned about z.
    """

    radii: Tensor

    def __init__(self, points: int, *, centres: int = 128, width: int = 64) -> None:
        super().__init__()
        self.centres = options.choice("centres", centres, range(16, min(points, 512) + 1, 16))
        width = options.integer("width", width, most=1024)
        self.settings = {"centres": int(centres), "width": width}
        self.features = 4 * width
        self.register_buffer("radii", torch.tensor(_RADII))
        inputs = 13 * len(_RADII) + 3
        self.local = nn.Sequential(
            nn.BatchNorm1d(inputs), dense(inputs, width), dense(width, width)
        )
        self.mixers = nn.ModuleList([dense(2 * width, width), dense(2 * width, 2 * width)])

    def forward(self, clouds: Tensor, log_sizes: Tensor) -> Tensor:
        at = clouds[:, : self.centres]
        place = [at[..., :2].norm(dim=2, keepdim=True), at[..., 2:]]
        shape = _descriptors(local_moments(clouds, self.centres, self.radii))
        nodes = torch.cat([shape, *place, log_sizes[:, None].expand_as(place[0])], dim=2)
        nodes = self.local(nodes.flatten(0, 1)).view(*at.shape[:2], -1)
        lengths = at.square().sum(dim=2, keepdim=True)
        squared = torch.baddbmm(lengths + lengths.mT, at, at.mT, alpha=-2)
        for radius, mixer in zip(_MIXING_RADII, self.mixers, strict=True):
            weights = (radius**2 - squared).relu()
            around = weights @ nodes / weights.sum(dim=2, keepdim=True)
            nodes = mixer(torch.cat([nodes, around], dim=2).flatten(0, 1)).view(*at.shape[:2], -1)
        return torch.cat([nodes.amax(dim=1), nodes.mean(dim=1)], dim=1)


def dense(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU(inplace=True)
    )


def _descriptors(moments: Tensor) -> Tensor:
    """(B, C, 13 S) from (B, S, 10, C) moments: where the points lie, and in what shape."""
    weight, mean, covariance = moments.split([1, 3, 6], dim=2)
    trace = covariance[:, :, :3].sum(dim=2, keepdim=True) + 1e-4
    covariance = covariance / trace
    xx, yy, zz, xy, xz, yz = covariance.split(1, dim=2)
    # Together these two fix the eigenvalues: one is zero on a line and the other on a plane.
    minor = yy * zz - yz * yz
    breadth = minor + xx * (yy + zz) - xy * xy - xz * xz
    volume = xx * minor + xy * (2 * xz * yz - xy * zz) - xz * xz * yy
    roots = (torch.cat([trace, breadth, volume], dim=2).relu() + 1e-6).sqrt()
    return torch.cat([weight.log(), mean, covariance, roots], dim=2).flatten(1, 2).mT
