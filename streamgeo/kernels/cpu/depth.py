"""From depth pixels to points, in one pass."""

import numpy as np
import torch
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array, empty
from streamgeo.kernels.jit import parallel, serial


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


def depths_on_rays(
    points: Tensor, pixels: Tensor, rays: Tensor, fx: float, fy: float
) -> Tensor | None:
    image = empty(len(rays))
    arrays = (part.contiguous().numpy(force=True).ravel() for part in (points, pixels, rays))
    return image if _put_depths(*arrays, np.float32(fx), np.float32(fy), image.numpy()) else None


@serial
def _put_depths(
    points: Array, pixels: Array, rays: Array, fx: float, fy: float, image: Array
) -> bool:
    image[:] = 0
    last, has_strayed = -1, False
    for row in range(len(pixels)):
        if not last < pixels[row] < len(image):
            return False
        last = pixels[row]
        # Unsigned, which spares the test for a negative index.
        point, ray, one = np.uint64(3 * row), np.uint64(3 * last), np.uint64(1)
        depth = points[point + one + one]
        has_strayed |= abs(points[point] - rays[ray] * depth) * fx >= depth
        has_strayed |= abs(points[point + one] - rays[ray + one] * depth) * fy >= depth
        image[np.uint64(last)] = depth
    return not has_strayed


def pixel_neighbors(pixels: Tensor, width: int, height: int, steps: Tensor) -> Tensor:
    image = np.full((height, width), -1, np.int32)
    image.ravel()[pixels.numpy()] = np.arange(len(pixels), dtype=np.int32)
    indices = empty((len(pixels), len(steps)), torch.int32)
    _look_around(len(pixels), 8192, pixels.contiguous(), image, steps, indices)
    return indices


@parallel
def _look_around(
    start: int, stop: int, pixels: Array, image: Array, steps: Array, indices: Array
) -> None:
    height, width = np.uint64(image.shape[0]), np.uint64(image.shape[1])
    for row in range(start, stop):
        line, column = divmod(pixels[row], image.shape[1])
        for rank in range(len(steps)):
            y, x = np.uint64(line + steps[rank, 0]), np.uint64(column + steps[rank, 1])
            found = image[y, x] if y < height and x < width else -1
            indices[row, rank] = row if found < 0 else found
