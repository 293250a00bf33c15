"""From any mesh or cloud to one of bounded size, with no repeated points and no crumbs."""

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from streamgeo import kernels
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh, points_of
from streamgeo.core.tensors import Array
from streamgeo.shapes.surfaces.laplacian import LaplaceBeltrami, laplacian_of

LEAST_POINTS = 40
# A piece with less than this share of the area is left out.
_CRUMB = 0.004


class NoSurfaceError(InputError):
    """A shape has too little surface to describe, or to match."""


class Cleaned(NamedTuple):
    """
    Attributes:
        points: (n, 3) float64.
        faces: (f, 3), which is empty for a cloud.
        rows: (n,) which of the shape's points these are.
        owners: (N,) which of these stands for each of the shape's points.
    """

    points: Array
    faces: Array
    laplacian: LaplaceBeltrami
    rows: Array
    owners: Array


def cleaned(shape: Mesh | Frame, most: int, name: str) -> Cleaned:
    """At most `most` distinct points of `shape`, each with some area, in pieces of some size."""
    every = points_of(shape).cpu().double().numpy()
    is_mesh = isinstance(shape, Mesh)
    if isinstance(shape, Mesh):
        rows, faces, owners = _welded(every, shape.faces.cpu().numpy(), most)
    else:
        rows, faces, owners = np.arange(len(every)), np.empty((0, 3), int), np.full(len(every), -1)
        if len(rows) > most:
            rows = kernels.farthest_points(shape.points, most).cpu().numpy()
    stiffness, masses = laplacian_of(Mesh(every[rows], faces) if is_mesh else every[rows])

    pieces = connected_components(stiffness, directed=False)[1]
    areas = np.bincount(pieces, masses)
    # A stray point's cell is large, so crumbs are told by their number of points too.
    whole = (areas > _CRUMB * areas.sum()) & (np.bincount(pieces) >= 4)
    if 2 * areas[whole].sum() < areas.sum() and np.count_nonzero(areas) > 1:
        raise NoSurfaceError(
            f"{name} is in {np.count_nonzero(areas):,} disconnected pieces, mostly tiny ones. "
            "Join them, or give points sampled from it."
        )
    kept = whole[pieces] & (masses > 0)
    if kept.sum() < LEAST_POINTS or _is_straight(every[rows[kept]]):
        raise NoSurfaceError(
            f"{name} has too little surface: it needs {LEAST_POINTS} distinct points that are "
            f"{'joined by faces with some area' if is_mesh else 'not all on a line'}. "
            "Give a finer shape."
        )
    numbers = np.append(np.where(kept, kept.cumsum() - 1, -1), -1)
    rows, faces, owners = rows[kept], numbers[faces[kept[faces].all(axis=1)]], numbers[owners]
    owners[rows] = np.arange(len(rows))
    owners[owners < 0] = nearest_indices(every[rows], every[owners < 0])[0]
    laplacian = LaplaceBeltrami(stiffness[kept][:, kept], masses[kept])
    return Cleaned(every[rows], faces, laplacian, rows, owners)


def nearest_indices(points: Array, queries: Array) -> tuple[Array, Array]:
    """(M,) row of the nearest of (N, 3) `points` to each of (M, 3) `queries`, and its distance."""
    found = kernels.nearest_neighbors(torch.from_numpy(points), 1, torch.from_numpy(queries))
    return found[0].numpy()[:, 0], found[1].numpy()[:, 0]


def edge_lengths(points: Array, tails: Array, heads: Array) -> sparse.csr_array:
    """The symmetric (n, n) matrix of the lengths of these edges, which may repeat."""
    ends = np.r_[tails, heads], np.r_[heads, tails]
    links = sparse.csr_array((np.ones(len(ends[0])), ends), shape=(len(points),) * 2)
    links.data = np.linalg.norm(points[links.tocoo().row] - points[links.indices], axis=1)
    return links


def _is_straight(points: Array) -> bool:
    spreads = np.linalg.eigvalsh(np.cov(points.T))
    return bool(spreads[1] < 1e-10 * spreads[2])


def _welded(points: Array, faces: Array, most: int) -> tuple[Array, Array, Array]:
    """Rows, faces and owners of the mesh with coincident vertices joined, and coarser if large."""
    _, rows, owners = np.unique(points, axis=0, return_index=True, return_inverse=True)
    faces = owners[faces]
    used = np.flatnonzero(np.bincount(faces.ravel()))
    if len(used) > most:
        # The faces where three geodesic Voronoi cells meet are a mesh of the cells' centres.
        centres = used[kernels.farthest_points(torch.from_numpy(points[rows[used]]), most).numpy()]
        links = edge_lengths(points[rows], faces.ravel(), np.roll(faces, 1, axis=1).ravel())
        nearest = dijkstra(links, indices=centres, min_only=True, return_predecessors=True)[2]
        numbers = np.full(len(rows) + 1, -1)
        numbers[centres] = np.arange(most)
        cells = numbers[nearest.clip(min=-1)]
        rows, faces, owners = rows[centres], cells[faces], cells[owners]
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
    distinct = np.unique(np.sort(faces, axis=1), axis=0, return_index=True)[1]
    return rows, faces[distinct], owners
