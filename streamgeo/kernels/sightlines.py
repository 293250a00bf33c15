"""How the points of one cloud lie about the rays of another."""

from typing import Any

import torch
from torch import Tensor

from streamgeo.kernels.dispatch import primitive
from streamgeo.kernels.formulas import add_outer, choose, cross, dot, safe_divide, scaled, unit


@primitive
def sightline_moments(
    points: Tensor, others: Tensor, indices: Tensor, softness: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Compute weighted moments of the (N, k) `indices` of `others`, along the rays to `points`.

    Both clouds are float32, about the sensor. Each other point gives (x, y, u): two slopes from the
    ray, and the point's range over the other's depth along it, less 1. On a plane, u is linear in
    x and y. The weight is 1 / (x^2 + y^2 + softness^2), for (N,) `softness`.

    Returns:
        (N, 3) each: the means of (x, y, u), of (xx, xy, xu) and of (yy, yu, uu).
    """
    axes = ray_axes(points[:, None].unbind(dim=2))
    seen, weights = sighted(axes, others[indices].unbind(dim=2), softness[:, None])
    weights = weights / weights.sum(dim=1, keepdim=True)
    terms = *scaled(seen, weights), *add_outer((0,) * 6, seen, weights)
    means, upper, lower = torch.stack([term.sum(dim=1) for term in terms], dim=1).split(3, dim=1)
    return means, upper, lower


def ray_axes(point: Any) -> Any:
    """Make two axes across the ray to `point` and one along it, all of length 1 / range."""
    x, y, z = point
    along = scaled(point, safe_divide(1.0, dot(point, point)))
    side = unit(choose(x * x > z * z, (y, 0 - x, z * 0), (x * 0, z, 0 - y)))
    across = cross(along, side)
    return across, cross(across, unit(point)), along


def sighted(axes: Any, other: Any, softness: Any) -> Any:
    """Project `other` on `ray_axes`, giving the (x, y, u) and weight of `sightline_moments`."""
    nearness = safe_divide(1.0, dot(other, axes[2]))
    x, y = dot(other, axes[0]) * nearness, dot(other, axes[1]) * nearness
    return (x, y, nearness - 1), 1 / (x * x + y * y + softness * softness + 1e-14)
