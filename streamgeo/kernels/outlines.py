"""Many groups of points at once, seen from above: their samples, headings and extents."""

import torch
from torch import Tensor

from streamgeo.kernels.dispatch import primitive
from streamgeo.kernels.sampling import SCATTER


@primitive
def group_samples(groups: Tensor, count: int, n: int) -> tuple[Tensor, Tensor]:
    """Draw (count, n) indices from all over each group, and give the (count,) groups' sizes.

    `groups` is (N,) int32, N at least 1, and negative for none. An empty group has any indices.
    """
    numbers, order = groups.sort(stable=True)
    edges = torch.searchsorted(numbers, torch.arange(count + 1, device=groups.device))[:, None]
    sizes, j = edges.diff(dim=0), torch.arange(n, device=groups.device)
    drawn = (j * sizes + ((j * SCATTER & 0xFFFF) * sizes >> 16)) // n
    return order[(edges[:-1] + drawn).clamp(max=len(groups) - 1)], sizes[:, 0]


@primitive
def group_extents(points: Tensor, groups: Tensor, headings: Tensor) -> Tensor:
    """Find each group's (M, 2, 3) lowest and highest coordinates in axes turned about z.

    Args:
        points: (N, 3) float32.
        groups: (N,) int32 numbers below M, negative for none. An empty group gets zeros.
        headings: (M,) float32 radians.
    """
    points, groups = points[groups >= 0], groups[groups >= 0].long()
    (x, y, z), cos, sin = points.unbind(dim=1), headings.cos()[groups], headings.sin()[groups]
    local = torch.stack([cos * x + sin * y, cos * y - sin * x, z], dim=1)
    blank, index = points.new_zeros(len(headings), 3), groups[:, None].expand(-1, 3)
    ends = (blank.scatter_reduce(0, index, local, e, include_self=False) for e in ("amin", "amax"))
    return torch.stack(list(ends), dim=1)


@primitive
def edge_closeness(samples: Tensor, headings: Tensor, widths: Tensor) -> tuple[Tensor, Tensor]:
    """Score how closely points hug their bounding rectangle at each of several headings.

    A point at distance d from the nearest edge adds weight / (1 + d / width), after Zhang, Xu,
    Dong and Dolan, "Efficient L-Shape Fitting for Vehicle Detection Using Laser Scanners".

    Args:
        samples: (M, S, 3) float32 x, y and weight. Points of no weight do not count at all.
        headings: (M, A) float32 radians.
        widths: (M,) float32, above zero.
    Returns:
        (M, A) float32 scores, and the areas of the rectangles with a width added to each side.
    """
    x, y, weights = samples[:, :, None].unbind(dim=3)
    cos, sin = headings.cos()[:, None], headings.sin()[:, None]
    local, unused = torch.stack([cos * x + sin * y, cos * y - sin * x]), weights <= 0
    low = local.masked_fill(unused, 1e30).amin(dim=2, keepdim=True)
    high = local.masked_fill(unused, -1e30).amax(dim=2, keepdim=True)
    gaps = torch.minimum(local - low, high - local).amin(dim=0).relu()
    areas = ((high - low)[:, :, 0] + widths[:, None]).prod(dim=0)
    return (weights / (1 + gaps / widths[:, None, None])).sum(dim=1), areas
