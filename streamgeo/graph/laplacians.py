"""The Laplacians of a graph, and the smoothest signal that fits some observations."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.graph import Graph
from streamgeo.core.threads import serial_torch
from streamgeo.graph.knn import own_graph
from streamgeo.graph.signals import as_signal, columns_of
from streamgeo.graph.solvers import conjugate_gradient
from streamgeo.kernels.edges import difference_sums, undirected

if TYPE_CHECKING:
    from scipy.sparse import csr_array

KINDS = ("combinatorial", "normalized", "random_walk")

# Lighter edges are cut: they would tie an outlier to a surface, and make slow subnormal products.
_LIGHTEST = 1e-12


class Laplacian:
    """The Laplacian of a frame's graph, or of a `Graph`. `laplacian @ signal` applies it.

    With A = (W + W') / 2 for the graph's weights W, and D its row sums, the kinds are D - A,
    D^-1/2 (D - A) D^-1/2 and D^-1 (D - A). A point without edges has a row of zeros.

    Attributes:
        degrees: (N,) the diagonal of D.
    """

    def __init__(self, graph: Frame | Graph, kind: str = "combinatorial") -> None:
        self.kind = options.choice("kind", kind, KINDS)
        if isinstance(graph, Frame):
            graph = own_graph(graph)[1]
        if not isinstance(graph, Graph):
            raise InputError(f"graph must be an sg.Frame or its graph, not {type(graph).__name__}.")
        weights = torch.threshold(graph.weights, _LIGHTEST, 0.0)
        self._starts, self._columns, self._weights = undirected(graph.indices, weights)
        self.degrees = (
            torch.segment_reduce(self._weights, "sum", offsets=self._starts, unsafe=True)
            if graph.k
            else weights.sum(dim=1)
        )
        # Every kind is diag(left) (D - A) diag(right).
        power = {"combinatorial": 0, "normalized": -0.5, "random_walk": -1}[kind]
        self._left = torch.where(self.degrees > 0, self.degrees, 1)[:, None] ** power

    def __len__(self) -> int:
        return len(self.degrees)

    def __matmul__(self, signal: Any) -> Tensor:
        values = self.signal(signal)
        return self.apply(columns_of(values)).view(values.shape)

    def signal(self, signal: Any) -> Tensor:
        """Convert `signal` to (N, ...) floats on the graph's device."""
        return as_signal(signal, len(self), self.degrees.device)

    def apply(self, values: Tensor) -> Tensor:
        """Multiply (N, C) float `values` by the Laplacian, without checks."""
        if self.kind == "normalized":
            values = values * self._left
        sums = difference_sums(values, self._starts, self._columns, self._weights)
        return sums if self.kind == "combinatorial" else sums.mul_(self._left)

    @cached_property
    def bound(self) -> float:
        """No frequency is higher than this."""
        if self.kind != "combinatorial" or len(self) == 0:
            return 2.0
        # Merris's bound: the largest degree plus the weighted mean of its neighbours' degrees.
        excess = self.apply(self.degrees[:, None])[:, 0] / self.degrees.clamp(min=_LIGHTEST)
        return max(float((2 * self.degrees - excess).max()), _LIGHTEST)

    def to_scipy(self) -> "csr_array":
        """Build the (N, N) float64 sparse matrix."""
        from scipy.sparse import csr_array, diags_array

        parts = self._weights.double(), self._columns, self._starts
        adjacency = csr_array(tuple(part.cpu().numpy() for part in parts), shape=(len(self),) * 2)
        left = diags_array(self._left[:, 0].double().cpu().numpy())
        matrix = left @ (diags_array(adjacency.sum(axis=1)) - adjacency)
        return csr_array(matrix @ left if self.kind == "normalized" else matrix)


@serial_torch
def smooth(graph: Frame | Graph, signal: Any, *, strength: float = 1.0) -> Tensor:
    """Find the x that minimises |x - signal|^2 + strength * x' L x, for an (N, ...) `signal`.

    Values that are not finite count as unobserved, and are filled in from their neighbours; a part
    of the graph with no observation gets the mean.
    """
    strength, laplacian = options.positive("strength", strength), Laplacian(graph)
    given = laplacian.signal(signal)
    values = columns_of(given)
    seen = values.isfinite()
    start = values.where(seen, values.where(seen, torch.nan).nanmean(dim=0)).nan_to_num_()
    solve = conjugate_gradient(
        lambda x: laplacian.apply(x).mul_(strength).addcmul_(x, seen),
        (seen + strength * laplacian.degrees[:, None]).clamp_(min=_LIGHTEST),
    )
    # Solving for the change leaves the signal's offset, such as a map's origin, out of it.
    change = solve(laplacian.apply(start).mul_(-strength))
    return (start + change).view(given.shape)
