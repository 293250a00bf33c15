"""The edges from a frame to the one before: where the past surface crosses each of its rays."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core.sensor import Sensor
from streamgeo.kernels.formulas import (
    add_scaled,
    at_least,
    at_most,
    dot,
    safe_divide,
    sqrt,
    unit,
    where,
)
from streamgeo.kernels.pointwise import pointwise
from streamgeo.kernels.sampling import stratified_indices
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
    sample = stratified_indices(len(points), 256, points.device)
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


def link_on_image(points: Tensor, past: Tensor, sensor: Sensor) -> Links | None:
    """The same with no search, for a camera with a point at most pixels; otherwise None."""
    camera = sensor.intrinsics
    if camera is None or min(len(points), len(past)) < 0.4 * camera.width * camera.height:
        return None
    # The lens's distortion does not matter: any grid of about one point a cell will do.
    lens = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
    projection = points.new_tensor((lens @ np.linalg.inv(sensor.pose[:3, :3])).T)
    stride = camera.width + 2

    def cells(cloud: Tensor) -> Tensor:
        columns, rows = _cell(cloud @ projection, camera.width, camera.height)
        return columns.long().add_(rows.long(), alpha=stride)

    numbers = torch.arange(len(past), dtype=torch.int32, device=past.device)
    image = numbers.new_full((stride * (camera.height + 4),), -1)
    image.scatter_reduce_(0, cells(past), numbers, "amax")
    places = cells(points)
    around = [image.index_select(0, places + step) for step in (0, -1, 1, -stride, stride)]
    # An empty cell borrows a point from another. Point 0, if all are, is too far off to support.
    spare = reduce(torch.maximum, around).clamp_(min=0)
    around = [found.where(found >= 0, spare) for found in around]
    softness = points.new_full((len(points),), SOFTNESS / camera.fx)
    moments = sightline_moments(points, past, torch.stack(around, dim=1), softness)
    return Links(around[0], *_crossing(points, *moments))


@pointwise
def _cell(seen: Any, width: Any, height: Any) -> tuple[Any, ...]:
    """Column and row, before they are cut to whole numbers, in an image with a border."""
    column, row = safe_divide(seen[0], seen[2]) + 1.5, safe_divide(seen[1], seen[2]) + 2.5
    return at_most(at_least(column, 0.0), width + 1), at_most(at_least(row, 1.0), height + 2)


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
    share = safe_divide(1.0, (xx * yy - xy * xy) * spread)
    slope_x, slope_y = (yy * xu - xy * yu) * share, (xx * yu - xy * xu) * share
    leverage = (yy * x * x - 2 * xy * x * y + xx * y * y) * share
    nearness = 1 + u - slope_x * x - slope_y * y
    is_usable = (nearness > 0.5) & (nearness < 2) & (uu < 1)
    is_usable = is_usable & (leverage < 4) & (share > 0) & (xx > 0)
    squared = dot(point, point)
    return (
        where(is_usable, sqrt(squared) * (1 / nearness - 1), 0.0),
        where(is_usable, squared * at_least(uu - slope_x * xu - slope_y * yu, 0.0), 0.0),
        where(is_usable, 1 / at_least(1 + leverage, 1.0), 0.0),
    )
