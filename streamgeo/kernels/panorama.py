"""Points as a sensor at the origin sees them, all the way round."""

import math

import torch
from torch import Tensor

from streamgeo.kernels.dispatch import primitive
from streamgeo.kernels.outlines import group_bounds, grouped

ROWS, COLUMNS = 180, 720
# Each side of a group is looked at in so many places, each so many pixels deep.
PROBES, DEPTH = 8, 3
# Metres: what hides a group is so much nearer, and what goes on from it at most so much farther.
NEARER, FARTHER = 0.3, 0.9


@primitive
def panorama(points: Tensor) -> tuple[Tensor, Tensor]:
    """Project (N, 3) float32 `points` by azimuth and elevation.

    Returns:
        (3, N) column and row, anticlockwise and upward with their fractions, and level range; and
        the (`ROWS` * `COLUMNS`,) least range in each pixel, infinite where there is no point.
    """
    x, y, z = points.unbind(dim=1)
    ranges = x.hypot(y)
    columns = ((y.atan2(x) / math.tau + 0.5) * COLUMNS).clamp(0, COLUMNS - 0.01)
    rows = ((z.atan2(ranges) / math.pi + 0.5) * ROWS).clamp(0, ROWS - 0.01)
    image = points.new_full((ROWS * COLUMNS,), math.inf)
    image.scatter_reduce_(0, rows.long() * COLUMNS + columns.long(), ranges, "amin")
    return torch.stack([columns, rows, ranges]), image


@primitive
def group_sides(places: Tensor, image: Tensor, order: Tensor, edges: Tensor) -> Tensor:
    """Look round each of M groups, as `group_members` gives them, in their `panorama`.

    Returns:
        (M, 10) float32: its least range and highest row; then to its right, left, below and above,
        the fraction along which something hides it; and likewise along which something goes on.
    """
    indices, groups = grouped(order, edges)
    # Columns count from one of the group's own points, so that it may lie across the seam.
    anchors = places[0, torch.cat([order, order.new_zeros(1)])[edges[:-1]]]
    local = places.T[indices]
    offsets = local[:, 0] - anchors[groups]
    local[:, 0] = offsets - COLUMNS * (offsets / COLUMNS).round()
    extents = group_bounds(local, groups, len(anchors))
    extents[:, :, 0] += anchors[:, None]
    (right, bottom, near), (left, top, far) = extents.permute(1, 2, 0)[..., None, None]

    along = ((torch.arange(PROBES, device=places.device) + 0.5) / PROBES)[:, None]
    out = torch.arange(1, DEPTH + 1, device=places.device)
    across, upward = right.lerp(left, along) + out - 2, bottom.lerp(top, along) + out - 2
    sides = (right - out, upward), (left + out, upward), (across, bottom - out), (across, top + out)
    probes = [
        row.long().clamp(0, ROWS - 1) * COLUMNS + c.floor().long() % COLUMNS for c, row in sides
    ]
    seen = image[torch.stack(probes, dim=1)].amin(dim=3)
    hidden = seen < near - NEARER
    fractions = (x.float().mean(dim=2) for x in (hidden, ~hidden & (seen < far + FARTHER)))
    return torch.cat([near[:, 0], top[:, 0], *fractions], dim=1) * (edges.diff() > 0)[:, None]
