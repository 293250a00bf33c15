"""Labelling a graph by alpha-expansion (Boykov, Veksler and Zabih)."""

from itertools import cycle

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from streamgeo.core.tensors import Array

_MOST_ROUNDS = 4
# The flow is in 32-bit integers, and the costliest node's edges together get this much.
_FULL = 2**20


def expand_labels(costs: Array, tails: Array, heads: Array, weights: Array) -> Array:
    """Find (N,) labels that minimise (N, L) `costs` plus the `weights` of the edges they cut.

    Each of the (E,) edges is given once. In turn, any set of nodes may change to one label, and a
    minimum cut finds the best set. Once none helps, the total is within twice the least.
    """
    nodes, count = np.arange(len(costs)), costs.shape[1]

    def total(labels: Array) -> float:
        return costs[nodes, labels].sum() + weights[labels[tails] != labels[heads]].sum()

    labels, idle = costs.argmin(axis=1), 0
    for _, label in zip(range(_MOST_ROUNDS * count), cycle(range(count))):
        rises = costs[:, label] - costs[nodes, labels]
        moved = np.where(_movers(labels, label, rises, tails, heads, weights), label, labels)
        labels, idle = (moved, 1) if total(moved) < total(labels) else (labels, idle + 1)
        if idle == count:
            break
    return labels


def _movers(
    labels: Array, label: int, rises: Array, tails: Array, heads: Array, weights: Array
) -> Array:
    """Find the (N,) mask of nodes best changed to `label`, whose costs then grow by `rises`."""
    size = len(labels)
    # What an edge costs if neither end moves, only its head, or only its tail.
    neither = weights * (labels[tails] != labels[heads])
    head_only, tail_only = weights * (labels[tails] != label), weights * (labels[heads] != label)
    shared = (head_only + tail_only - neither) / 2
    rises = rises + np.bincount(tails, tail_only - neither - shared, size)
    rises = rises + np.bincount(heads, head_only - neither - shared, size)

    # Nodes that end on the sink's side move.
    source, sink, nodes = size, size + 1, np.arange(size)
    starts = np.r_[tails, heads, np.where(rises > 0, source, nodes)]
    ends = np.r_[heads, tails, np.where(rises > 0, nodes, sink)]
    capacities = np.r_[shared, shared, np.abs(rises)]
    capacities = (capacities * (_FULL / (capacities.max() or 1))).round().astype(np.int32)
    network = sparse.csr_array((capacities, (starts, ends)), shape=(size + 2,) * 2)
    spare = network - maximum_flow(network, source, sink).flow
    moves = np.zeros(size + 2, bool)
    moves[breadth_first_order((spare > 0).T, sink, return_predecessors=False)] = True
    return moves[:size]
