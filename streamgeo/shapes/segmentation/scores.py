"""How well two labellings of one shape agree."""

from typing import Any

import numpy as np
from scipy import sparse

from streamgeo.core.errors import InputError
from streamgeo.core.tensors import Array, as_tensor


def recognition_rate(labels: Any, truth: Any, *, areas: Any = None) -> float:
    """Measure the fraction of (N,) `labels` that equal `truth`, by number or by (N,) `areas`."""
    labels, truth, areas = _checked(labels, truth, areas)
    return float(np.average(labels == truth, weights=areas))


def rand_index(labels: Any, truth: Any, *, areas: Any = None) -> float:
    """Measure the fraction of pairs that both labellings put together or both apart, 0 to 1.

    The labels' values do not matter. With (N,) `areas`, a pair counts as the product of its two.
    The Rand error of the literature is 100 (1 - this).
    """
    labels, truth, areas = _checked(labels, truth, areas)
    places = [np.unique(values, return_inverse=True)[1] for values in (labels, truth)]
    table = sparse.csr_array((areas, places))
    together = sum(np.square(table.sum(axis=axis)).sum() for axis in (0, 1))
    pairs = areas.sum() ** 2 - np.square(areas).sum()
    return float(1 - (together - 2 * np.square(table.data).sum()) / pairs) if pairs > 0 else 1.0


def _checked(labels: Any, truth: Any, areas: Any) -> tuple[Array, Array, Array]:
    labels, truth = (
        as_tensor("labels", labels).cpu().numpy(),
        as_tensor("truth", truth).cpu().numpy(),
    )
    areas = (
        np.ones(labels.shape) if areas is None else as_tensor("areas", areas).cpu().double().numpy()
    )
    if labels.ndim != 1 or not len(labels) or not labels.shape == truth.shape == areas.shape:
        raise InputError(
            "labels, truth and areas must each have one value for each of the same faces or "
            f"points, not shapes {labels.shape}, {truth.shape} and {areas.shape}."
        )
    if not (0 < areas.sum() < np.inf and areas.min() >= 0):
        raise InputError("areas must be finite and not negative, and some must be above 0.")
    return labels, truth, areas
