"""Distances from the mean, in three passes."""

import numpy as np
import torch
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array
from streamgeo.kernels.jit import serial
from streamgeo.kernels.shells import SHELLS

_F = np.float32


def shell_places(points: Tensor) -> Tensor:
    places = np.empty(len(points), _F)
    _place(points.contiguous().numpy().reshape(-1), places)
    return torch.from_numpy(places)


@serial
def _place(flat: Array, places: Array) -> None:
    count, x, y, z, total = len(places), 0.0, 0.0, 0.0, 0.0
    for n in range(count):
        x, y, z = x + flat[3 * n], y + flat[3 * n + 1], z + flat[3 * n + 2]
    x, y, z = x / count, y / count, z / count
    for n in range(count):
        dx, dy, dz = _F(flat[3 * n] - x), _F(flat[3 * n + 1] - y), _F(flat[3 * n + 2] - z)
        places[n] = dx * dx + dy * dy + dz * dz
    for n in range(count):
        total += places[n]
    scale = _F(SHELLS / (np.sqrt(total / count) + 1e-30))
    for n in range(count):
        places[n] = np.sqrt(places[n]) * scale
