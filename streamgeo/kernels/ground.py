"""The passes over all points that finding the ground takes: onto a grid, and back from it."""

from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from streamgeo.core.tensors import Array
from streamgeo.kernels.dispatch import primitive

# Metres above a cell's lowest point. Up to the first, a point may lie on the same surface; past the
# second it may hang over open ground.
LAYER, OVERHEAD = 0.5, 1.5
# Whether something stands on a point is told in this many parts of a cell each way, from what is
# between so many tolerances above the ground.
PARTS, ANKLE, KNEE = 7, 1.5, 5

Values = TypeVar("Values", float, Array, Tensor)


class Grid(NamedTuple):
    """Cells seen from above, which may widen with the distance from a centre.

    Attributes:
        origin: (3,) the centre, in the points' coordinates.
        axes: (3, 3) rows that give x, y and height from an offset to `origin`.
        size: Metres across a cell at the centre. At x it is `size * sqrt(1 + |x| / knee)`.
        knee: Infinite for even cells.
        first: (2,) where the grid starts, in cells from the centre.
        shape: Cells along x and y. Points beyond them count to the outermost.
    """

    origin: Array
    axes: Array
    size: float
    knee: float
    first: Array
    shape: tuple[int, int]

    def middles(self, axis: int) -> Array:
        """Compute each cell's middle along `axis`, in metres from the centre."""
        even = (np.arange(self.shape[axis]) + (self.first[axis] + 0.5)) * self.size
        return even * (1 + np.abs(even) / (4 * self.knee))


def cells_from_centre(x: Values, size: float, knee: float) -> Values:
    """Count the cells of a `Grid` from its centre to `x` metres."""
    return 2 * x / (size * (1 + (1 + abs(x) / knee) ** 0.5))


@primitive
def grid_places(points: Tensor, grid: Grid) -> Tensor:
    """Place (N, 3) `points` on the grid: (3, N) float32 x and y in cells, and height in metres."""
    origin, axes, first, shape = (
        torch.tensor(part, device=points.device)
        for part in (grid.origin, grid.axes, grid.first, grid.shape)
    )
    local = ((points - origin) @ axes.T).float()
    places = cells_from_centre(local[:, :2], grid.size, grid.knee) - first
    return torch.cat([places.clamp(min=0).minimum(shape - 0.01), local[:, 2:]], 1).T.float()


@primitive
def cell_floors(places: Tensor, climbs: Tensor) -> Tensor:
    """Describe the lowest surface in each cell, from (3, N) `grid_places`.

    Args:
        climbs: (X, Y) float32 metres by which a slope may rise across each cell.
    Returns:
        (X, Y, 4) float32: the lowest height, infinite in an empty cell; the number of points within
        `LAYER` of it, and the sum of their rises; and how far any point under `OVERHEAD` stands
        above that slope from the lowest point.
    """
    cells, count = places[0].long() * climbs.shape[1] + places[1].long(), climbs.numel()
    lowest = places.new_full((count,), torch.inf).scatter_reduce_(0, cells, places[2], "amin")
    rises, zeros = places[2] - lowest[cells], places.new_zeros(count)
    layer = (rises < LAYER).float()
    sums = (zeros.index_add(0, cells, values) for values in (layer, layer * rises))
    rows = torch.arange(len(cells), device=cells.device).masked_fill_(rises > 0, len(cells))
    feet = rows.new_full((count,), len(cells)).scatter_reduce_(0, cells, rows, "amin")
    runs = (places[:2] - places[:2, feet[cells]]).abs().amax(dim=0)
    excess = (rises - climbs.flatten()[cells] * runs) * (rises < OVERHEAD)
    tops = zeros.scatter_reduce(0, cells, excess, "amax")
    return torch.stack([lowest, *sums, tops], dim=1).view(*climbs.shape, 4)


@primitive
def ground_points(places: Tensor, surface: Tensor, tolerance: float) -> tuple[Tensor, Tensor]:
    """Find (N,) heights above the (X, Y) `surface` at the cells' middles, and which are ground.

    A point is ground up to the height `tolerance`, unless something stands on it: then it is a
    foot or a tyre. A point more than that under the surface is a reflection, and always ground.
    """
    rows, columns = surface.shape
    x, y = ((places[axis] - 0.5).clamp(0, surface.shape[axis] - 1.01) for axis in (0, 1))
    i, j = x.long(), y.long()
    near, far = (surface[row, j].lerp(surface[row, j + 1], y - j) for row in (i, i + 1))
    heights = places[2] - near.lerp(far, x - i)
    # A point marks the nearest corner of a part, and looks at the four corners of its own.
    width, parts = columns * PARTS + 1, places[:2] * PARTS
    corners, own = ((at[0].long() * width + at[1].long()) for at in (parts + 0.5, parts))
    standing = ((heights >= ANKLE * tolerance) & (heights < KNEE * tolerance)).float()
    marks = heights.new_zeros((rows * PARTS + 1) * width).index_add_(0, corners, standing) > 0
    covered = marks[own] | marks[own + 1] | marks[own + width] | marks[own + width + 1]
    return heights, heights < torch.where(covered, -tolerance, tolerance)
