"""A ground that follows the terrain, and each point's height above it."""

import math

import numpy as np
import torch
from torch import Tensor

from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.core.tensors import Array
from streamgeo.core.threads import serial_torch
from streamgeo.geometry.placement import level_axes
from streamgeo.geometry.splitting.levelled import SCAN_RANGE
from streamgeo.kernels.cpu import terrain
from streamgeo.kernels.devices import upload
from streamgeo.kernels.ground import (
    Grid,
    cell_floors,
    cells_from_centre,
    grid_places,
    ground_points,
)
from streamgeo.kernels.sampling import stratified_indices

_SAMPLES = 768
_MOST_CELLS = 2**22
_LEAST_GROUND_CELLS = 4

# In metres, for a street. In a room, cells and the heights below shrink with the distances.
_CELL, _SMALLEST_CELL, _CELLS_TO_MEDIAN_RANGE = 0.5, 0.1, 12
# A little over a kerb: the ground takes steps of this height, and anything higher stands on it.
_STEP = 0.2
# The steepest rise, against the first plane, across ground that was not seen and that was.
# The second shrinks with the step: a room has ramps, but no banks.
_SLOPE, _BANK = 0.15, 0.35


@serial_torch
def with_ground(frame: Cloud) -> Frame:
    """Set `attrs["ground"]`, a mask, and `attrs["height"]`, in metres above the ground.

    Points must be in metres, and `sensor.up` within about 30 degrees of the truth. Reflections
    below the ground count as ground. With none in view, heights are from the lowest point.
    """
    frame = as_frame(frame)
    heights, ground = _find_ground(frame)
    return frame.replace(attrs={**frame.attrs, "ground": ground, "height": heights})


@serial_torch
def remove_ground(frame: Cloud) -> Frame:
    """Drop the ground, found by `with_ground` unless the frame has it. The rest keep `height`."""
    frame = as_frame(frame)
    ground = frame.attrs.get("ground")
    if ground is None or ground.dtype != torch.bool or "height" not in frame.attrs:
        frame = with_ground(frame)
    return frame.select(~frame.attrs["ground"])


def _find_ground(frame: Frame) -> tuple[Tensor, Tensor]:
    axes = level_axes(frame.sensor.up)
    if len(frame) and (layout := _lay_out(frame, axes)):
        grid, step = layout
        places = grid_places(frame.points, grid)
        if fit := _fit_surface(places, grid, step):
            return ground_points(places, upload(torch.from_numpy(fit[0]), frame.device), fit[1])
    heights = (frame.points - frame.points[:1]) @ frame.points.new_tensor(axes[2])
    heights = (heights - heights.min() if len(frame) else heights).float()
    return heights, torch.zeros_like(heights, dtype=torch.bool)


def _lay_out(frame: Frame, axes: Array) -> tuple[Grid, float] | None:
    """Lay cells on a first plane through the ground, if any, and choose the ground's step."""
    indices = stratified_indices(len(frame), _SAMPLES, frame.device)
    points = frame.points.index_select(0, indices).cpu().numpy()
    origin = frame.sensor.viewpoint.copy()
    sample, middle = terrain.levelled_sample(points, origin, axes), len(points) // 2
    sample[3:].sort()
    is_scan = frame.sensor.kind != "unknown" and sample[5, middle] < SCAN_RANGE
    if not is_scan:
        origin = origin + sample[[3, 4, 2], middle] @ axes
        sample = terrain.levelled_sample(points, origin, axes)
        sample[3:].sort()
    reach = float(sample[5, middle])

    # Cells are narrower than a car, and finer in a room or for a camera. A scan's widen outward.
    fineness = _CELLS_TO_MEDIAN_RANGE * (2 if frame.sensor.kind == "depth" else 1)
    size = min(max(reach / fineness, _SMALLEST_CELL), _CELL)
    knee = 6 * size if is_scan else math.inf
    spare = len(points) // 500
    ends = (sample[3:5, at].tolist() for at in (spare, -1 - spare))
    low, high = ([cells_from_centre(x, size, knee) for x in end] for end in ends)
    spans, plane = [b - a + 2 for a, b in zip(low, high, strict=True)], np.zeros(3)
    corners = np.array([low, [x + 2 for x in high]])
    if not terrain.lowest_plane(sample, size, knee, corners, 0.0 if is_scan else math.inf, plane):
        return None
    # More cells than points would show nothing more.
    most = min(max(len(frame) / 6, 256), _MOST_CELLS)
    widening = max(1.0, math.sqrt(spans[0] * spans[1] / most), 8 * max(spans) / most)
    rows, columns = (int(span / widening) + 3 for span in spans)
    sheared = axes.copy()
    sheared[2] -= plane[:2] @ axes[:2]
    origin = origin + plane[2] * axes[2]
    grid = Grid(
        origin, sheared, size * widening, knee, corners[0] / widening - 1.5, (rows, columns)
    )
    return grid, _STEP * max((size / _CELL) ** 2, 0.3)


def _fit_surface(places: Tensor, grid: Grid, step: float) -> tuple[Array, float] | None:
    """Fit the ground's (X, Y) heights under `grid_places`, and say how far above it reaches."""
    xs, ys = grid.middles(0), grid.middles(1)
    climbs = terrain.slopes_across(xs, ys, _BANK * step / _STEP * grid.size, grid.knee)
    floors = cell_floors(places, upload(torch.from_numpy(climbs), places.device)).cpu().numpy()
    ground, heights, rises = terrain.ground_cells(floors, climbs, xs, ys, step, _SLOPE)
    roughness = np.sort(rises[ground])
    if len(roughness) < _LEAST_GROUND_CELLS:
        return None
    tolerance = min(max(4 * float(roughness[int(0.9 * len(roughness))]), 0.8 * step), _STEP)
    return terrain.smooth(heights, ground, np.float32(0.1)), tolerance
