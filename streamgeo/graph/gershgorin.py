"""Signed metric learning by Gershgorin disc alignment (Yang, Cheung and Hu).

Let P be the Laplacian of a balanced signed graph of features, with lowest eigenvector v. Scaled by
1 / v, its Gershgorin discs all start at the lowest eigenvalue, so P >= 0 becomes one linear
inequality a row. With the trace fixed, these make a simplex. Its corners are u u', for each axis u
and for the unit u across v in the plane of each two features, so that Frank-Wolfe's linear
program is a choice of corner.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from streamgeo.core.tensors import Array

_COLD_ALIGNMENTS, _WARM_ALIGNMENTS = 12, 4
_STEPS_PER_FEATURE = 3
# Frank-Wolfe stops when it could gain no more than this fraction of the cost.
_TOLERANCE = 1e-4


def fit_signed_metric(
    differences: Tensor,
    variation: Tensor,
    start: Tensor | None,
    blocks: Sequence[slice],
    floor: float,
) -> Tensor:
    """Minimise sum(variation * exp(-g' M g)) over balanced M >= floor * I with trace F.

    Args:
        differences: (E, F) feature differences g along the edges.
        variation: (E,) squared differences of the signal along them.
        blocks: The runs of features that M may couple.
    """
    steps, heights = (values.double().cpu().numpy() for values in (differences, variation))
    size = steps.shape[1]
    # M = floor * I + (1 - floor) * F * P, for P of trace 1.
    heights = heights * np.exp(-floor * (steps * steps).sum(axis=1))
    steps = np.asfortranarray(steps * ((1 - floor) * size) ** 0.5)

    def terms(free: Array) -> Array:
        return heights * np.exp(-(steps @ free * steps).sum(axis=1))

    best = np.eye(size) / size
    trial = best if start is None else start.double().cpu().numpy() - floor * np.eye(size)
    stride = 1.0
    for _ in range(_COLD_ALIGNMENTS if start is None else _WARM_ALIGNMENTS):
        descent = (steps.T * terms(best)) @ steps
        if not descent.trace() > 0:
            break
        # Discs aligned at the metric itself would hold v, and so the colours, where they are.
        corners = _Corners(trial + stride * descent / descent.trace(), blocks)
        found = corners.matrix(_frank_wolfe(corners, corners.weights(trial), steps, terms))
        gain = 1 - terms(found).sum() / terms(best).sum()
        best, stride = found if gain > 0 else best, stride if gain > _TOLERANCE else stride / 2
        trial = best
    return torch.from_numpy(floor * np.eye(size) + (1 - floor) * size * best).to(differences)


class _Corners:
    """The corners u u' of the simplex that aligning the discs of a matrix gives.

    Attributes:
        features, values: (K, 2) the places and values of each u's two entries. Axes come first.
    """

    def __init__(self, matrix: Array, blocks: Sequence[slice]) -> None:
        self.size = len(matrix)
        lowest, axes, pairs = np.empty(self.size), np.arange(self.size), []
        for block in blocks:
            if len(axes[block]):
                lowest[block] = np.linalg.eigh(matrix[block, block])[1][:, 0]
                pairs.append(axes[block][np.transpose(np.triu_indices(len(axes[block]), 1))])
        # A feature's colour is the sign of its entry, so none may be 0.
        lowest = np.copysign(np.abs(lowest) + 1e-6, lowest)
        across = lowest[np.concatenate(pairs)][:, ::-1] * (1, -1)
        across /= np.linalg.norm(across, axis=1, keepdims=True)
        self.features = np.concatenate([np.column_stack([axes, axes]), *pairs])
        self.values = np.concatenate([np.tile((1.0, 0.0), (self.size, 1)), across])

    def matrix(self, weights: Array) -> Array:
        """Mix the corners with (K,) `weights` into an (F, F) matrix."""
        matrix = np.zeros((self.size, self.size))
        outer = weights[:, None, None] * self.values[:, :, None] * self.values[:, None]
        np.add.at(matrix, (self.features[:, :, None], self.features[:, None]), outer)
        return matrix

    def weights(self, matrix: Array) -> Array:
        """Find (K,) weights that sum to 1 and, if `matrix` is in the simplex, make it."""
        (i, j), (a, b) = self.features[self.size :].T, self.values[self.size :].T
        most = np.minimum(matrix[i, i] / a**2, matrix[j, j] / b**2)
        weights = np.append(np.zeros(self.size), np.minimum(matrix[i, j] / (a * b), most).clip(0))
        weights[: self.size] = (matrix - self.matrix(weights)).diagonal().clip(1e-12)
        return weights / weights.sum()

    def scores(self, matrix: Array) -> Array:
        """Compute (K,) u' matrix u."""
        (i, j), (a, b) = self.features.T, self.values.T
        return a * a * matrix[i, i] + 2 * a * b * matrix[i, j] + b * b * matrix[j, j]


def _frank_wolfe(corners: _Corners, weights: Array, steps: Array, terms: Any) -> Array:
    """Move weight from the worst corner in use to the best, by a Newton step each time."""
    costs = terms(corners.matrix(weights))
    for _ in range(_STEPS_PER_FEATURE * min(corners.size, 16)):
        scores = corners.scores((steps.T * costs) @ steps)
        if not scores.max() - scores @ weights > _TOLERANCE * costs.sum():
            break
        ends = scores.argmax(), np.where(weights > 1e-9, scores, np.inf).argmin()
        gained, lost = ((steps[:, corners.features[c]] @ corners.values[c]) ** 2 for c in ends)
        change = gained - lost
        moved = min(costs @ change / (costs @ change**2), weights[ends[1]])
        weights[list(ends)] += moved, -moved
        # An edge across a sharp border may underflow, and must not come back as 0 x infinity.
        costs = costs * np.exp(np.minimum(-moved * change, 50))
    return weights
