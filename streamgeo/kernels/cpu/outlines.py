"""Samples, headings and extents of many groups of points."""

import numpy as np
import torch
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array
from streamgeo.kernels.jit import serial
from streamgeo.kernels.sampling import SCATTER

_F = np.float32


def group_samples(groups: Tensor, count: int, n: int) -> tuple[Tensor, Tensor]:
    indices, sizes = np.zeros((count, n), np.int64), np.zeros(count, np.int64)
    order = np.empty(len(groups), np.int64)
    _sample(groups.contiguous().numpy(), order, np.zeros_like(sizes), indices, sizes)
    return torch.from_numpy(indices), torch.from_numpy(sizes)


def group_extents(points: Tensor, groups: Tensor, headings: Tensor) -> Tensor:
    extents, angles = np.full((len(headings), 2, 3), [[np.inf], [-np.inf]], _F), headings.numpy()
    given = points.contiguous().numpy(), groups.contiguous().numpy()
    _extents(*given, np.cos(angles), np.sin(angles), extents)
    return torch.from_numpy(np.where(np.isfinite(extents), extents, _F(0)))


def edge_closeness(samples: Tensor, headings: Tensor, widths: Tensor) -> tuple[Tensor, Tensor]:
    angles = headings.contiguous().numpy()
    scores, edges = np.zeros((2, *angles.shape), _F), np.empty((4, angles.shape[1]), _F)
    given = samples.contiguous().numpy(), np.cos(angles), np.sin(angles)
    _closeness(*given, widths.contiguous().numpy(), edges, scores)
    return torch.from_numpy(scores[0]), torch.from_numpy(scores[1])


@serial
def _sample(groups: Array, order: Array, ends: Array, indices: Array, sizes: Array) -> None:
    for group in groups:
        if group >= 0:
            sizes[group] += 1
    for group in range(1, len(sizes)):
        ends[group] = ends[group - 1] + sizes[group - 1]
    for row in range(len(groups)):
        if groups[row] >= 0:
            order[ends[groups[row]]] = row
            ends[groups[row]] += 1
    n = indices.shape[1]
    for group in range(len(sizes)):
        size = sizes[group]
        for j in range(n if size else 0):
            drawn = (j * size + ((j * SCATTER & 0xFFFF) * size >> 16)) // n
            indices[group, j] = order[ends[group] - size + drawn]


@serial
def _extents(points: Array, groups: Array, cos: Array, sin: Array, extents: Array) -> None:
    for row in range(len(points)):
        if groups[row] >= 0:
            at, x, y = np.uint32(groups[row]), points[row, 0], points[row, 1]
            local = cos[at] * x + sin[at] * y, cos[at] * y - sin[at] * x, points[row, 2]
            for axis in range(3):
                extents[at, 0, axis] = min(extents[at, 0, axis], local[axis])
                extents[at, 1, axis] = max(extents[at, 1, axis], local[axis])


@serial
def _closeness(
    samples: Array, cosines: Array, sines: Array, widths: Array, edges: Array, scores: Array
) -> None:
    back, front, right, left = edges[0], edges[1], edges[2], edges[3]
    for group in range(len(samples)):
        cos, sin, score, width = cosines[group], sines[group], scores[0, group], widths[group]
        for a in range(len(cos)):
            back[a], front[a], right[a], left[a] = 1e30, -1e30, 1e30, -1e30
        for n in range(samples.shape[1]):
            x, y, weight = samples[group, n, 0], samples[group, n, 1], samples[group, n, 2]
            for a in range(len(cos) if weight > 0 else 0):
                u, v = cos[a] * x + sin[a] * y, cos[a] * y - sin[a] * x
                back[a], front[a] = min(back[a], u), max(front[a], u)
                right[a], left[a] = min(right[a], v), max(left[a], v)
        for n in range(samples.shape[1]):
            x, y, weight = samples[group, n, 0], samples[group, n, 1], samples[group, n, 2]
            for a in range(len(cos) if weight > 0 else 0):
                u, v = cos[a] * x + sin[a] * y, cos[a] * y - sin[a] * x
                gap = min(min(u - back[a], front[a] - u), min(v - right[a], left[a] - v))
                score[a] += weight * width / (width + gap)
        for a in range(len(cos)):
            scores[1, group, a] = (front[a] - back[a] + width) * (left[a] - right[a] + width)
