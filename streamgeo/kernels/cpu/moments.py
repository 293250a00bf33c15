"""Local moments, a cloud to a thread and 16 points to a vector."""

import numpy as np
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array, empty
from streamgeo.kernels.cpu.lanes import LANES, splat, sqrt
from streamgeo.kernels.cpu.memory import gather3, store
from streamgeo.kernels.jit import parallel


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
