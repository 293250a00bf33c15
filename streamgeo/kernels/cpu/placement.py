"""Moving and testing points in one pass."""

import numpy as np
import torch
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array, empty
from streamgeo.kernels.cpu.lanes import LANES, convert
from streamgeo.kernels.cpu.memory import load_group, store_group
from streamgeo.kernels.jit import parallel, serial


def affine_map(points: Tensor, matrix: Array) -> Tensor:
    given = points.contiguous().numpy()
    mapped = np.empty_like(given)
    _map(-(-len(given) // LANES), 1024, given, np.array(matrix, float, order="C"), mapped)
    return torch.from_numpy(mapped)


def blended_map(points: Tensor, places: Tensor, matrices: Array) -> Tensor:
    given = points.contiguous().numpy()
    table = matrices.astype(given.dtype, order="C")
    return torch.from_numpy(_blended(given, places.contiguous().numpy(), table))


def moved_along(points: Tensor, directions: Tensor, lengths: Tensor) -> Tensor:
    moved = empty(tuple(points.shape), points.dtype)
    given = (part.contiguous() for part in (points, directions, lengths))
    _move(-(-len(points) // LANES), 1024, *given, moved)
    return moved


def within(points: Tensor, box: Array, centre: Array, shell: Array) -> Tensor:
    flat = points.contiguous().numpy().reshape(-1)
    with np.errstate(over="ignore"):
        limits = np.concatenate([*box, centre, shell], dtype=flat.dtype, casting="same_kind")
    return torch.from_numpy(_within(flat, limits))


@parallel
def _map(start: int, stop: int, points: Array, matrix: Array, mapped: Array) -> None:
    (a, b, c, d), (e, f, g, h), (i, j, k, m) = matrix[0], matrix[1], matrix[2]
    for group in range(start, stop):
        x, y, z = load_group(points, group)
        rows = x * a + y * b + z * c + d, x * e + y * f + z * g + h, x * i + y * j + z * k + m
        store_group(mapped, group, rows)


@serial
def _blended(points: Array, places: Array, table: Array) -> Array:
    result = np.empty_like(points)
    for row in range(len(points)):
        step = np.uint32(max(0, min(int(places[row]), len(table) - 2)))
        later, fraction = np.uint32(step + 1), places[row] - np.float32(step)
        x, y, z = points[row, 0], points[row, 1], points[row, 2]
        for i in range(3):
            a = table[step, i, 0] * x + table[step, i, 1] * y + table[step, i, 2] * z
            b = table[later, i, 0] * x + table[later, i, 1] * y + table[later, i, 2] * z
            a, b = a + table[step, i, 3], b + table[later, i, 3]
            result[row, i] = a + (b - a) * fraction
    return result


@parallel
def _move(
    start: int, stop: int, points: Array, directions: Array, lengths: Array, moved: Array
) -> None:
    for group in range(start, stop):
        (x, y, z), (a, b, c) = load_group(points, group), load_group(directions, group)
        length, dtype = load_group(lengths, group), points.dtype
        a, b, c = convert(a * length, dtype), convert(b * length, dtype), convert(c * length, dtype)
        store_group(moved, group, (x + a, y + b, z + c))


@serial
def _within(flat: Array, limits: Array) -> Array:
    inside = np.empty(len(flat) // 3, np.bool_)
    x0, y0, z0, x1, y1, z1, cx, cy, cz, near, far = limits
    for row in range(len(inside)):
        x, y, z = flat[3 * row], flat[3 * row + 1], flat[3 * row + 2]
        distance = np.sqrt((x - cx) * (x - cx) + (y - cy) * (y - cy) + (z - cz) * (z - cz))
        in_box = (x0 <= x) & (x <= x1) & (y0 <= y) & (y <= y1) & (z0 <= z) & (z <= z1)
        inside[row] = in_box & (near <= distance) & (distance <= far)
    return inside
