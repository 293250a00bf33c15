"""Pairing the objects of one frame with those seen before."""

from collections.abc import Callable

import numpy as np
import torch

from streamgeo import kernels
from streamgeo.core.tensors import Array

_CANDIDATES = 4


def associate(now: Array, before: Array, cost: Callable[[Array, Array], Array]) -> Array:
    """Give each of (M, 3) places `now` its row among (T, 3) `before`, or -1.

    Only near neighbours are tried, and the cheapest pairs are made first.

    Args:
        cost: From (P,) rows of each to the (P,) costs of those pairs; infinite if impossible.
    """
    found = np.full(len(now), -1)
    if len(now) == 0 or len(before) == 0:
        return found
    nearest = kernels.nearest_neighbors(
        torch.from_numpy(before), _CANDIDATES, torch.from_numpy(now)
    )[0]
    rows, others = np.arange(len(now)).repeat(nearest.shape[1]), nearest.numpy().ravel()
    costs = cost(rows, others)
    order = costs.argsort(kind="stable")[: np.isfinite(costs).sum()]
    taken = set()
    for row, other in zip(rows[order].tolist(), others[order].tolist(), strict=True):
        if found[row] < 0 and other not in taken:
            found[row] = other
            taken.add(other)
    return found
