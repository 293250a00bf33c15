"""Arithmetic that is written once, and runs as torch, numba and Triton code.

A formula is a plain function of numbers and tuples of numbers, one set for each point. It may use
operators (but not `**`), constants, `for` over a `range`, and the functions of this module.
Three-vectors are tuples (x, y, z), and symmetric matrices (xx, xy, xz, yy, yz, zz).
"""

from typing import Any

import torch

TINY = 1e-37


def where(condition: Any, yes: Any, no: Any) -> Any:
    return torch.where(condition, yes, no)


def at_least(value: Any, least: Any) -> Any:
    return torch.clamp_min(value, least)


def at_most(value: Any, most: Any) -> Any:
    return torch.clamp_max(value, most)


def sqrt(value: Any) -> Any:
    return torch.sqrt(value)


def magnitude(value: Any) -> Any:
    return torch.abs(value)


# Each backend has its own form of the five functions above, and compiles those below.


def safe_divide(value: Any, divisor: Any) -> Any:
    """Divide by a divisor that is not negative, giving 0 where it is nearly 0."""
    return where(divisor > 1e-19, value / at_least(divisor, 1e-19), 0.0)


def dot(a: Any, b: Any) -> Any:
    """Compute the dot product of two three-vectors."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def cross(a: Any, b: Any) -> Any:
    """Compute the cross product of two three-vectors."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def scaled(a: Any, factor: Any) -> Any:
    """Multiply a three-vector by a number."""
    return a[0] * factor, a[1] * factor, a[2] * factor


def add_scaled(a: Any, b: Any, factor: Any) -> Any:
    """Compute a + factor b."""
    return a[0] + b[0] * factor, a[1] + b[1] * factor, a[2] + b[2] * factor


def unit(a: Any) -> Any:
    """Normalise `a`; zero stays zero."""
    return scaled(a, safe_divide(1.0, sqrt(dot(a, a))))


def choose(condition: Any, a: Any, b: Any) -> Any:
    """Select the three-vector `a` where `condition` holds, and `b` elsewhere."""
    return where(condition, a[0], b[0]), where(condition, a[1], b[1]), where(condition, a[2], b[2])


def align_sign(a: Any, b: Any) -> Any:
    """Flip `a` if it points away from `b`."""
    return scaled(a, where(dot(a, b) < 0, -1.0, 1.0))


def add_outer(m: Any, a: Any, factor: Any) -> Any:
    """Compute m + factor a a'."""
    x, y, z = scaled(a, factor)
    return (
        m[0] + x * a[0],
        m[1] + x * a[1],
        m[2] + x * a[2],
        m[3] + y * a[1],
        m[4] + y * a[2],
        m[5] + z * a[2],
    )


def quadratic(m: Any, a: Any) -> Any:
    """Compute a' m a."""
    x, y, z = a
    first, second = x * m[0] + y * (m[1] * 2) + z * (m[2] * 2), y * m[3] + z * (m[4] * 2)
    return x * first + y * second + z * (z * m[5])


def unit_trace(m: Any) -> Any:
    """Scale a symmetric matrix to a trace of 1."""
    scale = 1 / at_least(m[0] + m[3] + m[5], TINY)
    return m[0] * scale, m[1] * scale, m[2] * scale, m[3] * scale, m[4] * scale, m[5] * scale


def least_axis(covariance: Any) -> Any:
    """Find the unit eigenvector of the smallest eigenvalue, without branches or trigonometry.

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
    later = choose(yy > zz, (xy, yy, yz), (xz, yz, zz))
    return unit(choose(xx > at_least(yy, zz), (xx, xy, xz), later))


def eigenvalues(covariance: Any, least: Any) -> Any:
    """Compute all three, ascending, from the `least` axis, the trace and the sum of squares."""
    m = unit_trace(covariance)
    first = at_least(quadratic(m, least), 0.0)
    diagonal, mixed = (m[0], m[3], m[5]), (m[1], m[2], m[4])
    squares = dot(diagonal, diagonal) + dot(mixed, mixed) * 2 - first * first
    half = (1 - first) * 0.5
    split = sqrt(at_least(squares * 0.5 - half * half, 0.0))
    fractions = first, at_least(half - split, first), at_least(half + split, first)
    return scaled(fractions, at_least(covariance[0] + covariance[3] + covariance[5], 0.0))


def approx_exp_neg(cost: Any) -> Any:
    """Approximate exp(-cost) as (1 - cost / 16)^16, cut off above the slow subnormals."""
    weight = where(cost < 15, 1 - cost * (1 / 16), 0.0)
    for _ in range(4):
        weight = weight * weight
    return weight


def height_and_cost(offset: Any, mine: Any, theirs: Any, metrics: Any, reciprocals: Any) -> Any:
    """Compute one edge of `mean_heights`; `reciprocals` are 1 / bandwidth and 1 / tolerance."""
    height = dot(offset, add_scaled(mine, theirs, 1.0)) * 0.5
    excess = height * reciprocals[1]
    cost = quadratic(metrics[0], scaled(offset, reciprocals[0])) + excess * excess
    return height, cost + quadratic(metrics[1], add_scaled(theirs, mine, -1.0))


def push_from(offset: Any, mine: Any, theirs: Any) -> Any:
    """Compute one edge of `repulsion`, as a multiple of its offset, from both ends' radii."""
    length, reach = sqrt(dot(offset, offset)), (mine + theirs) * 0.5
    overlap = at_least(reach - length, 0.0)
    return 0 - safe_divide(overlap, reach) * safe_divide(overlap, length)
