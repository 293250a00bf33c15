"""What a landmark sees of its shape: along the surface, and through the inside."""

import numpy as np

from streamgeo.kernels.cpu.arrays import Array
from streamgeo.kernels.cpu.geodesics import pair_up, settle, sort_by_persistence, vectorise
from streamgeo.kernels.cpu.lanes import load, store, where
from streamgeo.kernels.jit import parallel

# A birth at 0 has no logarithm, so values count as at least this share of the largest.
LOG_FLOOR = 1e-3


@parallel
def sweep_landmarks(
    start: int,
    stop: int,
    starts: Array,
    ends: Array,
    spans: Array,
    sources: Array,
    kept: Array,
    vectors: Array,
) -> None:
    """Fill zeroed (S, 2, length) `vectors` of each diagram and of its logarithm.

    The distances go to (S, N) `kept`, unless that has no rows.
    """
    count = len(starts) - 1
    distances, order, pairs = np.empty(count), np.empty(count, np.uint32), np.empty((count, 2))
    for at in range(start, stop):
        reached = settle(starts, ends, spans, sources[at], distances, order)
        for node in range(count if len(kept) else 0):
            kept[at, node] = distances[node]
        size = pair_up(starts, ends, distances, order[:reached], pairs)
        floor = LOG_FLOOR * pairs[0, 1]
        for form in range(2):
            sort_by_persistence(pairs, size)
            vectorise(pairs, size, vectors[at, form])
            for row in range(size if form == 0 else 0):
                for end in range(2):
                    pairs[row, end] = np.log(max(pairs[row, end], floor))


@parallel
def cast_rays(
    start: int, stop: int, origins: Array, rays: Array, discs: Array, depths: Array
) -> None:
    """Lower (S, 16) `depths` to where (S, 3, 16) `rays` from (S, 3) `origins` first leave a disc.

    Each of the (N, 7) `discs` is a centre, an outward normal and a squared radius. All are float32.
    """
    for at in range(start, stop):
        x, y, z = load(rays, 3 * at), load(rays, 3 * at + 1), load(rays, 3 * at + 2)
        nearest = load(depths, at)
        for row in range(len(discs)):
            dx, dy = discs[row, 0] - origins[at, 0], discs[row, 1] - origins[at, 1]
            dz = discs[row, 2] - origins[at, 2]
            height = dx * discs[row, 3] + dy * discs[row, 4] + dz * discs[row, 5]
            slope = x * discs[row, 3] + y * discs[row, 4] + z * discs[row, 5]
            depth = height / slope
            ex, ey, ez = x * depth - dx, y * depth - dy, z * depth - dz
            hit = (ex * ex + ey * ey + ez * ez < discs[row, 6]) & (slope > 0.1) & (depth > 0)
            nearest = where(hit, min(nearest, depth), nearest)
        store(depths, at, nearest)
