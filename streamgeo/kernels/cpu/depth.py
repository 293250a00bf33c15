"""From depth pixels to points, in one pass."""

import torch
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array, empty
from streamgeo.kernels.jit import serial


def deproject(rays: Tensor, steps: Tensor) -> tuple[Tensor, Tensor]:
    count = _count_returns(steps.numpy())
    points, pixels = empty((count, 3)), empty(count, torch.int64)
    _deproject(rays.numpy(), steps.numpy(), points.numpy(), pixels.numpy())
    return points, pixels


@serial
def _count_returns(steps: Array) -> int:
    count = 0
    for pixel in range(len(steps)):
        count += (steps[pixel] > 0) & (steps[pixel] < 65535)
    return count


@serial
def _deproject(rays: Array, steps: Array, points: Array, pixels: Array) -> None:
    row = 0
    for pixel in range(len(steps)):
        if 0 < steps[pixel] < 65535:
            for axis in range(3):
                points[row, axis] = rays[pixel, axis] * steps[pixel]
            pixels[row] = pixel
            row += 1
