"""An architecture for objects that come at a known heading, as in a fixture or a CAD library."""

import torch
from torch import Tensor, nn

from streamgeo.core import options
from streamgeo.kernels import batches
from streamgeo.kernels.devices import bf16_autocast
from streamgeo.kernels.moments import local_moments
from streamgeo.learning.layers import Encoder, Level, dense, descriptors, per_point, pooled

_CENTRES, _NEIGHBORS = 128, 10
_RADII = (0.15, 0.3, 0.6, 1.2)


class AlignedEncoder(Encoder):
    """Local moments along the cloud's own x and y, pooled over a half and an eighth of the centres.

    Args:
        mirror: In use, take the mean of the cloud's features and its mirror image's.
    """

    radii: Tensor
    needs_turns = False

    def __init__(self, points: int, *, width: int = 64, mirror: bool = False) -> None:
        w = options.integer("width", width, most=512)
        self.mirror, self.centres = options.flag("mirror", mirror), min(_CENTRES, points // 16 * 16)
        super().__init__({"width": w, "mirror": self.mirror}, features=12 * w, embedding=256)
        self.early_features = slice(4 * w)
        self.register_buffer("radii", torch.tensor(_RADII))
        inputs = 13 * len(_RADII) + 6
        self.local = nn.Sequential(nn.BatchNorm1d(inputs), dense(inputs, w), dense(w, w))
        self.levels = nn.ModuleList([Level(w + 3, 2 * w), Level(2 * w + 3, 4 * w)])

    def forward(self, clouds: Tensor, log_sizes: Tensor) -> Tensor:
        if self.training or not self.mirror:
            return self._features(clouds)
        both = torch.cat([clouds, torch.cat([-clouds[..., :1], clouds[..., 1:]], dim=2)])
        return self._features(both).unflatten(0, (2, -1)).mean(dim=0)

    def _features(self, clouds: Tensor) -> Tensor:
        at = clouds[:, : self.centres]
        with bf16_autocast(clouds.device, False):
            shape = descriptors(along_axes(local_moments(clouds, self.centres, self.radii), at))
        nodes, pools = per_point(self.local, torch.cat([shape, at, at.abs()], dim=2)), []
        for thinning, level in zip((2, 8), self.levels, strict=True):
            among, queries = at[:, : nodes.shape[1]], at[:, : self.centres // thinning]
            indices = batches.nearest_in_batch(queries, among, min(_NEIGHBORS, among.shape[1]))
            nodes = level(torch.cat([nodes, 2 * among.to(nodes.dtype)], dim=2), indices)
            pools.append(pooled(nodes))
        return torch.cat(pools, dim=1)


def along_axes(moments: Tensor, centres: Tensor) -> Tensor:
    """Turn the (B, S, 10, C) `local_moments` of (B, C, 3) `centres` to lie along x, y and z."""
    cos, sin = nn.functional.normalize(centres[:, None, :, :2], dim=3, eps=1e-6).unbind(dim=3)

    def turned(away: Tensor, around: Tensor) -> tuple[Tensor, Tensor]:
        return cos * away - sin * around, sin * away + cos * around

    weight, x, y, z, xx, yy, zz, xy, xz, yz = moments.unbind(dim=2)
    upper, lower = turned(xx, xy), turned(xy, yy)
    (xx, xy), (_, yy) = turned(upper[0], lower[0]), turned(upper[1], lower[1])
    return torch.stack([weight, *turned(x, y), z, xx, yy, zz, xy, *turned(xz, yz)], dim=2)
