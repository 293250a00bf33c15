"""Farthest-point sampling."""

import torch
from torch import Tensor

from streamgeo.kernels.dispatch import primitive


def farthest_points(points: Tensor, n: int) -> Tensor:
    """(min(n, N),) distinct rows of (N, 3) `points`: row 0, then always the farthest from those."""
    n = min(n, len(points))
    if n <= 1:
        return torch.zeros(n, dtype=torch.int64, device=points.device)
    return pick_farthest(points.contiguous(), n)


@primitive
def pick_farthest(points: Tensor, n: int) -> Tensor:
    """`farthest_points` for 1 < n <= N."""
    picks = [torch.zeros(1, dtype=torch.int64, device=points.device)]
    nearest = torch.full((len(points),), torch.inf, device=points.device)
    for _ in range(n - 1):
        squared = (points - points[picks[-1]]).square().sum(dim=1).float()
        nearest = torch.minimum(nearest, squared).index_fill_(0, picks[-1], -1)
        picks.append(nearest.argmax(dim=0, keepdim=True))
    return torch.cat(picks)
