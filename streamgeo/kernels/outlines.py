"""Many groups of points at once, seen from above: their samples, headings and extents.

Group n is the points `order[edges[n] : edges[n + 1]]`, as `group_members` gives them.
"""

import math

import torch
from torch import Tensor

from streamgeo.kernels.dispatch import primitive
from streamgeo.kernels.sampling import SCATTER

# Headings tried in each of two rounds, the second over three steps of the first.
HEADINGS = 32
# The lower part of a thing has its upright faces; mirrors, windscreens and crowns are above it.
LOWER_PART, UPPER_WEIGHT = 0.7, 0.3
# The width of an edge, as a fraction of the thing's span up to so many metres.
EDGE, LONGEST = 0.03, 4.0


@primitive
def group_members(groups: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Sort indices by (N,) int32 `groups`, negative for none: `order` and (count + 1,) `edges`."""
    numbers, order = groups.sort(stable=True)
    return order, torch.searchsorted(numbers, torch.arange(count + 1, device=groups.device))


@primitive
def group_samples(order: Tensor, edges: Tensor, n: int) -> Tensor:
    """Draw (M, n) indices from all over each group. An empty one gets any indices."""
    sizes, j = edges.diff()[:, None], torch.arange(n, device=order.device)
    drawn = edges[:-1, None] + (j * sizes + ((j * SCATTER & 0xFFFF) * sizes >> 16)) // n
    return torch.cat([order, order.new_zeros(1)])[drawn]


def grouped(order: Tensor, edges: Tensor) -> tuple[Tensor, Tensor]:
    """Give the (K,) indices of the points that are in a group, and the (K,) groups of those."""
    return order[edges[0] : edges[-1]], torch.repeat_interleave(edges.diff())


def group_bounds(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """Find the (count, 2, C) least and greatest of (K, C) `values` by (K,) `groups`; 0 if none."""
    blank, index = values.new_zeros(count, values.shape[1]), groups[:, None].expand_as(values)
    ends = (blank.scatter_reduce(0, index, values, e, include_self=False) for e in ("amin", "amax"))
    return torch.stack(list(ends), dim=1)


@primitive
def group_minima(values: Tensor, order: Tensor, edges: Tensor) -> Tensor:
    """Find the (M,) least of (N,) float32 `values` in each group; 0 in an empty one."""
    indices, groups = grouped(order, edges)
    return group_bounds(values[indices, None], groups, len(edges) - 1)[:, 0, 0]


@primitive
def group_extents(points: Tensor, order: Tensor, edges: Tensor, headings: Tensor) -> Tensor:
    """Find each group's (M, 2, 3) lowest and highest coordinates in axes turned about z.

    Args:
        points: (N, 3) float32. An empty group gets zeros.
        headings: (M,) float32 radians.
    """
    indices, groups = grouped(order, edges)
    (x, y, z), cos, sin = points[indices].unbind(1), headings.cos()[groups], headings.sin()[groups]
    local = torch.stack([cos * x + sin * y, cos * y - sin * x, z], dim=1)
    return group_bounds(local, groups, len(headings))


@primitive
def hugging_headings(points: Tensor, indices: Tensor) -> Tensor:
    """Find the (M,) radians at which each of (M, S) `indices` of `points` hug their rectangle.

    A point at distance d from the nearest edge adds 1 / (1 + d / width), after Zhang, Xu, Dong and
    Dolan, "Efficient L-Shape Fitting for Vehicle Detection Using Laser Scanners". That finds the
    corner between two faces. It is divided by the area, which tells where they are rounded.
    """
    samples = points[indices] - points[indices[:, :1]]
    low, high = samples.aminmax(dim=1, keepdim=True)
    x, y, z = samples[:, :, None].unbind(dim=3)
    weights = torch.where(z > low.lerp(high, LOWER_PART)[..., 2:], UPPER_WEIGHT, 1)
    widths = EDGE * (high - low)[..., :2].amax(dim=2, keepdim=True).clamp(1e-6, LONGEST)
    headings, span = torch.zeros_like(widths), math.pi / 2
    for _ in range(2):
        tried = headings + (torch.arange(HEADINGS, device=points.device) / HEADINGS - 0.5) * span
        local = torch.stack([tried.cos() * x + tried.sin() * y, tried.cos() * y - tried.sin() * x])
        first, last = local.aminmax(dim=2, keepdim=True)
        gaps = torch.minimum(local - first, last - local).amin(dim=0)
        closeness = (weights / (widths + gaps)).sum(dim=1, keepdim=True)
        best = (closeness / (last - first + widths).prod(dim=0)).argmax(dim=2, keepdim=True)
        headings, span = tried.gather(2, best), 3 * span / HEADINGS
    return headings.flatten()
