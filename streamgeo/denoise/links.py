"""The edges from a frame to the one before: where the past surface crosses each of its rays."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.geometry.sampling import scattered_rows
from streamgeo.kernels.formulas import add_scaled, at_least, dot, over, sqrt, unit, where
from streamgeo.kernels.pointwise import pointwise
from streamgeo.kernels.sightlines import sightline_moments

# Radians within which two rays are the same one.
SAME_RAY = 3e-4
# Enough to reach the next ring of a LiDAR.
NEIGHBORS = 8
# A past point's weight halves at this share of the angle to the last of those.
SOFTNESS = 0.3

_MOST_PIXELS = 2**26


class Links(NamedTuple):
    """All (N,).

    Attributes:
        rows: The nearest past point to each ray.
        gaps: From each point out along its ray to the past surface, in metres.
        misfits: The variance of the past points about that surface.
        support: 1 among the past points, falling to 0 where the surface is only extrapolated.
    """

    rows: Tensor
    gaps: Tensor
    misfits: Tensor
    support: Tensor


def link_by_pixel(points: Tensor, index: Tensor, past: Tensor, past_index: Tensor) -> Links | None:
    """Each point's link to the one of the same `index`; None unless those share their rays.

    `points` (N, 3) and `past` (M, 3) are float32, about the sensor, and not empty.
    """
    first, last = torch.stack(torch.aminmax(torch.cat([index, past_index]))).tolist()
    if first < 0 or last >= _MOST_PIXELS:
        return None
    numbers = torch.arange(len(past), dtype=torch.int32, device=past.device)
    rows = numbers.new_zeros(last + 1).index_copy_(0, past_index, numbers).index_select(0, index)
    sample = scattered_rows(len(points), 256, points.device)
    if _along_ray(points[sample], past[rows[sample]])[1].mean() < 0.6:
        return None
    gaps, support = _along_ray(points, past.index_select(0, rows))
    return Links(rows, gaps, torch.zeros_like(gaps), support)


def link_by_direction(points: Tensor, past: Tensor) -> Links:
    """Each point's link to the plane through the past points nearest to its ray."""
    (rays,), (past_rays,) = _direction(points), _direction(past)
    indices, angles = kernels.nearest_neighbors(past_rays, NEIGHBORS, rays)
    moments = sightline_moments(points, past, indices, angles[:, -1] * SOFTNESS)
    return Links(indices[:, 0].contiguous(), *_crossing(points, *moments))


@pointwise
def _direction(point: Any) -> tuple[Any]:
    return (unit(point),)


@pointwise
def _along_ray(point: Any, past: Any) -> tuple[Any, ...]:
    ray = unit(point)
    turn = add_scaled(unit(past), ray, -1.0)
    gap = dot(add_scaled(past, point, -1.0), ray)
    return gap, where(dot(turn, turn) < SAME_RAY * SAME_RAY, 1.0, 0.0)


@pointwise
def _crossing(point: Any, means: Any, upper: Any, lower: Any) -> tuple[Any, ...]:
    """Regress u on x and y, from `sightline_moments`, and read it off at x = y = 0."""
    x, y, u = means
    xx, xy, xu = add_scaled(upper, means, 0 - x)
    yy, yu, uu = lower[0] - y * y, lower[1] - y * u, lower[2] - u * u
    # Points along one scan line fix no slope across it, so they support only rays on that line.
    spread = at_least(xx + yy, 1e-14)
    xx, xy, yy = xx / spread + 1e-3, xy / spread, yy / spread + 1e-3
    share = over(1.0, (xx * yy - xy * xy) * spread)
    slope_x, slope_y = (yy * xu - xy * yu) * share, (xx * yu - xy * xu) * share
    leverage = (yy * x * x - 2 * xy * x * y + xx * y * y) * share
    nearness = 1 + u - slope_x * x - slope_y * y
    is_usable = (nearness > 0.5) & (nearness < 2) & (uu < 1) & (leverage < 4) & (share > 0)
    squared = dot(point, point)
    return (
        where(is_usable, sqrt(squared) * (1 / nearness - 1), 0.0),
        where(is_usable, squared * at_least(uu - slope_x * xu - slope_y * yu, 0.0), 0.0),
        where(is_usable, 1 / at_least(1 + leverage, 1.0), 0.0),
    )
