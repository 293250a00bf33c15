"""A k-nearest-neighbour graph."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Graph:
    """Each point's k nearest others, nearest first. Among N <= k points, each has N - 1.

    Attributes:
        indices: (N, k) int32 indices of the neighbours.
        distances: (N, k) float32 lengths of the edges, in metres.
    """

    indices: Tensor
    distances: Tensor

    @property
    def k(self) -> int:
        return self.indices.shape[1]

    def __repr__(self) -> str:
        return f"Graph({len(self.indices):,} points, k={self.k}, device={self.indices.device})"

    @cached_property
    def weights(self) -> Tensor:
        """(N, k) affinities from 0 to 1.

        After `learn_metric` they come from the learned metric. Otherwise they are
        exp(-d^2 / r^2), with r the smaller of the two ends' distances to their last neighbours,
        so that an edge from an outlier or across a gap counts for nothing.
        """
        if self.k == 0:
            return self.distances
        radius = self.distances[:, -1]
        scale = torch.minimum(radius[:, None], radius[self.indices])
        return torch.exp(-(self.distances / scale).nan_to_num(nan=0.0).square())

    def to_scipy(self, *, distances: bool = False, symmetric: bool = False) -> "csr_array":
        """Build the (N, N) matrix whose row i holds the weights, or `distances`, of i's edges.

        With `symmetric`, an edge that either end has is in both rows, with the larger value.
        """
        from scipy.sparse import csr_array

        count = len(self.indices)
        values = self.distances if distances else self.weights
        starts = torch.arange(count + 1) * self.k
        parts = tuple(part.flatten().cpu().numpy() for part in (values, self.indices, starts))
        matrix = csr_array(parts, shape=(count, count), copy=True)
        return matrix.maximum(matrix.T) if symmetric else matrix


@dataclass(frozen=True, eq=False, repr=False)
class WeightedGraph(Graph):
    """A graph whose (N, k) weights are given."""

    given_weights: Tensor

    @cached_property
    def weights(self) -> Tensor:
        return self.given_weights
