"""The rotation nearest to each of many matrices, far faster than by their singular values."""

import numpy as np

from streamgeo.kernels.cpu.arrays import Array
from streamgeo.kernels.jit import inline, parallel


@parallel
def to_rotations(start: int, stop: int, matrices: Array) -> None:
    """Replace (N, 3, 3) `matrices` by the nearest rotations; by the least one, if several are.

    Adding the cofactors takes singular values (a, b, c) to (a + bc, b + ac, c + ab), which draws
    them together quadratically, and needs no inverse of a flat ring's matrix.
    """
    cofactors = np.empty((3, 3))
    for row in range(start, stop):
        m = matrices[row]
        nudge = 1e-9 * np.sqrt(_squares(m)) + 1e-100
        for i in range(3):
            m[i, i] += nudge
        for _ in range(60):
            scale, volume = np.sqrt(3 / _squares(m)), 0.0
            for i in range(3):
                a, b = (i + 1) % 3, (i + 2) % 3
                for j in range(3):
                    c, d = (j + 1) % 3, (j + 2) % 3
                    cofactors[i, j] = m[a, c] * m[b, d] - m[a, d] * m[b, c]
                volume += m[0, i] * cofactors[0, i] * scale**3
            for i in range(3):
                for j in range(3):
                    m[i, j] = (m[i, j] + scale * cofactors[i, j]) * (scale / 2)
            if volume > 1 - 1e-9:
                break


@inline
def _squares(m: Array) -> float:
    total = 0.0
    for i in range(3):
        for j in range(3):
            total += m[i, j] * m[i, j]
    return total
