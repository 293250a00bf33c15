"""The graph Fourier transform."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, eigsh, splu
from torch import Tensor

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.graph import Graph
from streamgeo.graph.laplacians import KINDS, Laplacian
from streamgeo.graph.signals import as_signal

MAX_WHOLE, DEFAULT_BAND = 4096, 64
MAX_ENTRIES = 2**28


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
        """The (B, ...) coefficients of an (N, ...) `signal`."""
        values = as_signal(signal, len(self.vectors), self.vectors.device)
        weighted = (values.movedim(0, -1) * self.masses).movedim(-1, 0)
        return torch.tensordot(self.vectors.T, weighted, 1).to(values.dtype)

    def inverse(self, coefficients: Any) -> Tensor:
        """The (N, ...) signal with these (B, ...) `coefficients`."""
        count, device = len(self.frequencies), self.vectors.device
        values = as_signal(coefficients, count, device, name="coefficients")
        return torch.tensordot(self.vectors, values.double(), 1).to(values.dtype)


def fourier_basis(
    graph: Frame | Graph, count: int | None = None, *, kind: str = "combinatorial"
) -> FourierBasis:
    """The `count` lowest frequencies: by default all of up to 4,096 points, and 64 of more."""
    options.choice("kind", kind, KINDS)
    # The random-walk Laplacian is similar to the normalised one, which is symmetric.
    laplacian = Laplacian(graph, "normalized" if kind == "random_walk" else kind)
    size, degrees = len(laplacian), laplacian.degrees.double()
    if count is None:
        count = size if size <= MAX_WHOLE else DEFAULT_BAND
    else:
        count = min(options.integer("count", count), size)
    is_dense = size <= max(8 * count, 256)
    if size * (size if is_dense else count) > MAX_ENTRIES:
        raise InputError(
            f"{count:,} eigenvectors of {size:,} points are past the limit of {MAX_ENTRIES:,} "
            "numbers. Lower count, thin the points, or use graph_filter, which needs none."
        )
    matrix = laplacian.to_scipy()
    found = linalg.eigh(matrix.toarray(), driver="evd") if is_dense else _lowest(matrix, count)
    values, vectors = (torch.from_numpy(part[..., :count].copy()).to(degrees) for part in found)
    masses = degrees.where((degrees > 0) & (kind == "random_walk"), 1)
    return FourierBasis(values.clamp(min=0), vectors / masses.sqrt()[:, None], masses)


def _lowest(matrix: Any, count: int) -> tuple[Any, Any]:
    """Lanczos on the inverse, for which the lowest eigenvalues are the best separated."""
    shift = 1e-6
    shifted = (matrix + shift * sparse.eye_array(matrix.shape[0])).tocsc()
    factors = splu(shifted, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    inverse = LinearOperator(matrix.shape, factors.solve, dtype=float)
    start = np.random.default_rng(0).normal(size=matrix.shape[0])
    values, vectors = eigsh(matrix, count, sigma=-shift, OPinv=inverse, v0=start)
    order = values.argsort()
    return values[order], vectors[:, order]
