"""The default architecture: local moments, mixed over graphs of ever fewer centres, and pooled."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from streamgeo.core import options
from streamgeo.kernels import batches
from streamgeo.kernels.devices import bf16_autocast
from streamgeo.kernels.dispatch import torch_form
from streamgeo.kernels.mixing import mixed_nodes
from streamgeo.kernels.moments import local_moments
from streamgeo.learning.layers import Encoder, Level, dense, descriptors, pooled

_MIXING_RADII = (0.5, 1.0)
_NEIGHBORS = 10


class CompactEncoder(Encoder):
    """The default encoder, which is invariant to rotation about z.

    Args:
        extras: How many more values describe each point, as a third argument of `forward`.
        radii: Of the surroundings that describe a centre, in units of the cloud's size. The last
            takes in most of the cloud, and so tells where the centre lies along its long axis.
        levels: Coarser graphs after the first, on a half and an eighth of the centres.
    """

    radii: Tensor
    needs_turns = False

    def __init__(
        self,
        points: int,
        extras: int = 0,
        /,
        *,
        centres: int = 128,
        width: int = 96,
        radii: Sequence[float] = (0.15, 0.3, 0.6, 1.2, 2.5),
        levels: int = 2,
    ) -> None:
        centres = int(options.choice("centres", centres, range(16, min(points, 512) + 1, 16)))
        width = options.integer("width", width, most=1024)
        radii = [options.positive("Each of radii", radius) for radius in radii]
        options.integer("The number of radii", len(radii), most=16)
        levels = options.integer("levels", levels, least=0, most=2)
        widths = [2 * width, 2 * width, 3 * width][: levels + 1]
        super().__init__(
            {"centres": centres, "width": width, "radii": radii, "levels": levels},
            features=2 * sum(widths),
            embedding=128 if width <= 64 else 256,
        )
        self.centres, self.early_features = centres, slice(2 * width, 4 * width)
        self.register_buffer("radii", torch.tensor(radii))
        inputs = 13 * len(radii) + 3 + extras
        self.local = nn.Sequential(
            nn.BatchNorm1d(inputs), dense(inputs, width), dense(width, width)
        )
        self.mixers = nn.ModuleList([dense(2 * width, width), dense(2 * width, 2 * width)])
        self.levels = nn.ModuleList(Level(widths[n] + 2, widths[n + 1]) for n in range(levels))

    def forward(self, clouds: Tensor, log_sizes: Tensor, *extras: Tensor) -> Tensor:
        at = clouds[:, : self.centres]
        x, y, z = at.mT.split(1, dim=1)
        with bf16_autocast(clouds.device, False):
            shape = descriptors(local_moments(clouds, self.centres, self.radii))
        # With the centres innermost, as the moments come and as the kernel wants them.
        place = torch.cat([(x * x + y * y + 1e-20).sqrt(), z], dim=1).mT
        size = log_sizes[:, None].expand_as(at[..., :1])
        parts = shape, place, size, *(x[:, : self.centres] for x in extras)
        nodes = torch.cat([part.mT for part in parts], dim=1).mT
        is_plain = not (self.training or torch.is_grad_enabled())
        layers = [self.local[:2], self.local[2], *self.mixers]
        nodes = (mixed_nodes if is_plain else torch_form(mixed_nodes))(
            nodes, at, layers, _MIXING_RADII
        )
        pools = [pooled(nodes)]
        for thinning, level in zip((2, 8), self.levels, strict=False):
            count = nodes.shape[1]
            queries = at[:, : self.centres // thinning]
            indices = batches.nearest_in_batch(queries, at[:, :count], min(_NEIGHBORS, count))
            nodes = level(torch.cat([nodes, 2 * place[:, :count].to(nodes.dtype)], dim=2), indices)
            pools.append(pooled(nodes))
        return torch.cat(pools, dim=1)
