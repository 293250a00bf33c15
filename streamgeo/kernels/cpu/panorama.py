"""Projecting points by azimuth and elevation, with an arctangent that vectorises."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array
from streamgeo.kernels.jit import inline, parallel, serial
from streamgeo.kernels.panorama import COLUMNS, DEPTH, FARTHER, NEARER, PROBES, ROWS

_F: Any = np.float32


def panorama(points: Tensor) -> tuple[Tensor, Tensor]:
    places, image = np.empty((3, len(points)), _F), np.full(ROWS * COLUMNS, np.inf, _F)
    _project(points.contiguous().numpy().reshape(-1), places[0], places[1], places[2], image)
    return torch.from_numpy(places), torch.from_numpy(image)


def group_sides(places: Tensor, image: Tensor, order: Tensor, edges: Tensor) -> Tensor:
    sides = np.zeros((len(edges) - 1, 10), _F)
    _sides(len(sides), 2, places, image, order, edges, sides)
    return torch.from_numpy(sides)


@inline
def _angle(y: float, x: float) -> float:
    """atan2 to 2e-5 radians, by formula 4.4.47 of Abramowitz and Stegun."""
    t = min(abs(x), abs(y)) / max(abs(x), abs(y), _F(1e-30))
    s = t * t
    tail = _F(0.180141) + s * (_F(-0.085133) + s * _F(0.0208351))
    angle = t * (_F(0.999866) + s * (_F(-0.3302995) + s * tail))
    angle = _F(np.pi / 2) - angle if abs(y) > abs(x) else angle
    angle = _F(np.pi) - angle if x < 0 else angle
    return -angle if y < 0 else angle


@inline
def _place(x: float, y: float, z: float) -> tuple[float, float, float]:
    level = np.sqrt(x * x + y * y)
    column = _angle(y, x) * _F(COLUMNS / (2 * np.pi)) + _F(COLUMNS / 2)
    row = _angle(z, level) * _F(ROWS / np.pi) + _F(ROWS / 2)
    return min(max(_F(0), column), _F(COLUMNS - 0.01)), min(max(_F(0), row), _F(ROWS - 0.01)), level


@serial
def seen_through(
    points: Array, groups: Array, matrix: Array, image: Array, lowest: float, highest: float
) -> Array:
    """Find the fraction of each of `groups` of (M, 3, S) `points` that lies in free space.

    Args:
        matrix: (4, 4) to the coordinates of the panorama `image`.
        lowest, highest: The rows between which the sensor is known to look.
    """
    fractions, m = np.empty(len(groups)), matrix.astype(_F)
    for n, group in enumerate(groups):
        free = 0
        for sample in range(points.shape[2]):
            x, y, z = points[group, 0, sample], points[group, 1, sample], points[group, 2, sample]
            column, row, level = _place(
                m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + m[0, 3],
                m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3],
                m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + m[2, 3],
            )
            if max(lowest, 1) <= row <= min(highest, ROWS - 2):
                # The shortest ray around, so that a gap between beams is not taken for free space.
                seen = _F(np.inf)
                for i in range(int(row) - 1, int(row) + 2):
                    for j in range(int(column) - 1, int(column) + 2):
                        seen = min(seen, image[i * COLUMNS + (j + COLUMNS) % COLUMNS])
                free += seen - level > min(0.04 * level, 0.1 + 0.01 * level)
        fractions[n] = free / points.shape[2]
    return fractions


@serial
def _project(flat: Array, columns: Array, rows: Array, ranges: Array, image: Array) -> None:
    for n in range(len(ranges)):
        columns[n], rows[n], ranges[n] = _place(flat[3 * n], flat[3 * n + 1], flat[3 * n + 2])
    for n in range(len(ranges)):
        pixel = np.uint32(np.int32(rows[n]) * COLUMNS + np.int32(columns[n]))
        image[pixel] = min(image[pixel], ranges[n])


@parallel
def _sides(
    start: int, stop: int, places: Array, image: Array, order: Array, edges: Array, sides: Array
) -> None:
    for group in range(start, stop):
        if edges[group] == edges[group + 1]:
            continue
        anchor = places[0, order[edges[group]]]
        right = bottom = near = _F(np.inf)
        left = top = far = -near
        for at in range(edges[group], edges[group + 1]):
            n = np.uint64(order[np.uint64(at)])
            offset = places[0, n] - anchor
            offset -= _F(COLUMNS) * np.rint(offset * _F(1 / COLUMNS))
            right, bottom, near = (
                min(right, offset),
                min(bottom, places[1, n]),
                min(near, places[2, n]),
            )
            left, top, far = max(left, offset), max(top, places[1, n]), max(far, places[2, n])
        right, left, sides[group, 0], sides[group, 1] = right + anchor, left + anchor, near, top
        for side in range(4):
            for probe in range(PROBES):
                along, seen = (probe + 0.5) / PROBES, _F(np.inf)
                for out in range(1, DEPTH + 1):
                    column = right + along * (left - right) + out - 2
                    row = bottom + along * (top - bottom) + out - 2
                    column = right - out if side == 0 else left + out if side == 1 else column
                    row = bottom - out if side == 2 else top + out if side == 3 else row
                    pixel = min(max(int(row), 0), ROWS - 1) * COLUMNS
                    seen = min(seen, image[pixel + int(column + COLUMNS) % COLUMNS])
                is_hidden = seen < near - NEARER
                sides[group, 2 + side] += is_hidden / PROBES
                sides[group, 6 + side] += ((seen < far + FARTHER) > is_hidden) / PROBES
