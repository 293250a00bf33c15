"""PointNet, PointNet++ and DGCNN as encoders. At a `width` of 64 they have the published sizes."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from streamgeo.core import options
from streamgeo.kernels import batches
from streamgeo.learning.layers import Encoder, dense, per_point, pooled


class PointNet(Encoder):
    """Qi, Su, Mo and Guibas (2017): a shared MLP with two learned alignments, and a max."""

    def __init__(self, points: int, *, width: int = 64) -> None:
        w = options.integer("width", width, most=256)
        super().__init__({"width": w}, features=8 * w, embedding=4 * w)
        self.align_points, self.align_features = _Alignment(3, w), _Alignment(w, w)
        self.early, self.late = _mlp(3, w, w), _mlp(w, w, 2 * w, 16 * w)
        self.top = dense(16 * w, 8 * w)

    def forward(self, clouds: Tensor, log_sizes: Tensor) -> Tensor:
        nodes = self.align_features(per_point(self.early, self.align_points(clouds)))
        return self.top(per_point(self.late, nodes).max(dim=1).values)


class _Alignment(nn.Module):
    def __init__(self, size: int, w: int) -> None:
        super().__init__()
        self.local, self.whole = _mlp(size, w, 2 * w, 16 * w), _mlp(16 * w, 8 * w, 4 * w)
        self.change = nn.Linear(4 * w, size * size)
        for weight in self.change.parameters():
            nn.init.zeros_(weight)

    def forward(self, nodes: Tensor) -> Tensor:
        size = nodes.shape[2]
        change = self.change(self.whole(per_point(self.local, nodes).max(dim=1).values))
        # Damped, which keeps the map near the identity without the paper's penalty in the loss.
        return nodes + nodes @ change.view(-1, size, size) / (4 * size)


class PointNet2(Encoder):
    """Qi, Yi, Su and Guibas (2017): PointNets in balls around ever fewer centres."""

    # A level has one centre for this many points, a radius in sizes, and this many neighbours.
    _LEVELS = ((2, 0.4, 32), (8, 0.8, 64))

    def __init__(self, points: int, *, width: int = 64) -> None:
        w = options.integer("width", width, most=256)
        super().__init__({"width": w}, features=8 * w, embedding=4 * w)
        self.levels = nn.ModuleList([_mlp(3, w, w, 2 * w), _mlp(2 * w + 3, 2 * w, 2 * w, 4 * w)])
        self.whole, self.top = _mlp(4 * w + 3, 4 * w, 8 * w, 16 * w), dense(16 * w, 8 * w)

    def forward(self, clouds: Tensor, log_sizes: Tensor) -> Tensor:
        at, nodes = clouds, clouds[..., :0]
        for (thinning, radius, k), level in zip(self._LEVELS, self.levels, strict=True):
            # In farthest-point order, the first of a cloud or of a ball are spread all over it.
            centres, count = at[:, : clouds.shape[1] // thinning], at.shape[1]
            outside = batches.squared_distances(centres.detach(), at.detach()) > radius**2
            order = torch.arange(float(count), device=at.device) + count * outside
            indices = batches.topk_smallest(order, min(k, count))
            indices = torch.where(outside.gather(2, indices), indices[..., :1], indices)
            offsets = (batches.gather_in_batch(at, indices) - centres[:, :, None]) / radius
            edges = torch.cat(
                [offsets.to(nodes.dtype), batches.gather_in_batch(nodes, indices)], dim=3
            )
            at, nodes = centres, per_point(level, edges).max(dim=2).values
        return self.top(per_point(self.whole, torch.cat([at, nodes], dim=2)).max(dim=1).values)


class DGCNN(Encoder):
    """Wang and others (2019): edge convolutions, each on the graph of its own input."""

    def __init__(self, points: int, *, width: int = 64, k: int = 20) -> None:
        w, k = options.integer("width", width, most=256), options.integer("k", k, most=256)
        super().__init__({"width": w, "k": k}, features=8 * w, embedding=4 * w)
        self.k = min(k, points)
        self.layers = nn.ModuleList(_EdgeConv(*pair) for pair in pairwise([3, w, w, 2 * w, 4 * w]))
        self.whole, self.top = dense(8 * w, 16 * w), dense(32 * w, 8 * w)

    def forward(self, clouds: Tensor, log_sizes: Tensor) -> Tensor:
        nodes, outputs = clouds, []
        for layer in self.layers:
            nodes = layer(nodes, batches.nearest_in_batch(nodes, nodes, self.k))
            outputs.append(nodes)
        return self.top(pooled(per_point(self.whole, torch.cat(outputs, dim=2))))


class _EdgeConv(nn.Module):
    """A map of (x_i, x_j - x_i) is a sum of maps of x_i and x_j, so only the max sees edges."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.own, self.offset = (nn.Linear(inputs, outputs, bias=False) for _ in range(2))
        self.finish = nn.Sequential(nn.BatchNorm1d(outputs), nn.LeakyReLU(0.2, inplace=True))

    def forward(self, nodes: Tensor, indices: Tensor) -> Tensor:
        ends = self.offset(nodes)
        return per_point(self.finish, batches.max_in_batch(ends, indices) - ends + self.own(nodes))


def _mlp(*widths: int) -> nn.Module:
    return nn.Sequential(*(dense(*pair) for pair in pairwise(widths)))
