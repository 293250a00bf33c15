"""Projecting points by azimuth and elevation, with an arctangent that vectorises."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array
from streamgeo.kernels.jit import inline, serial
from streamgeo.kernels.panorama import COLUMNS, ROWS

_F: Any = np.float32


def panorama(points: Tensor) -> tuple[Tensor, Tensor]:
    places, image = np.empty((len(points), 3), _F), np.full(ROWS * COLUMNS, np.inf, _F)
    _project(points.contiguous().numpy().reshape(-1), places.reshape(-1), image)
    return torch.from_numpy(places), torch.from_numpy(image)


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


@serial
def _project(flat: Array, places: Array, image: Array) -> None:
    for n in range(len(flat) // 3):
        x, y, z = flat[3 * n], flat[3 * n + 1], flat[3 * n + 2]
        level = np.sqrt(x * x + y * y)
        column = _angle(y, x) * _F(COLUMNS / (2 * np.pi)) + _F(COLUMNS / 2)
        row = _angle(z, level) * _F(ROWS / np.pi) + _F(ROWS / 2)
        places[3 * n] = min(max(_F(0), column), _F(COLUMNS - 0.01))
        places[3 * n + 1] = min(max(_F(0), row), _F(ROWS - 0.01))
        places[3 * n + 2] = level
    for n in range(len(flat) // 3):
        pixel = np.uint32(np.int32(places[3 * n + 1]) * COLUMNS + np.int32(places[3 * n]))
        image[pixel] = min(image[pixel], places[3 * n + 2])
