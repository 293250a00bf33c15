"""Comparing diagrams, and signatures in the maximum norm, in which they are stable."""

from bisect import bisect_left
from typing import Any

import numpy as np
import torch
from scipy import linalg, sparse
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from torch import Tensor

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.tensors import as_tensor, take_indices
from streamgeo.kernels.sampling import stratified_indices

MAX_DIAGRAM = 5000
_MDS_ANCHORS = 512


def bottleneck(first: Any, second: Any) -> float:
    """Compute the exact bottleneck distance of two (M, 2) diagrams of finite births and deaths.

    It is the least e for which the points can be paired up, or sent to the diagonal, with none
    moving more than e in the maximum norm.
    """
    diagrams = _table("first", first, 2), _table("second", second, 2)
    if max(map(len, diagrams)) > MAX_DIAGRAM:
        raise InputError(f"A diagram may have {MAX_DIAGRAM:,} points. Drop its shortest bars.")
    halves = [(diagram[:, 1] - diagram[:, 0]) / 2 for diagram in diagrams]
    if any((half < 0).any() for half in halves):
        raise InputError("A diagram has a death before its birth. Give rows of (birth, death).")
    apart = cdist(*diagrams, "chebyshev")

    # If a matching covers the long bars of each side in turn, one covers both (Mendelsohn-Dulmage).
    def least(costs: Any, half: Any) -> float:
        def covers(bound: float) -> bool:
            allowed = sparse.csr_array(costs[half > bound] <= bound)
            return bool((maximum_bipartite_matching(allowed, "column") >= 0).all())

        # No point can do better than its nearest partner or the diagonal, and mostly that suffices.
        floor = np.minimum(costs.min(axis=1, initial=np.inf), half).max(initial=0)
        if covers(floor):
            return floor
        bounds = np.unique(np.r_[half[half > floor], costs[(floor < costs) & (half > costs.T).T]])
        return bounds[bisect_left(bounds, True, key=covers)]

    return float(max(least(apart, halves[0]), least(apart.T, halves[1])))


def mds(signatures: Any, *, dimensions: int = 3) -> Tensor:
    """Embed (N, C) `signatures` as (N, dimensions) float32 points, about as far apart.

    This is classical multidimensional scaling of up to 512 of them, among which the rest are
    placed. Stack the signatures of several shapes to draw them in one picture.
    """
    dimensions = options.integer("dimensions", dimensions, most=_MDS_ANCHORS)
    table = _table("signatures", signatures)
    places = torch.zeros(len(table), dimensions)
    if len(table):
        anchors = stratified_indices(len(table), _MDS_ANCHORS, places.device).numpy()
        squared = cdist(table[anchors], table[anchors], "chebyshev") ** 2
        means = squared.mean(axis=0)
        values, axes = linalg.eigh((means + means[:, None] - means.mean() - squared) / 2)
        kept = np.flatnonzero(values > 1e-9 * values[-1])[::-1][:dimensions]
        for indices in np.array_split(np.arange(len(table)), 1 + len(table) // 8192):
            gaps = means - cdist(table[indices], table[anchors], "chebyshev") ** 2
            found = gaps @ axes[:, kept] / (2 * np.sqrt(values[kept]))
            places[indices, : len(kept)] = torch.from_numpy(found).float()
    return places.to(as_tensor("signatures", signatures).device)


def transfer_labels(known: Any, labels: Any, signatures: Any, *, k: int = 1) -> Tensor:
    """Label each of (N, C) `signatures` by a majority vote of its `k` nearest `known` ones.

    Args:
        known: (M, C) signatures of the labelled points.
        labels: (M,) one for each of them.
    """
    table, labels = _table("known", known), as_tensor("labels", labels)
    if len(table) == 0 or labels.shape != (len(table),):
        raise InputError(
            f"labels must have one value for each of the {len(table)} known signatures, and there "
            f"must be some; its shape is {tuple(labels.shape)}."
        )
    ranks = range(1, options.integer("k", k, most=len(table)) + 1)
    queries = _table("signatures", signatures, table.shape[1])
    indices = torch.from_numpy(KDTree(table).query(queries, list(ranks), p=np.inf)[1])
    names, numbers = map(torch.from_numpy, np.unique(labels.cpu().numpy(), return_inverse=True))
    voted = take_indices(names, numbers[indices].mode(dim=1).values)
    return voted.to(as_tensor("signatures", signatures).device)


def _table(name: str, value: Any, columns: int | None = None) -> Any:
    table = as_tensor(name, value).cpu().double().numpy()
    table = table.reshape(0, columns or 1) if table.shape == (0,) else table
    if table.ndim != 2 or table.shape[1] != (columns or max(table.shape[1], 1)):
        raise InputError(f"{name} must have shape (N, {columns or 'C'}), not {table.shape}.")
    if not np.isfinite(table).all():
        raise InputError(f"{name} holds NaN or infinity. Drop those rows.")
    return table
