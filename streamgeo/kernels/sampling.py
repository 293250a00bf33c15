"""Choosing points: by stratified or farthest-point sampling."""

import numpy as np
import torch
from torch import Tensor

from streamgeo.kernels.devices import upload
from streamgeo.kernels.dispatch import primitive

# 2**16 over the golden ratio: steps of it scatter candidates across an image's columns.
SCATTER = 40503
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def stratified_indices(count: int, n: int, device: torch.device) -> Tensor:
    """Pick (min(n, count),) ascending indices below `count`, one from each equal stratum.

    The place within a stratum varies, since a fixed stride would pick one column of an image.
    """
    if count <= n:
        return torch.arange(count, device=device)
    steps = np.arange(n)
    places = steps * _GOLDEN_RATIO
    indices = steps * count // n + ((places - np.floor(places)) * (count // n)).astype(np.int64)
    return upload(torch.from_numpy(indices), device)


def farthest_points(points: Tensor, n: int) -> Tensor:
    """Pick (min(n, N),) distinct indices of (N, 3) `points`: 0, then always the farthest."""
    n = min(n, len(points))
    if n <= 1:
        return torch.zeros(n, dtype=torch.int64, device=points.device)
    return pick_farthest(points.contiguous(), n)


@primitive
def pick_farthest(points: Tensor, n: int) -> Tensor:
    """Run `farthest_points` for 1 < n <= N."""
    return _farthest_in_batch(points[None], n)[0][0]


@primitive
def grouped_farthest_points(
    points: Tensor, groups: Tensor | None, count: int, n: int, candidates: int
) -> tuple[Tensor, Tensor]:
    """Sample each group by farthest points, among `candidates` drawn from all over it.

    Args:
        points: (N, 3), N at least 1.
        groups: (N,) int32 numbers below `count`, negative for none. None makes all one group.
    Returns:
        (count, n) int64 indices in the order picked, repeating when a group runs out of distinct
        points; and (count,) int64, how many are distinct. An empty group has 0 and any indices.
    """
    device = points.device
    if groups is None:
        groups = torch.zeros(len(points), dtype=torch.int32, device=device)
    numbers, order = groups.sort(stable=True)
    edges = torch.searchsorted(numbers, torch.arange(count + 1, device=device))[:, None]
    sizes, j = edges.diff(dim=0), torch.arange(candidates, device=device)
    drawn = (j * sizes + ((j * SCATTER & 0xFFFF) * sizes >> 16)) // candidates
    places = torch.where(sizes > candidates, drawn, j.minimum(sizes - 1))
    indices = order[(edges[:-1] + places).clamp(0, len(points) - 1)]

    picks, reaches = _farthest_in_batch((points[indices] - points[indices[:, :1]]).float(), n)
    distinct = (reaches > 0).sum(dim=1, keepdim=True)
    cycle = torch.arange(n, device=device) % distinct
    return indices.gather(1, picks.gather(1, cycle)), (distinct * (sizes > 0))[:, 0]


def _farthest_in_batch(clouds: Tensor, n: int) -> tuple[Tensor, Tensor]:
    """Pick (B, n) indices of (B, P, 3) `clouds`, with each one's squared gap to earlier picks."""
    gaps = torch.full(clouds.shape[:2], torch.inf, device=clouds.device)
    picks, reaches = [], []
    for _ in range(n):
        reach, pick = gaps.max(dim=1, keepdim=True)
        squared = (clouds - clouds.take_along_dim(pick[..., None], dim=1)).square().sum(dim=2)
        # Below zero, so that a copy of a pick comes before the pick itself comes again.
        gaps = gaps.minimum(squared.float()).scatter_(1, pick, -1)
        picks.append(pick)
        reaches.append(reach)
    return torch.cat(picks, dim=1), torch.cat(reaches, dim=1)
