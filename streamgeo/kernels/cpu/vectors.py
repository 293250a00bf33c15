"""Three-vectors and symmetric 3x3 matrices (xx, xy, xz, yy, yz, zz) as tuples of lanes."""

from typing import Any

import numpy as np

from streamgeo.kernels.cpu.arrays import Array
from streamgeo.kernels.cpu.lanes import LANES, convert, gather3, scatter, splat, sqrt, where
from streamgeo.kernels.jit import inline

TINY = 1e-37


@inline
def load_neighborhoods(table: Array, group: int, indices: Array, rows: Array) -> None:
    """Lay out 16 rows of (M, k) `indices` for gathering, in a (k + 2, 16) table.

    Row k takes the points' own `rows` (if empty, their places), and row k + 1 their places.
    """
    count, k = indices.shape
    for lane in range(LANES):
        place = np.uint32(min(group * LANES + lane, count - 1))
        for rank in range(k):
            table[rank, lane] = indices[place, rank]
        table[k, lane] = rows[place] if len(rows) else place
        table[k + 1, lane] = place


@inline
def offsets_from(centre: Any, points: Array, table: Array, row: int) -> Any:
    """Gathered points less `centre`. Subtracting first keeps float64's precision in float32."""
    x, y, z = gather3(points, table, row)
    return single((x - centre[0], y - centre[1], z - centre[2]))


@inline
def single(a: Any) -> Any:
    return convert(a[0], np.float32), convert(a[1], np.float32), convert(a[2], np.float32)


@inline
def scatter3(values: Array, table: Array, row: int, a: Any) -> None:
    scatter(values, table, row, 0, a[0])
    scatter(values, table, row, 1, a[1])
    scatter(values, table, row, 2, a[2])


@inline
def zero() -> Any:
    return splat(np.float32(0))


@inline
def dot(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def scaled(a: Any, factor: Any) -> Any:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inline
def add_scaled(a: Any, b: Any, factor: Any) -> Any:
    return a[0] + b[0] * factor, a[1] + b[1] * factor, a[2] + b[2] * factor


@inline
def add_outer(m: Any, a: Any, b: Any) -> Any:
    """m + a b', for parallel a and b."""
    return (*add_scaled(m[:3], b, a[0]), m[3] + a[1] * b[1], m[4] + a[1] * b[2], m[5] + a[2] * b[2])


@inline
def quadratic(m: Any, a: Any) -> Any:
    """a' m a."""
    x, y, z = a
    mixed = x * (y * m[1] + z * m[2]) + y * z * m[4]
    return x * x * m[0] + y * y * m[3] + z * z * m[5] + mixed * 2


@inline
def unit_trace(m: Any) -> Any:
    factor = 1 / max(m[0] + m[3] + m[5], TINY)
    return scaled(m[:3], factor) + scaled(m[3:], factor)


@inline
def least_axis(covariance: Any) -> Any:
    """The unit eigenvector of the smallest eigenvalue, without branches or trigonometry.

    It is the adjugate's dominant eigenvector, which repeated squaring brings out.
    """
    xx, xy, xz, yy, yz, zz = unit_trace(covariance)
    # The shift keeps the adjugate of collinear points above float32's rounding.
    xx, yy, zz = xx + 1e-4, yy + 1e-4, zz + 1e-4
    xx, xy, xz, yy, yz, zz = (
        yy * zz - yz * yz,
        xz * yz - xy * zz,
        xy * yz - xz * yy,
        xx * zz - xz * xz,
        xy * xz - xx * yz,
        xx * yy - xy * xy,
    )
    for _ in range(8):
        xx, xy, xz, yy, yz, zz = unit_trace((xx, xy, xz, yy, yz, zz))
        a, b, c = (xx, xy, xz), (xy, yy, yz), (xz, yz, zz)
        xx, xy, xz, yy, yz, zz = dot(a, a), dot(a, b), dot(a, c), dot(b, b), dot(b, c), dot(c, c)
    first, second = xx > max(yy, zz), yy > zz
    axis = (
        where(first, xx, where(second, xy, xz)),
        where(first, xy, where(second, yy, yz)),
        where(first, xz, where(second, yz, zz)),
    )
    return scaled(axis, 1 / sqrt(dot(axis, axis)))
