"""The persistence of a height map's peaks. Union-find is serial, so it always runs on the CPU."""

import numpy as np

from streamgeo.kernels.cpu.arrays import Array
from streamgeo.kernels.cpu.groups import find_root
from streamgeo.kernels.jit import serial


def sweep_peaks(heights: Array) -> tuple[Array, Array]:
    """Lower a level through the (X, Y) `heights` that are above zero, with 8 neighbours a cell.

    Returns:
        The flat indices of those C cells, from the highest; and for each the level at which its
        island joins a higher one, 0 if it never does. For a cell that is no peak, that is its own.
    """
    flat = heights.ravel()
    cells = np.flatnonzero(flat > 0)
    cells = cells[np.argsort(-flat[cells], kind="stable")]
    ranks = np.full((heights.shape[0] + 2, heights.shape[1] + 2), len(cells))
    rows, columns = (1 + part for part in np.divmod(cells, heights.shape[1]))
    ranks[rows, columns] = parents = np.arange(len(cells))
    saddles = np.zeros(len(cells))
    _sweep(ranks, rows, columns, flat[cells], parents, saddles)
    return cells, saddles


@serial
def _sweep(
    ranks: Array,
    rows: Array,
    columns: Array,
    levels: Array,
    parents: Array,
    saddles: Array,
) -> None:
    for cell in range(len(levels)):
        for i in range(rows[cell] - 1, rows[cell] + 2):
            for j in range(columns[cell] - 1, columns[cell] + 2):
                if ranks[i, j] < cell:
                    one, other = find_root(parents, cell), find_root(parents, ranks[i, j])
                    if one != other:
                        parents[max(one, other)] = min(one, other)
                        saddles[max(one, other)] = levels[cell]
