"""The primitives over many small clouds, a cloud to a thread and 16 points to a vector."""

import numpy as np
import torch
from torch import Tensor

from streamgeo.kernels.clouds import SCATTER
from streamgeo.kernels.cpu.arrays import Array, empty
from streamgeo.kernels.cpu.lanes import (
    LANES,
    gather3,
    highest,
    lane_numbers,
    load,
    lowest,
    splat,
    sqrt,
    store,
    where,
)
from streamgeo.kernels.jit import parallel, serial


def even_rows(
    points: Tensor, groups: Tensor | None, count: int, n: int, candidates: int
) -> tuple[Tensor, Tensor]:
    if groups is None:
        order, edges = np.empty(0, np.int64), np.array([0, len(points)])
    else:
        order, edges = _by_group(groups.numpy(), count)
    rows, distinct = empty((count, n), torch.int64), empty(count, torch.int64)
    _even_rows(count, 1, points.contiguous(), order, edges, candidates, rows, distinct)
    return rows, distinct


@serial
def _by_group(groups: Array, count: int) -> tuple[Array, Array]:
    """The rows in order of their group, and where each group starts among them."""
    edges = np.zeros(count + 2, np.int64)
    for group in groups:
        if 0 <= group < count:
            edges[group + 2] += 1
    for group in range(count):
        edges[group + 2] += edges[group + 1]
    order = np.empty(edges[-1], np.int64)
    for row, group in enumerate(groups):
        if 0 <= group < count:
            order[edges[group + 1]] = row
            edges[group + 1] += 1
    return order, edges


@parallel
def _even_rows(
    start: int,
    stop: int,
    points: Array,
    order: Array,
    edges: Array,
    candidates: int,
    rows: Array,
    distinct: Array,
) -> None:
    room = candidates + LANES
    drawn, gaps = np.empty(room, np.int64), np.empty(room, np.float32)
    xs, ys, zs = np.empty_like(gaps), np.empty_like(gaps), np.empty_like(gaps)
    for group in range(start, stop):
        size = edges[group + 1] - edges[group]
        blocks = (min(size, candidates) + LANES - 1) // LANES
        for j in range(blocks * LANES):
            i = min(j, size - 1, candidates - 1)
            if size > candidates:
                i = (i * size + ((i * SCATTER & 0xFFFF) * size >> 16)) // candidates
            drawn[j] = order[edges[group] + i] if len(order) else i
            xs[j] = points[drawn[j], 0] - points[drawn[0], 0]
            ys[j] = points[drawn[j], 1] - points[drawn[0], 1]
            zs[j] = points[drawn[j], 2] - points[drawn[0], 2]
            gaps[j] = np.inf

        found, pick, reach = 0, 0, np.float32(size)
        while found < rows.shape[1] and reach > 0:
            rows[group, found] = drawn[pick]
            found += 1
            x, y, z = xs[pick], ys[pick], zs[pick]
            widest, places = splat(np.float32(-1)), splat(np.int32(0))
            for block in range(blocks):
                dx, dy, dz = load(xs, block) - x, load(ys, block) - y, load(zs, block) - z
                gap = min(load(gaps, block), dx * dx + dy * dy + dz * dz)
                store(gaps, block, gap)
                places = where(gap > widest, block, places)
                widest = max(gap, widest)
            reach = highest(widest)
            pick = lowest(where(widest == reach, places * LANES + lane_numbers(), room))
        distinct[group] = found
        for j in range(found, rows.shape[1]):
            rows[group, j] = rows[group, j - found] if found else 0


def moments(clouds: Tensor, centres: int, radii: Tensor) -> Tensor:
    result = empty((len(clouds), len(radii), 10, centres))
    _moments(len(clouds) * len(radii), 1, clouds, radii, np.arange(centres), result)
    return result


@parallel
def _moments(
    start: int, stop: int, clouds: Array, radii: Array, centres: Array, result: Array
) -> None:
    blocks = len(centres) // LANES
    for job in range(start, stop):
        cloud, unit = clouds[job // len(radii)], 1 / radii[job % len(radii)]
        for block in range(blocks):
            cx, cy, cz = gather3(cloud, centres, block)
            length = sqrt(cx * cx + cy * cy + 1e-12)
            cos, sin, inverse = cx / length * unit, cy / length * unit, splat(np.float32(unit))
            total = x1 = y1 = z1 = xx = yy = zz = xy = xz = yz = splat(np.float32(0))
            for i in range(len(cloud)):
                dx, dy, z = cloud[i, 0] - cx, cloud[i, 1] - cy, (cloud[i, 2] - cz) * inverse
                x, y = cos * dx + sin * dy, cos * dy - sin * dx
                weight = max(1 - z * z - (dx * dx + dy * dy) * (inverse * inverse), 0)
                weight *= weight
                wx, wy, wz = weight * x, weight * y, weight * z
                total, x1, y1, z1 = total + weight, x1 + wx, y1 + wy, z1 + wz
                xx, yy, zz = xx + wx * x, yy + wy * y, zz + wz * z
                xy, xz, yz = xy + wx * y, xz + wx * z, yz + wy * z
            x, y, z = x1 / total, y1 / total, z1 / total
            xx, yy, zz = xx / total - x * x, yy / total - y * y, zz / total - z * z
            xy, xz, yz = xy / total - x * y, xz / total - x * z, yz / total - y * z
            values = total / len(cloud), x, y, z, xx, yy, zz, xy, xz, yz
            for channel in range(10):
                store(result, (job * 10 + channel) * blocks + block, values[channel])
