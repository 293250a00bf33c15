"""The normal equations of point-to-plane alignment, 16 pairs at a time."""

import numpy as np
from torch import Tensor

from streamgeo.kernels.alignment import NormalEquations
from streamgeo.kernels.cpu.arrays import Array
from streamgeo.kernels.cpu.lanes import LANES, lane_numbers, where
from streamgeo.kernels.cpu.memory import gather, gather3, load, store
from streamgeo.kernels.cpu.vectors import zero
from streamgeo.kernels.formulas import add_scaled, cross, dot
from streamgeo.kernels.jit import serial

# Pairs that are summed in float32 before their sums go to float64.
_BLOCK = 256 * LANES


def point_to_plane(
    points: Tensor, targets: Tensor, normals: Tensor, weights: Tensor, pose: Array, scale: float
) -> NormalEquations:
    pairs = (part.contiguous().numpy() for part in (points, targets, normals, weights))
    sums = _sum_products(*pairs, pose.astype(np.float32, order="C"), 1 / scale)
    return NormalEquations(sums[:6, :6], sums[:6, 6], float(sums[6, 6]), float(sums[7, 7]))


@serial
def _sum_products(
    points: Array, targets: Array, normals: Array, weights: Array, pose: Array, sharpness: float
) -> Array:
    count, sums = len(points), np.zeros((8, 8))
    rows, lanes = np.empty(LANES, np.int32), np.empty((64, LANES), np.float32)
    for start in range(0, count, _BLOCK):
        for entry in range(64):
            store(lanes, entry, zero())
        for first in range(start, min(start + _BLOCK, count), LANES):
            store(rows, 0, min(lane_numbers() + first, count - 1))
            point, normal = gather3(points, rows, 0), gather3(normals, rows, 0)
            moved = (
                dot(point, (pose[0, 0], pose[0, 1], pose[0, 2])) + pose[0, 3],
                dot(point, (pose[1, 0], pose[1, 1], pose[1, 2])) + pose[1, 3],
                dot(point, (pose[2, 0], pose[2, 1], pose[2, 2])) + pose[2, 3],
            )
            residual = dot(add_scaled(moved, gather3(targets, rows, 0), -1.0), normal)
            spread = 1 + (residual * sharpness) * (residual * sharpness)
            weight = gather(weights, rows, 0) / (spread * spread)
            weight = where(lane_numbers() + first < count, weight, 0.0)
            lever = cross(moved, normal)
            terms = normal[0], normal[1], normal[2], lever[0], lever[1], lever[2], residual
            for i in range(7):
                weighted = terms[i] * weight
                for j in range(i + 1):
                    store(lanes, 8 * i + j, load(lanes, 8 * i + j) + weighted * terms[j])
            store(lanes, 63, load(lanes, 63) + weight)
        for i in range(8):
            for j in range(i + 1):
                for lane in range(LANES):
                    sums[i, j] += lanes[8 * i + j, lane]
                sums[j, i] = sums[i, j]
    return sums
