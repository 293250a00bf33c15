"""The edges from a frame to the one before: where the past surface crosses each of its rays."""

from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import grid_sample

from streamgeo import kernels
from streamgeo.core.intrinsics import Intrinsics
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
from streamgeo.kernels.placement import affine_map
from streamgeo.kernels.pointwise import pointwise
from streamgeo.kernels.sampling import stratified_indices
from streamgeo.kernels.sightlines import sightline_moments

# Radians within which two rays are the same one.
SAME_RAY = 3e-4
# Enough to reach the next ring of a LiDAR.
NEIGHBORS = 8
# A past point's weight halves at this fraction of the angle to the last of those.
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
    """Link each point to the one of the same `index`; None unless those share their rays.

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
    """Link each point to the plane through the past points nearest to its ray."""
    (rays,), (past_rays,) = _direction(points), _direction(past)
    indices, angles = kernels.nearest_neighbors(past_rays, NEIGHBORS, rays)
    moments = sightline_moments(points, past, indices, angles[:, -1] * SOFTNESS)
    return Links(indices[:, 0].contiguous(), *_crossing(points, *moments))


def link_on_image(
    points: Tensor,
    index: Tensor,
    camera: Intrinsics,
    motion: NDArray[Any],
    past: Tensor,
    past_index: Tensor,
) -> Links:
    """Link each point to the past depth image, where that camera saw it.

    Args:
        points, past: (N, 3) and (M, 3) float32, in their cameras' axes, on the pixels `index`
            and `past_index`.
        motion: (4, 4) from the one camera to the other.
    """
    size = camera.height, camera.width
    image = past.new_full((size[0] * size[1],), torch.nan).scatter_(0, past_index, 1 / past[:, 2])
    numbers = torch.arange(len(past), dtype=torch.int32, device=past.device)
    rows = numbers.new_zeros(len(image)).scatter_(0, past_index, numbers)
    moved = affine_map(points, motion)
    pixels = index.int()
    line = pixels // camera.width
    x, y, column, line = _followed(
        points, moved, pixels - line * camera.width, line, camera.fx, camera.fy, *size
    )
    places = torch.stack([x, y], dim=1)[None, None]
    seen = grid_sample(image.view(1, 1, *size), places, align_corners=True).flatten()
    gaps, support = _gap_to_image(points, moved, seen)
    return Links(
        rows.index_select(0, column.int().add_(line.int(), alpha=camera.width)),
        gaps,
        torch.zeros_like(gaps),
        support,
    )


@pointwise
def _followed(
    point: Any, moved: Any, column: Any, row: Any, fx: Any, fy: Any, height: Any, width: Any
) -> tuple[Any, ...]:
    """Give a pixel's new place from -1 to 1 across the image, and its column and row, to be cut.

    Only the shift is a pinhole's, so a lens's distortion hardly matters.
    """
    column = column + fx * (safe_divide(moved[0], moved[2]) - safe_divide(point[0], point[2]))
    row = row + fy * (safe_divide(moved[1], moved[2]) - safe_divide(point[1], point[2]))
    return (
        2 * column / (width - 1) - 1,
        2 * row / (height - 1) - 1,
        at_most(at_least(column + 0.5, 0.0), width - 1),
        at_most(at_least(row + 0.5, 0.0), height - 1),
    )


@pointwise
def _gap_to_image(point: Any, moved: Any, inverse: Any) -> tuple[Any, ...]:
    ratio = inverse * moved[2]
    # NaN, from a hole, fails both tests.
    is_seen = (ratio > 0.5) & (ratio < 2)
    gap = sqrt(dot(point, point)) * (1 / ratio - 1)
    return where(is_seen, gap, 0.0), where(is_seen, 1.0, 0.0)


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
