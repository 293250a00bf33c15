"""Each point's ring of neighbours: Laplacian coordinates, and how rings turn."""

from functools import cached_property

import numpy as np
from scipy import sparse

from streamgeo.core.tensors import Array
from streamgeo.kernels.cpu.rotations import to_rotations


class Rings:
    """The rings that (N, N) `links` make of (N, 3) `points`.

    Attributes:
        combinatorial: (N, N) D - A.
        umbrella: (N, N) I - A / D, which gives Laplacian coordinates; zeros for a lone point.
    """

    def __init__(self, points: Array, links: sparse.csr_array) -> None:
        self.points, self.links, self.degrees = points, links, links.sum(axis=1)
        self.combinatorial = sparse.csr_array(sparse.diags_array(self.degrees) - links)
        self.umbrella = sparse.diags_array(1 / self.degrees.clip(min=1)) @ self.combinatorial

    @cached_property
    def moments(self) -> sparse.csr_array:
        """(3 N, N): from moved points to each ring's sum of (edge as it was)' (edge as it is)."""
        (tails, heads), count = self.links.nonzero(), len(self.points)
        edges, rows = self.points[heads] - self.points[tails], 3 * tails[:, None] + np.arange(3)
        places = np.tile(rows.ravel(), 2), np.r_[heads, tails].repeat(3)
        return sparse.csr_array((np.r_[edges, -edges].ravel(), places), shape=(3 * count, count))

    def rotations(self, moved: Array) -> Array:
        """Fit (N, 3, 3) R so that each ring's edges, as rows, times R match those of `moved`."""
        return nearest_rotations((self.moments @ moved).reshape(-1, 3, 3))


def rings_around(links: sparse.csr_array, mask: Array) -> Array:
    """Grow an (N,) `mask` by two edges."""
    return links @ (links @ mask + mask) + mask > 0


def nearest_rotations(matrices: Array) -> Array:
    """Replace (N, 3, 3) float64 `matrices` by their nearest rotations, in place."""
    to_rotations(len(matrices), 2048, matrices)
    return matrices
