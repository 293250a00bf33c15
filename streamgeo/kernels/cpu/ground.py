"""Points onto the ground's grid, and their heights back from it."""

import numpy as np
import torch
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array
from streamgeo.kernels.ground import ANKLE, KNEE, LAYER, OVERHEAD, PARTS, Grid
from streamgeo.kernels.jit import serial

_F = np.float32
_EMPTY = 0x7FFFFFFF << 32


def grid_places(points: Tensor, grid: Grid) -> Tensor:
    places = np.empty((3, len(points)), _F)
    flat, axes = points.contiguous().numpy().reshape(-1), grid.axes.astype(_F)
    _level(flat, grid.origin.astype(flat.dtype), axes, places[0], places[1], places[2])
    for axis in (0, 1):
        _warp(places[axis], grid.size, grid.knee, grid.first[axis], grid.shape[axis])
    return torch.from_numpy(places)


def cell_floors(places: Tensor, climbs: Tensor) -> Tensor:
    floors, (xs, ys, zs) = np.zeros((climbs.numel(), 4), _F), places.numpy()
    _floors(xs, ys, zs, climbs.numpy().reshape(-1), climbs.shape[1], floors)
    return torch.from_numpy(floors.reshape(*climbs.shape, 4))


def ground_points(places: Tensor, surface: Tensor, tolerance: float) -> tuple[Tensor, Tensor]:
    (rows, columns), count = surface.shape, places.shape[1]
    heights, ground, spots = np.empty(count, _F), np.empty(count, np.bool_), np.empty(count, "u4")
    # One more place takes the marks of the points that stand on nothing.
    marks = np.zeros((rows * PARTS + 1) * (columns * PARTS + 1) + 1, np.bool_)
    xs, ys, zs = places.numpy()
    _heights(xs, ys, zs, surface.numpy().reshape(-1), rows, columns, spots, heights)
    _uncovered(xs, ys, heights, _F(tolerance), columns * PARTS + 1, spots, marks, ground)
    return torch.from_numpy(heights), torch.from_numpy(ground)


@serial
def _level(flat: Array, origin: Array, axes: Array, xs: Array, ys: Array, zs: Array) -> None:
    ox, oy, oz = origin[0], origin[1], origin[2]
    a, b, c = axes[0, 0], axes[0, 1], axes[0, 2]
    d, e, f = axes[1, 0], axes[1, 1], axes[1, 2]
    g, h, i = axes[2, 0], axes[2, 1], axes[2, 2]
    for n in range(len(xs)):
        x, y, z = _F(flat[3 * n] - ox), _F(flat[3 * n + 1] - oy), _F(flat[3 * n + 2] - oz)
        xs[n], ys[n], zs[n] = a * x + b * y + c * z, d * x + e * y + f * z, g * x + h * y + i * z


@serial
def _warp(xs: Array, size: float, knee: float, first: float, cells: int) -> None:
    scale, bend, start, end = _F(2 / size), _F(1 / knee), _F(first), _F(cells - 0.01)
    for n in range(len(xs)):
        place = scale * xs[n] / (_F(1) + np.sqrt(_F(1) + abs(xs[n]) * bend)) - start
        xs[n] = min(max(place, _F(0)), end)


@serial
def _floors(xs: Array, ys: Array, zs: Array, climbs: Array, columns: int, floors: Array) -> None:
    cells, bits = np.empty(len(xs), np.uint32), zs.view(np.int32)
    for n in range(len(xs)):
        cells[n] = np.int32(xs[n]) * np.int32(columns) + np.int32(ys[n])
    # A key has a height's bits in their order and then the index, so no branch finds the lowest.
    keys = np.empty(len(floors), np.int64)
    for cell in range(len(keys)):
        keys[cell] = _EMPTY
    for n in range(len(xs)):
        ordered = np.int64(bits[n]) ^ (bits[n] >> 31 & 0x7FFFFFFF)
        keys[cells[n]] = min(keys[cells[n]], ordered << 32 | n)
    feet = np.empty((len(floors), 4), _F)
    for cell in range(len(keys)):
        foot = np.uint32(keys[cell] & 0xFFFFFFFF)
        floors[cell, 0] = np.inf if keys[cell] == _EMPTY else zs[foot]
        feet[cell, 0], feet[cell, 1], feet[cell, 2] = xs[foot], ys[foot], climbs[cell]
    for n in range(len(xs)):
        at = cells[n]
        rise, run = zs[n] - floors[at, 0], max(abs(xs[n] - feet[at, 0]), abs(ys[n] - feet[at, 1]))
        inside = _F(rise < _F(LAYER))
        floors[at, 1] += inside
        floors[at, 2] += inside * rise
        floors[at, 3] = max(floors[at, 3], (rise - feet[at, 2] * run) * _F(rise < _F(OVERHEAD)))


@serial
def _heights(
    xs: Array,
    ys: Array,
    zs: Array,
    surface: Array,
    rows: int,
    columns: int,
    cells: Array,
    heights: Array,
) -> None:
    # Here and below, the arithmetic has loops of its own, which vectorise.
    last_x, last_y, one, down = (
        _F(rows - 1.01),
        _F(columns - 1.01),
        np.uint32(1),
        np.uint32(columns),
    )
    along, across = heights, np.empty_like(heights)
    for n in range(len(xs)):
        x, y = min(max(xs[n] - _F(0.5), _F(0)), last_x), min(max(ys[n] - _F(0.5), _F(0)), last_y)
        along[n], across[n] = x - _F(np.int32(x)), y - _F(np.int32(y))
        cells[n] = np.int32(x) * np.int32(columns) + np.int32(y)
    for n in range(len(xs)):
        at, below = cells[n], cells[n] + down
        near = surface[at] + across[n] * (surface[at + one] - surface[at])
        far = surface[below] + across[n] * (surface[below + one] - surface[below])
        heights[n] = zs[n] - near - along[n] * (far - near)


@serial
def _uncovered(
    xs: Array,
    ys: Array,
    heights: Array,
    tolerance: float,
    width: int,
    spots: Array,
    marks: Array,
    ground: Array,
) -> None:
    low, high, nowhere = _F(ANKLE * tolerance), _F(KNEE * tolerance), np.int32(len(marks) - 1)
    for n in range(len(xs)):
        i, j = np.int32(xs[n] * _F(PARTS) + _F(0.5)), np.int32(ys[n] * _F(PARTS) + _F(0.5))
        stands = (heights[n] >= low) & (heights[n] < high)
        spots[n] = np.int32(i * np.int32(width) + j) if stands else nowhere
    for spot in spots:
        marks[spot] = True
    for n in range(len(xs)):
        spots[n] = np.int32(xs[n] * _F(PARTS)) * np.int32(width) + np.int32(ys[n] * _F(PARTS))
    one, down = np.uint32(1), np.uint32(width)
    for n in range(len(xs)):
        at, below = spots[n], spots[n] + down
        covered = marks[at] | marks[at + one] | marks[below] | marks[below + one]
        ground[n] = (heights[n] < -tolerance) | ((heights[n] < tolerance) > covered)
