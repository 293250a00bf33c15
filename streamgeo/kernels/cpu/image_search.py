"""Exact neighbour search in a depth image, for 16 adjacent pixels at a time.

A point at depth z on the ray a = (u, v, 1) is at least z d / (|a| + d) from any ray whose slopes
differ from (u, v) by d or more. So the search goes outward from each pixel, and stops once that
bound passes the k-th best distance. The few points that need a wider window go to the tree.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from streamgeo.core.intrinsics import Intrinsics
from streamgeo.core.results import uniform_scale
from streamgeo.kernels.cpu.arrays import Array, empty
from streamgeo.kernels.cpu.lanes import LANES, any_lane, splat, where
from streamgeo.kernels.cpu.memory import aligned_rows, load, load_from, store, store_from
from streamgeo.kernels.cpu.ranking import (
    BATCH,
    FAR,
    admit,
    clear,
    make_key,
    squared_distance,
    workspace,
    write_neighbors,
)
from streamgeo.kernels.cpu.tree import squared_length
from streamgeo.kernels.jit import parallel, serial
from streamgeo.kernels.neighbors import nearest_neighbors

# Pixels. A window this wide costs 16 points about what the tree charges for two scattered ones.
_RADIUS = 24
# Pixels by which a point may have left its ray. The window must grow by twice as much.
_MAX_SLIP = 1.0


class _Optics(NamedTuple):
    """What the search needs of a camera.

    Attributes:
        rays: (H * W, 3) each pixel's slopes u and v, and its bound's factor 1 / (|a| + d).
        pitch: The slopes of two pixels differ by at least this times their distance.
    """

    rays: Array
    pitch: float


def search_image(
    points: Tensor, k: int, pixels: Tensor, camera: Intrinsics, pose: Array
) -> tuple[Tensor, Tensor] | None:
    height, width, scale = camera.height, camera.width, uniform_scale(pose)
    points, pixels = points.contiguous(), pixels.contiguous()
    # The second test spares a small crop the cost of laying out a whole image.
    if not scale or len(points) < height * width / 16 or min(height, width) < 2:
        return None
    if not _is_dense(pixels.numpy(), height * width):
        return None
    rays, pitch = _optics(camera)
    # Rows share the margin between them, and start at whole vectors.
    stride = -(-(width + _RADIUS) // LANES) * LANES
    shape = height + 2 * _RADIUS + 2, stride
    planes, rows = np.empty((3, *shape), points.numpy().dtype), np.empty(shape, np.int32)
    bounds, slips = np.empty(shape, np.float32), np.zeros(shape[0])
    starts = np.searchsorted(pixels.numpy(), (np.arange(shape[0] + 1) - _RADIUS - 1) * width)
    image = planes, rows, bounds
    _lay_out(shape[0], 32, points, pixels, starts, width, rays, np.linalg.inv(pose), *image, slips)
    if not slips.max() < _MAX_SLIP * pitch:
        return None

    steps = _steps()
    # The least squared distance, for a bound of 1, of each batch of steps and all after it.
    lengths = np.append(np.hypot(*steps[::BATCH].T), _RADIUS)
    floors = (np.maximum(lengths * pitch - 2 * slips.max(), 0) * scale * (1 - 1e-5)) ** 2
    shifts = steps[:, 0] * stride + steps[:, 1]
    indices, distances = empty((len(points), k), torch.int32), empty((len(points), k))
    window = shifts, floors.astype(np.float32)
    _search_windows(height, 4, width, *image, *window, indices, distances)

    unproven = torch.from_numpy(rows.ravel()[np.flatnonzero(bounds < 0)]).long()
    if len(unproven):
        indices[unproven], distances[unproven] = nearest_neighbors(points, k, rows=unproven)
    return indices, distances


@lru_cache(maxsize=8)
def _optics(camera: Intrinsics) -> _Optics:
    slopes = camera.rays()
    down, right = np.diff(slopes, axis=0), np.diff(slopes, axis=1)
    # Along a path between two pixels, a lens's shear can undo only so much of each step.
    shear = max(abs(right[..., 1]).max(), abs(down[..., 0]).max())
    pitch = float(min(right[..., 0].min(), down[..., 1].min()) - shear)
    lengths = np.sqrt(1 + np.square(slopes).sum(axis=2)) + (_RADIUS + _MAX_SLIP) * abs(pitch)
    return _Optics(np.dstack([slopes, 1 / lengths]).reshape(-1, 3).astype(np.float32), pitch)


@lru_cache(maxsize=1)
def _steps() -> Array:
    """List the (S, 2) steps down and right to the pixels within `_RADIUS`, nearest first."""
    steps = np.mgrid[-_RADIUS : _RADIUS + 1, -_RADIUS : _RADIUS + 1].reshape(2, -1).T
    lengths = np.hypot(*steps.T)
    count = -(-(np.count_nonzero(lengths < _RADIUS) - 1) // BATCH) * BATCH
    return steps[lengths.argsort(kind="stable")[1 : 1 + count]]


@serial
def _is_dense(pixels: Array, size: int) -> bool:
    """Tell whether pixels ascend within the image, most of them straight after another."""
    adjacent = descents = 0
    for row in range(len(pixels) - 1):
        adjacent += pixels[row + 1] == pixels[row] + 1
        descents += pixels[row + 1] <= pixels[row]
    return descents == 0 and 2 * adjacent > len(pixels) and pixels[0] >= 0 and pixels[-1] < size


@parallel
def _lay_out(
    start: int,
    stop: int,
    points: Array,
    pixels: Array,
    starts: Array,
    width: int,
    rays: Array,
    to_camera: Array,
    planes: Array,
    rows: Array,
    bounds: Array,
    slips: Array,
) -> None:
    """Fill lines of the padded images, and note how far each line's slopes are from its rays'."""
    m = to_camera
    mx = m[0, 0], m[0, 1], m[0, 2], m[0, 3]
    my = m[1, 0], m[1, 1], m[1, 2], m[1, 3]
    mz = m[2, 0], m[2, 1], m[2, 2], m[2, 3]
    for line in range(start, stop):
        for at in range(rows.shape[1]):
            # NaN loses every comparison, so a hole is never wanted and wants nothing.
            planes[0, line, at] = planes[1, line, at] = planes[2, line, at] = np.nan
            rows[line, at], bounds[line, at] = -1, np.nan
        worst = 0.0
        for row in range(np.uint64(starts[line]), np.uint64(starts[line + 1])):
            pixel = np.uint64(pixels[row])
            column = np.uint64(pixels[row] - (line - _RADIUS - 1) * width)
            x, y, z = points[row, 0], points[row, 1], points[row, 2]
            depth = mz[0] * x + mz[1] * y + mz[2] * z + mz[3]
            inverse = 1 / depth
            du = (mx[0] * x + mx[1] * y + mx[2] * z + mx[3]) * inverse - rays[pixel, 0]
            dv = (my[0] * x + my[1] * y + my[2] * z + my[3]) * inverse - rays[pixel, 1]
            worst = max(worst, du * du + dv * dv if depth > 0 else np.inf)
            planes[0, line, column], planes[1, line, column], planes[2, line, column] = x, y, z
            rows[line, column], bounds[line, column] = row, (depth * rays[pixel, 2]) ** 2
        # The addition covers the rounding of the rays.
        slips[line] = np.sqrt(worst) + 1e-6


@parallel
def _search_windows(
    start: int,
    stop: int,
    width: int,
    planes: Array,
    rows: Array,
    bounds: Array,
    shifts: Array,
    floors: Array,
    indices: Array,
    distances: Array,
) -> None:
    """Search from these lines of the image, and set `bounds` to -1 where that proved nothing."""
    k, stride, plane, flat_rows = indices.shape[1], rows.shape[1], rows.size, rows.ravel()
    best, pending, scratch = workspace(k)
    wanted, places = aligned_rows(2 * BATCH, np.float32), np.empty(2 * BATCH, np.int64)
    for line in range(start + _RADIUS + 1, stop + _RADIUS + 1):
        for at in range(line * stride, line * stride + width, LANES):
            bound = load_from(bounds, at)
            if not any_lane(bound == bound):
                continue
            x, y = load_from(planes, at), load_from(planes, at + plane)
            z = load_from(planes, at + 2 * plane)
            clear(best, 0, len(best))
            reach, waiting, batch = splat(np.float32(FAR)), 0, 0
            while True:
                is_done = batch == len(floors) - 1 or not any_lane(bound * floors[batch] < reach)
                if not is_done:
                    for step in range(BATCH):
                        other = at + shifts[np.uint64(batch * BATCH + step)]
                        squared = squared_length(
                            x - load_from(planes, other),
                            y - load_from(planes, other + plane),
                            z - load_from(planes, other + 2 * plane),
                        )
                        store(wanted, waiting, squared)
                        places[np.uint64(waiting)] = other
                        waiting += any_lane(squared < reach)
                    batch += 1
                if waiting >= BATCH or (is_done and waiting):
                    for slot in range(waiting, BATCH):
                        store(wanted, slot, splat(np.float32(FAR)))
                        places[slot] = at
                    waiting = max(waiting - BATCH, 0)
                    for slot in range(BATCH):
                        squared = min(load(wanted, waiting + slot), FAR)
                        row = load_from(rows, places[np.uint64(waiting + slot)])
                        store(pending, slot, make_key(squared, row))
                    admit(best, pending)
                    reach = squared_distance(load(best, k - 1))
                if is_done:
                    break
            store_from(bounds, at, where(bound * floors[batch] < reach, -1.0, bound))
            write_neighbors(best, scratch, flat_rows, at, indices, distances)
