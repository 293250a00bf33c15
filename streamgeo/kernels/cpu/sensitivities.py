"""How the Dirichlet energies and the norms of functions on a surface change as its points move."""

import numpy as np

from streamgeo.kernels.cpu.arrays import Array
from streamgeo.kernels.jit import serial


@serial
def add_sensitivities(
    rows: Array,
    slopes: Array,
    areas: Array,
    lumped: int,
    functions: Array,
    of_energies: Array,
    of_norms: Array,
    energies: Array,
) -> None:
    """Add the (k,) `energies` of (N, k) `functions`, and (N, 3, k) derivatives of both measures.

    Args:
        rows: (E, C) the points of each element. Its mass is shared among the first `lumped`.
        slopes: (E, C, 3) their weights in the element's gradient.
    """
    k = functions.shape[1]
    g, squares, steepness, along = np.empty((3, k)), np.empty(k), np.empty(k), np.empty(k)
    for element in range(len(rows)):
        area, g[:], squares[:] = areas[element], 0.0, 0.0
        for corner, row in enumerate(rows[element]):
            fraction = area / lumped * (corner < lumped)
            for axis in range(3):
                slope = slopes[element, corner, axis]
                for i in range(k):
                    g[axis, i] += slope * functions[row, i]
            for i in range(k):
                squares[i] += fraction * functions[row, i] ** 2
        for i in range(k):
            steepness[i] = area * (g[0, i] ** 2 + g[1, i] ** 2 + g[2, i] ** 2)
            energies[i] += steepness[i]
        for corner, row in enumerate(rows[element]):
            x, y, z = slopes[element, corner]
            for i in range(k):
                along[i] = 2 * area * (x * g[0, i] + y * g[1, i] + z * g[2, i])
            for axis, slope in enumerate((x, y, z)):
                for i in range(k):
                    of_energies[row, axis, i] += steepness[i] * slope - along[i] * g[axis, i]
                    of_norms[row, axis, i] += squares[i] * slope
