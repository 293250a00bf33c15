"""Primitives over many small clouds at once, with shapes that do not depend on the data."""

import torch
from torch import Tensor

from streamgeo.kernels.batches import squared_distances
from streamgeo.kernels.dispatch import primitive, torch_form

# 2**16 over the golden ratio: steps of it scatter candidates across an image's columns.
SCATTER = 40503


@primitive
def even_rows(
    points: Tensor, groups: Tensor | None, count: int, n: int, candidates: int
) -> tuple[Tensor, Tensor]:
    """A farthest-point sample of each group, among `candidates` rows drawn from all over it.

    Args:
        points: (N, 3), N at least 1.
        groups: (N,) int32 numbers below `count`, negative for none. None makes all one group.
    Returns:
        (count, n) int64 rows in the order picked, starting over when a group runs out of distinct
        points; and (count,) int64, how many are distinct. An empty group has 0 and any rows.
    """
    device = points.device
    if groups is None:
        groups = torch.zeros(len(points), dtype=torch.int32, device=device)
    numbers, order = groups.sort(stable=True)
    edges = torch.searchsorted(numbers, torch.arange(count + 1, device=device))[:, None]
    sizes, j = edges.diff(dim=0), torch.arange(candidates, device=device)
    drawn = (j * sizes + ((j * SCATTER & 0xFFFF) * sizes >> 16)) // candidates
    places = torch.where(sizes > candidates, drawn, j.minimum(sizes - 1))
    rows = order[(edges[:-1] + places).clamp(0, len(points) - 1)]

    clouds = (points[rows] - points[rows[:, :1]]).float()
    gaps = torch.full(rows.shape, torch.inf, device=device)
    picks, reaches = [], []
    for _ in range(n):
        reach, pick = gaps.max(dim=1, keepdim=True)
        picked = clouds.take_along_dim(pick[..., None], dim=1)
        gaps = gaps.minimum((clouds - picked).square().sum(dim=2))
        picks.append(pick)
        reaches.append(reach)
    distinct = (torch.cat(reaches, dim=1) > 0).sum(dim=1, keepdim=True)
    cycle = torch.arange(n, device=device) % distinct
    return rows.gather(1, torch.cat(picks, dim=1).gather(1, cycle)), (distinct * (sizes > 0))[:, 0]


def local_moments(clouds: Tensor, centres: int, radii: Tensor) -> Tensor:
    """Weight, mean and covariance of the points around the first `centres` of each cloud.

    A point at distance d weighs (1 - d^2 / radius^2)^2 within the radius. Offsets are in radii,
    along axes that turn with the cloud: away from the z axis, around it, and up.

    Args:
        clouds: (B, P, 3) float32. Gradients flow to it if it asks for them.
        centres: A multiple of 16, at most P.
        radii: (S,) float32.
    Returns:
        (B, S, 10, centres): mean weight; x, y, z; xx, yy, zz, xy, xz, yz.
    """
    form = torch_form(moments) if clouds.requires_grad else moments
    return form(clouds.contiguous(), centres, radii)


@primitive
def moments(clouds: Tensor, centres: int, radii: Tensor) -> Tensor:
    # Sums are taken in the cloud's own axes and turned afterwards, so only weights exist per pair.
    squared = squared_distances(clouds[:, :centres], clouds)
    x, y, z = clouds.unbind(dim=2)
    terms = torch.stack([x**0, x, y, z, x * x, y * y, z * z, x * y, x * z, y * z], dim=1)
    sums = torch.stack([terms @ (r * r - squared).relu_().square().mT for r in radii.split(1)], 1)
    radii, total = radii[:, None], sums[:, :, 0]
    mx, my, mz, xx, yy, zz, xy, xz, yz = (sums[:, :, 1:] / sums[:, :, :1]).unbind(dim=2)
    x, y, z = clouds[:, None, :centres].unbind(dim=3)
    inverse = (x * x + y * y + 1e-12).rsqrt() / radii

    def turned(along_x: Tensor, along_y: Tensor) -> tuple[Tensor, Tensor]:
        return (x * along_x + y * along_y) * inverse, (x * along_y - y * along_x) * inverse

    upper, lower = turned(xx - mx * mx, xy - mx * my), turned(xy - mx * my, yy - my * my)
    (xx, xy), (_, yy) = turned(upper[0], lower[0]), turned(upper[1], lower[1])
    xz, yz = turned((xz - mx * mz) / radii, (yz - my * mz) / radii)
    weight, zz = total / (clouds.shape[1] * radii**4), (zz - mz * mz) / radii**2
    mean = *turned(mx - x, my - y), (mz - z) / radii
    return torch.stack([weight, *mean, xx, yy, zz, xy, xz, yz], dim=2)
