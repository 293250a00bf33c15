"""Symmetric linear systems. A solver takes a system, and gives the function that solves it.

`factorize` suits a sparse matrix that is solved often, in float64 on the CPU. `conjugate_gradient`
needs only products, and runs on any device.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import splu
from torch import Tensor

from streamgeo.core.tensors import Array


def factorize(matrix: Any) -> Callable[[Array], Array]:
    """Factor a sparse positive definite `matrix` into a solver for (N,) or (N, C) right sides."""
    return splu(matrix.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True}).solve


def conjugate_gradient(
    product: Callable[[Tensor], Tensor], diagonal: Tensor, *, tolerance: float = 1e-5
) -> Callable[[Tensor], Tensor]:
    """Make a solver of product(x) = b for (N, C) b, where `product` is positive semidefinite.

    Args:
        diagonal: That of the system, or near it, above 0; it broadcasts to (N, C).
        tolerance: Of the residual, as a fraction of b.
    """

    def solve(target: Tensor) -> Tensor:
        solution, residual = torch.zeros_like(target), target.clone()
        direction = residual / diagonal
        size = torch.dot(residual.flatten(), direction.flatten())
        enough = size * tolerance**2
        for _ in range(2 * target.numel()):
            if not size > enough:
                break
            pushed = product(direction)
            length = size / torch.dot(direction.flatten(), pushed.flatten())
            solution.addcmul_(direction, length)
            scaled = residual.addcmul_(pushed, length, value=-1) / diagonal
            size, before = torch.dot(residual.flatten(), scaled.flatten()), size
            direction = scaled.addcmul_(direction, size / before)
        return solution

    return solve


class Anchored:
    """A minimiser of x' E x / 2 - forces' x, with points outside the (N,) mask `free` fixed.

    The sparse `energy` E is factored once. It has `width` rows for each point.
    """

    def __init__(self, energy: Any, free: Array, *, width: int = 1) -> None:
        self.free, self._rows = free, np.flatnonzero(free.repeat(width))
        self._others = np.flatnonzero(~free.repeat(width))
        rows = sparse.csr_array(energy)[self._rows]
        self._coupling, self._solve = rows[:, self._others].tocsc(), factorize(rows[:, self._rows])

    def solve(self, x: Array, forces: Array | None = None) -> Array:
        """Solve for the free rows of x, given its fixed ones."""
        pull = -(self._coupling @ x[self._others])
        return self._solve(pull if forces is None else pull + forces[self._rows])
