"""Each point's ring of neighbours: Laplacian coordinates, how rings turn, and anchored solves."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh, points_of
from streamgeo.core.tensors import Array, as_tensor
from streamgeo.graph.knn import graph_of
from streamgeo.graph.solvers import factorize
from streamgeo.kernels.cpu.rotations import to_rotations

_CLOUD_NEIGHBORS = 8


def links_of(shape: Mesh | Frame) -> sparse.csr_array:
    """(N, N) symmetric ones for a mesh's edges, or a frame's graph: its own, or of 8 neighbours."""
    if isinstance(shape, Mesh):
        tails, heads = shape.faces.cpu(), shape.faces.cpu().roll(1, dims=1)
    else:
        heads = (shape.graph or graph_of(shape, _CLOUD_NEIGHBORS)[1]).indices.cpu().long()
        tails = torch.arange(len(shape))[:, None].expand_as(heads)
    ends, count = torch.stack([tails, heads])[:, tails != heads].numpy(), len(points_of(shape))
    links = sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), shape=(count, count))
    return (links + links.T).sign()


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
        """(N, 3, 3) R for which each ring's edges, as rows, times R best match those of `moved`."""
        return nearest_rotations((self.moments @ moved).reshape(-1, 3, 3))


class Anchored:
    """The least of x' E x / 2 - forces' x, over the points of the (N,) mask `free` alone.

    The sparse `energy` E is factored once. It has `width` rows for each point.
    """

    def __init__(self, energy: Any, free: Array, *, width: int = 1) -> None:
        self.free, self._rows = free, np.flatnonzero(free.repeat(width))
        self._others = np.flatnonzero(~free.repeat(width))
        rows = sparse.csr_array(energy)[self._rows]
        self._coupling, self._solve = rows[:, self._others].tocsc(), factorize(rows[:, self._rows])

    def solve(self, x: Array, forces: Array | None = None) -> Array:
        """The free rows of x, given its others."""
        pull = -(self._coupling @ x[self._others])
        return self._solve(pull if forces is None else pull + forces[self._rows])


def rings_around(links: sparse.csr_array, mask: Array) -> Array:
    """(N,) mask of the points within two links of those in `mask`."""
    return links @ (links @ mask + mask) + mask > 0


def nearest_rotations(matrices: Array) -> Array:
    """(N, 3, 3) float64 `matrices`, which are overwritten."""
    to_rotations(len(matrices), 2048, matrices)
    return matrices


def coordinates_of(shape: Mesh | Frame) -> Array:
    """The shape's (N, 3) points in float64."""
    return points_of(shape).cpu().double().numpy()


def with_coordinates(shape: Mesh | Frame, points: Array) -> Any:
    """The mesh or frame with these (N, 3) points, in its own dtype and on its own device."""
    moved = torch.from_numpy(points).to(points_of(shape))
    return Mesh(moved, shape.faces) if isinstance(shape, Mesh) else shape.moved(moved)


def chosen_rows(name: str, value: Any, count: int) -> Array:
    """The point numbers in a list, or those that a mask of `count` values picks."""
    rows = as_tensor(name, value).cpu().numpy()
    if rows.dtype == bool and rows.shape == (count,):
        return np.flatnonzero(rows)
    if rows.ndim != 1 or (len(rows) and rows.dtype.kind not in "iu"):
        raise InputError(
            f"{name} must be a list of point numbers or a mask of {count} values, not "
            f"{rows.dtype} of shape {rows.shape}."
        )
    if len(outside := rows[(rows < 0) | (rows >= count)]):
        raise InputError(
            f"{name} has {outside[0]}, which is out of range: the shape has {count} points, "
            "numbered from 0."
        )
    return rows.astype(np.int64)
