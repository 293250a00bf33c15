"""Casting rays from landmarks through the inside of a shape."""

from streamgeo.kernels.cpu.arrays import Array
from streamgeo.kernels.cpu.lanes import where
from streamgeo.kernels.cpu.memory import load, store
from streamgeo.kernels.jit import parallel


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
