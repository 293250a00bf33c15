"""Points onto the ground's grid, and their heights back from it."""

import numpy as np
import torch
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array
from streamgeo.kernels.ground import ANKLE, KNEE, LAYER, OVERHEAD, PARTS, Grid
from streamgeo.kernels.jit import serial

_F = np.float32


def grid_places(points: Tensor, grid: Grid) -> Tensor:
    places = np.empty((3, len(points)), _F)
    flat, axes = points.contiguous().numpy().reshape(-1), grid.axes.astype(_F)
    _level(flat, grid.origin.astype(flat.dtype), axes, places[0], places[1], places[2])
    for axis in (0, 1):
        _warp(places[axis], grid.size, grid.knee, grid.first[axis], grid.shape[axis])
    return torch.from_numpy(places)


def cell_floors(places: Tensor, climbs: Tensor) -> Tensor:
    floors, feet = np.zeros((climbs.numel(), 4), _F), np.empty(climbs.numel(), np.uint32)
    cells = np.empty(places.shape[1], np.uint32)
    _floors(places.numpy(), climbs.numpy().reshape(-1), climbs.shape[1], cells, feet, floors)
    return torch.from_numpy(floors.reshape(*climbs.shape, 4))


def ground_points(places: Tensor, surface: Tensor, tolerance: float) -> tuple[Tensor, Tensor]:
    (rows, columns), count = surface.shape, places.shape[1]
    heights, ground = np.empty(count, _F), np.empty(count, np.bool_)
    marks = np.zeros((rows * PARTS + 1, columns * PARTS + 1), np.bool_)
    _heights(places.numpy(), surface.numpy(), _F(tolerance), marks, heights, ground)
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
def _floors(
    places: Array, climbs: Array, columns: int, cells: Array, feet: Array, floors: Array
) -> None:
    for cell in range(len(floors)):
        floors[cell, 0] = np.inf
    for n in range(len(cells)):
        cells[n] = np.int32(places[0, n]) * np.int32(columns) + np.int32(places[1, n])
    for n in range(len(cells)):
        if places[2, n] < floors[cells[n], 0]:
            floors[cells[n], 0], feet[cells[n]] = places[2, n], n
    for n in range(len(cells)):
        at = cells[n]
        rise = places[2, n] - floors[at, 0]
        inside = _F(rise < _F(LAYER))
        floors[at, 1] += inside
        floors[at, 2] += inside * rise
        run = max(abs(places[0, n] - places[0, feet[at]]), abs(places[1, n] - places[1, feet[at]]))
        floors[at, 3] = max(floors[at, 3], (rise - climbs[at] * run) * _F(rise < _F(OVERHEAD)))


@serial
def _heights(
    places: Array, surface: Array, tolerance: float, marks: Array, heights: Array, ground: Array
) -> None:
    rows, columns = surface.shape
    for n in range(len(heights)):
        x = min(max(places[0, n] - _F(0.5), _F(0)), _F(rows - 1.01))
        y = min(max(places[1, n] - _F(0.5), _F(0)), _F(columns - 1.01))
        i, j = np.uint32(x), np.uint32(y)
        i1, j1 = np.uint32(i + 1), np.uint32(j + 1)
        near = surface[i, j] + (y - _F(j)) * (surface[i, j1] - surface[i, j])
        far = surface[i1, j] + (y - _F(j)) * (surface[i1, j1] - surface[i1, j])
        heights[n] = height = places[2, n] - near - (x - _F(i)) * (far - near)
        x, y = places[0, n] * _F(PARTS) + _F(0.5), places[1, n] * _F(PARTS) + _F(0.5)
        marks[np.uint32(x), np.uint32(y)] |= (height >= ANKLE * tolerance) & (
            height < KNEE * tolerance
        )
    for n in range(len(heights)):
        i, j = np.uint32(places[0, n] * _F(PARTS)), np.uint32(places[1, n] * _F(PARTS))
        i1, j1 = np.uint32(i + 1), np.uint32(j + 1)
        covered = marks[i, j] | marks[i, j1] | marks[i1, j] | marks[i1, j1]
        ground[n] = heights[n] < (-tolerance if covered else tolerance)
