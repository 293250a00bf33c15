"""Points as a sensor at the origin sees them, all the way round."""

import math

import torch
from torch import Tensor

from streamgeo.kernels.dispatch import primitive

ROWS, COLUMNS = 180, 720


@primitive
def panorama(points: Tensor) -> tuple[Tensor, Tensor]:
    """Project (N, 3) float32 `points` by azimuth and elevation.

    Returns:
        (N, 3) column and row, anticlockwise and upward with their fractions, and level range; and
        the (`ROWS` * `COLUMNS`,) least range in each pixel, infinite where there is no point.
    """
    x, y, z = points.unbind(dim=1)
    ranges = x.hypot(y)
    columns = ((y.atan2(x) / math.tau + 0.5) * COLUMNS).clamp(0, COLUMNS - 0.01)
    rows = ((z.atan2(ranges) / math.pi + 0.5) * ROWS).clamp(0, ROWS - 0.01)
    image = points.new_full((ROWS * COLUMNS,), math.inf)
    image.scatter_reduce_(0, rows.long() * COLUMNS + columns.long(), ranges, "amin")
    return torch.stack([columns, rows, ranges], dim=1), image
