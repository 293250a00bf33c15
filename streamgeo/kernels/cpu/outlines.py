"""Samples, headings and extents of many groups of points, a group to a thread."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array, empty
from streamgeo.kernels.cpu.lanes import LANES, splat
from streamgeo.kernels.cpu.memory import load, store
from streamgeo.kernels.cpu.sampling import by_group
from streamgeo.kernels.jit import parallel, serial
from streamgeo.kernels.outlines import EDGE, HEADINGS, LONGEST, LOWER_PART, UPPER_WEIGHT
from streamgeo.kernels.sampling import SCATTER

_F: Any = np.float32


def group_members(groups: Tensor, count: int) -> tuple[Tensor, Tensor]:
    order, edges = by_group(groups.contiguous().numpy(), count)
    return torch.from_numpy(order), torch.from_numpy(edges[:-1])


def group_samples(order: Tensor, edges: Tensor, n: int) -> Tensor:
    indices = np.zeros((len(edges) - 1, n), np.int64)
    _sample(order.numpy(), edges.numpy(), indices)
    return torch.from_numpy(indices)


def group_minima(values: Tensor, order: Tensor, edges: Tensor) -> Tensor:
    minima = np.zeros(len(edges) - 1, _F)
    _minima(values.contiguous().numpy(), order.numpy(), edges.numpy(), minima)
    return torch.from_numpy(minima)


def group_extents(points: Tensor, order: Tensor, edges: Tensor, headings: Tensor) -> Tensor:
    extents = np.zeros((len(headings), 2, 3), _F)
    _extents(len(headings), 2, points.contiguous(), order, edges, headings.contiguous(), extents)
    return torch.from_numpy(extents)


def hugging_headings(points: Tensor, indices: Tensor) -> Tensor:
    headings = empty(len(indices))
    _hug(len(indices), 8, points.contiguous(), indices.contiguous(), headings)
    return headings


@serial
def _sample(order: Array, edges: Array, indices: Array) -> None:
    n = indices.shape[1]
    for group in range(len(indices)):
        size = edges[group + 1] - edges[group]
        for j in range(n if size else 0):
            drawn = (j * size + ((j * SCATTER & 0xFFFF) * size >> 16)) // n
            indices[group, j] = order[edges[group] + drawn]


@serial
def _minima(values: Array, order: Array, edges: Array, minima: Array) -> None:
    for group in range(len(minima)):
        least = _F(np.inf if edges[group + 1] > edges[group] else 0)
        for at in range(edges[group], edges[group + 1]):
            least = min(least, values[np.uint64(order[np.uint64(at)])])
        minima[group] = least


@parallel
def _extents(
    start: int, stop: int, points: Array, order: Array, edges: Array, angles: Array, extents: Array
) -> None:
    for group in range(start, stop):
        cos, sin = np.cos(angles[group]), np.sin(angles[group])
        back = right = low = _F(np.inf if edges[group + 1] > edges[group] else 0)
        front = left = high = -low
        for at in range(edges[group], edges[group + 1]):
            row = np.uint64(order[np.uint64(at)])
            x, y, z = points[row, 0], points[row, 1], points[row, 2]
            u, v = cos * x + sin * y, cos * y - sin * x
            back, right, low = min(back, u), min(right, v), min(low, z)
            front, left, high = max(front, u), max(left, v), max(high, z)
        first, last = extents[group, 0], extents[group, 1]
        first[0], first[1], first[2], last[0], last[1], last[2] = (
            back,
            right,
            low,
            front,
            left,
            high,
        )


@parallel
def _hug(start: int, stop: int, points: Array, indices: Array, headings: Array) -> None:
    samples, bounds = np.empty((indices.shape[1], 3), _F), np.empty((2, 3), _F)
    cosines, sines, scores = np.empty(HEADINGS, _F), np.empty(HEADINGS, _F), np.empty(HEADINGS, _F)
    for group in range(start, stop):
        for axis in range(3):
            low = high = _F(0)
            for n in range(len(samples)):
                samples[n, axis] = points[indices[group, n], axis] - points[indices[group, 0], axis]
                low, high = min(low, samples[n, axis]), max(high, samples[n, axis])
            bounds[0, axis], bounds[1, axis] = low, high - low
        width = _F(EDGE * min(max(bounds[1, 0], bounds[1, 1], 1e-6), LONGEST))
        level, heading, span = _F(bounds[0, 2] + LOWER_PART * bounds[1, 2]), 0.0, np.pi / 2
        for _ in range(2):
            for a in range(HEADINGS):
                angle = _F(heading + (a / HEADINGS - 0.5) * span)
                cosines[a], sines[a] = np.cos(angle), np.sin(angle)
            for block in range(HEADINGS // LANES):
                cos, sin = load(cosines, block), load(sines, block)
                back = front = right = left = closeness = splat(_F(0))
                for n in range(len(samples)):
                    x, y = samples[n, 0], samples[n, 1]
                    u, v = cos * x + sin * y, cos * y - sin * x
                    back, front = min(back, u), max(front, u)
                    right, left = min(right, v), max(left, v)
                for n in range(len(samples)):
                    x, y = samples[n, 0], samples[n, 1]
                    u, v = cos * x + sin * y, cos * y - sin * x
                    gap = min(min(u - back, front - u), min(v - right, left - v))
                    closeness += (UPPER_WEIGHT if samples[n, 2] > level else 1) / (gap + width)
                store(scores, block, closeness / ((front - back + width) * (left - right + width)))
            best = 0
            for a in range(HEADINGS):
                best = a if scores[a] > scores[best] else best
            heading, span = heading + (best / HEADINGS - 0.5) * span, 3 * span / HEADINGS
        headings[group] = heading
