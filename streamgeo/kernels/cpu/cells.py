"""Each point's Voronoi cell among its neighbours, in its tangent plane."""

import numpy as np

from streamgeo.kernels.cpu.arrays import Array
from streamgeo.kernels.jit import parallel

_SIDES = 8
_RIM = 0.4


@parallel
def tangent_cells(
    start: int,
    stop: int,
    points: Array,
    normals: Array,
    indices: Array,
    areas: Array,
    weights: Array,
) -> None:
    """Fill (N,) `areas`, and zeroed (N, k) `weights` with each wall's length over its edge's."""
    k = indices.shape[1]
    # A polygon's corners, and the neighbour behind the wall that leaves each; -1 for none.
    cell, cut = np.empty((k + 2 * _SIDES, 3)), np.empty((k + 2 * _SIDES, 3))
    flat = np.empty((k + _SIDES, 2))
    for row in range(start, stop):
        x, y, z = normals[row, 0], normals[row, 1], normals[row, 2]
        sign = 1.0 if z >= 0 else -1.0
        a = -1 / (sign + z)
        u, v = (
            (1 + sign * x * x * a, sign * x * y * a, -sign * x),
            (x * y * a, sign + y * y * a, -y),
        )
        reach = 0.0
        for rank in range(k):
            flat[rank, 0] = flat[rank, 1] = 0.0
            for axis in range(3):
                offset = points[indices[row, rank], axis] - points[row, axis]
                flat[rank, 0] += offset * u[axis]
                flat[rank, 1] += offset * v[axis]
            reach = max(reach, np.hypot(flat[rank, 0], flat[rank, 1]))
        size = _SIDES
        for at in range(size):
            angle = 2 * np.pi * at / size
            cell[at, 0], cell[at, 1], cell[at, 2] = reach * np.cos(angle), reach * np.sin(angle), -1
            flat[k + at, 0], flat[k + at, 1] = _RIM * cell[at, 0], _RIM * cell[at, 1]
        for rank in range(k + _SIDES):
            # A cell that the neighbours leave open is on the boundary; virtual ones close it.
            if rank == k and cell[:size, 2].min() >= 0:
                break
            x, y, kept = flat[rank, 0], flat[rank, 1], 0
            for at in range(size):
                to = at + 1 if at + 1 < size else 0
                here = cell[at, 0] * x + cell[at, 1] * y - (x * x + y * y) / 2
                there = cell[to, 0] * x + cell[to, 1] * y - (x * x + y * y) / 2
                if here <= 0 and kept < len(cut):
                    cut[kept, 0], cut[kept, 1], cut[kept, 2] = cell[at, 0], cell[at, 1], cell[at, 2]
                    kept += 1
                if (here <= 0) != (there <= 0) and kept < len(cut):
                    t = here / (here - there)
                    for axis in range(2):
                        cut[kept, axis] = cell[at, axis] + t * (cell[to, axis] - cell[at, axis])
                    cut[kept, 2] = rank if here <= 0 else cell[at, 2]
                    kept += 1
            cell, cut, size = cut, cell, kept
        areas[row] = 0.0
        for at in range(size):
            to, rank = at + 1 if at + 1 < size else 0, int(cell[at, 2])
            areas[row] += (cell[at, 0] * cell[to, 1] - cell[at, 1] * cell[to, 0]) / 2
            if 0 <= rank < k:
                wall = np.hypot(cell[to, 0] - cell[at, 0], cell[to, 1] - cell[at, 1])
                weights[row, rank] += wall / max(
                    np.hypot(flat[rank, 0], flat[rank, 1]), reach / 1e4
                )
