"""The graph Fourier transform."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from streamgeo.core import options
from streamgeo.core.frame import Frame
from streamgeo.core.graph import Graph
from streamgeo.graph.eigenpairs import lowest_eigenpairs
from streamgeo.graph.laplacians import KINDS, Laplacian
from streamgeo.graph.signals import as_signal

MAX_WHOLE, DEFAULT_BAND = 4096, 64


@dataclass(frozen=True, eq=False)
class FourierBasis:
    """A Laplacian's lowest B eigenpairs, in float64.

    Attributes:
        frequencies: (B,) ascending from 0.
        vectors: (N, B), orthonormal under `masses`.
        masses: (N,) the degrees for the random-walk Laplacian, and otherwise ones.
    """

    frequencies: Tensor
    vectors: Tensor
    masses: Tensor

    def transform(self, signal: Any) -> Tensor:
        """Compute the (B, ...) coefficients of an (N, ...) `signal`."""
        values = as_signal(signal, len(self.vectors), self.vectors.device)
        weighted = (values.movedim(0, -1) * self.masses).movedim(-1, 0)
        return torch.tensordot(self.vectors.T, weighted, 1).to(values.dtype)

    def inverse(self, coefficients: Any) -> Tensor:
        """Rebuild the (N, ...) signal from its (B, ...) `coefficients`."""
        count, device = len(self.frequencies), self.vectors.device
        values = as_signal(coefficients, count, device, name="coefficients")
        return torch.tensordot(self.vectors, values.double(), 1).to(values.dtype)


def fourier_basis(
    graph: Frame | Graph, count: int | None = None, *, kind: str = "combinatorial"
) -> FourierBasis:
    """Compute the `count` lowest eigenpairs: by default all up to 4,096 points, and 64 beyond."""
    options.choice("kind", kind, KINDS)
    # The random-walk Laplacian is similar to the normalised one, which is symmetric.
    laplacian = Laplacian(graph, "normalized" if kind == "random_walk" else kind)
    size, degrees = len(laplacian), laplacian.degrees.double()
    if count is None:
        count = size if size <= MAX_WHOLE else DEFAULT_BAND
    else:
        count = min(options.integer("count", count), size)
    found = lowest_eigenpairs(laplacian.to_scipy(), count)
    values, vectors = (torch.from_numpy(part).to(degrees) for part in found)
    masses = degrees.where((degrees > 0) & (kind == "random_walk"), 1)
    return FourierBasis(values, vectors / masses.sqrt()[:, None], masses)
