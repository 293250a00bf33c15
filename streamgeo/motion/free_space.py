"""The space that a frame's rays went through."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from streamgeo.core.frame import Frame
from streamgeo.kernels.formulas import at_least, at_most, dot, magnitude, sqrt, where
from streamgeo.kernels.placement import affine_map
from streamgeo.kernels.pointwise import pointwise
from streamgeo.motion.rigid import inverse, nearest_rigid

# Cells are about a third of a degree across.
_ROWS, _COLUMNS = 384, 1024
# Rows are looked through by doubling, up to 7: a little over the 2 degrees of a 16-beam LiDAR.
_STRIDES = (1, 2, 4)
_RANGE_MARGIN = 0.02
# A LiDAR's rows of rays go around its z axis, and a camera's rows of pixels around its y axis.
_Y_TO_Z = np.eye(4)[[2, 0, 1, 3]]


class FreeSpace:
    """How far a frame's rays went in each direction.

    A direction needs rays both above and below it, and takes the shortest. So a surface that is
    seen at a grazing angle, or the edge of a shadow, is never taken for free space.

    Args:
        frame: Has points, in the coordinates that `contains` is then asked in.
        margin: Metres that rays must go on beyond a place, besides a fraction of its range.
    """

    def __init__(self, frame: Frame, margin: float) -> None:
        to_sensor = inverse(nearest_rigid(frame.sensor.pose))
        self._to_sensor = _Y_TO_Z @ to_sensor if frame.sensor.kind == "depth" else to_sensor
        cells, ranges = self._cells(frame.points)
        first, last = (int(cell) // _COLUMNS for cell in torch.aminmax(cells))
        image = ranges.new_full((_ROWS, _COLUMNS), torch.inf)
        image.view(-1).scatter_reduce_(0, cells, ranges, "amin")
        seen = image[first : last + 1]
        seen = seen.minimum(seen.roll(1, 1)).minimum(seen.roll(-1, 1))
        above, below = _nearest_row(seen), _nearest_row(seen.flip(0)).flip(0)
        free = torch.where(above.maximum(below) < torch.inf, above.minimum(below).minimum(seen), 0)
        image.zero_()[first : last + 1] = (free - margin) / (1 + _RANGE_MARGIN)
        self._limits = image.view(-1)

    def contains(self, places: Tensor) -> tuple[Tensor, Tensor]:
        """Test which of (M, 3) `places` the rays went through; also give their (M,) ranges."""
        cells, ranges = self._cells(places)
        return ranges < self._limits.index_select(0, cells), ranges

    def _cells(self, points: Tensor) -> tuple[Tensor, Tensor]:
        rows, columns, ranges = _project(affine_map(points, self._to_sensor))
        return (rows.int() * _COLUMNS + columns.int()).long(), ranges


def _nearest_row(image: Tensor) -> Tensor:
    """Give each cell the first finite value in the few rows after it; infinity if there is none."""
    image = pad(image[1:], (0, 0, 0, 1), value=torch.inf)
    for stride in _STRIDES:
        later = pad(image, (0, 0, 0, stride), value=torch.inf)[stride:]
        image = torch.where(image < torch.inf, image, later)
    return image


@pointwise
def _project(point: Any) -> tuple[Any, Any, Any]:
    # Any measure that rises with an angle will do in place of it, and these need no arctangent.
    x, y, z = point
    distance = sqrt(dot(point, point))
    slope = y / at_least(magnitude(x) + magnitude(y), 1e-20)
    turn = where(x < 0, 3 - slope, 1 + slope)
    row = at_least(z / at_least(distance, 1e-20) + 1, 0.0) * (_ROWS / 2)
    column = at_least(turn, 0.0) * (_COLUMNS / 4)
    return at_most(row, _ROWS - 1.0), at_most(column, _COLUMNS - 1.0), distance
