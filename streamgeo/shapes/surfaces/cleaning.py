"""From any mesh or cloud to one of bounded size, with no repeated points and no fragments."""

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from streamgeo import kernels
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh
from streamgeo.core.tensors import Array
from streamgeo.shapes.surfaces.arrays import coordinates_of
from streamgeo.shapes.surfaces.laplacian import LaplaceBeltrami, laplacian_of

MIN_POINTS = 40
# A piece with less than this fraction of the area is left out.
_MIN_AREA = 0.004


class NoSurfaceError(InputError):
    """A shape has too little surface to describe, or to match."""


class Cleaned(NamedTuple):
    """What `cleaned` keeps of a shape of N points.

    Attributes:
        points: (n, 3) float64.
        faces: (f, 3), which is empty for a cloud.
        indices: (n,) which of the shape's points these are.
        owners: (N,) which of these stands for each of the shape's points.
    """

    points: Array
    faces: Array
    laplacian: LaplaceBeltrami
    indices: Array
    owners: Array


def cleaned(shape: Mesh | Frame, most: int, name: str) -> Cleaned:
    """Reduce `shape` to at most `most` distinct points with area, dropping tiny components."""
    every = coordinates_of(shape)
    is_mesh = isinstance(shape, Mesh)
    if isinstance(shape, Mesh):
        indices, faces, owners = _welded(every, shape.faces.cpu().numpy(), most)
    else:
        indices, faces, owners = (
            np.arange(len(every)),
            np.empty((0, 3), int),
            np.full(len(every), -1),
        )
        if len(indices) > most:
            indices = kernels.farthest_points(shape.points, most).cpu().numpy()
    stiffness, masses = laplacian_of(Mesh(every[indices], faces) if is_mesh else every[indices])

    pieces = connected_components(stiffness, directed=False)[1]
    areas = np.bincount(pieces, masses)
    # An outlier's cell is large, so fragments are found by their number of points too.
    whole = (areas > _MIN_AREA * areas.sum()) & (np.bincount(pieces) >= 4)
    if 2 * areas[whole].sum() < areas.sum() and np.count_nonzero(areas) > 1:
        raise NoSurfaceError(
            f"{name} is in {np.count_nonzero(areas):,} disconnected pieces, mostly tiny ones. "
            "Join them, or give points sampled from it."
        )
    kept = whole[pieces] & (masses > 0)
    if kept.sum() < MIN_POINTS or _is_straight(every[indices[kept]]):
        raise NoSurfaceError(
            f"{name} has too little surface: it needs {MIN_POINTS} distinct points that are "
            f"{'joined by faces with some area' if is_mesh else 'not all on a line'}. "
            "Give a finer shape."
        )
    numbers = np.append(np.where(kept, kept.cumsum() - 1, -1), -1)
    indices, faces, owners = indices[kept], numbers[faces[kept[faces].all(axis=1)]], numbers[owners]
    owners[indices] = np.arange(len(indices))
    owners[owners < 0] = nearest_indices(every[indices], every[owners < 0])[0]
    laplacian = LaplaceBeltrami(stiffness[kept][:, kept], masses[kept])
    return Cleaned(every[indices], faces, laplacian, indices, owners)


def nearest_indices(points: Array, queries: Array) -> tuple[Array, Array]:
    """Find the (M,) nearest of (N, 3) `points` to (M, 3) `queries`, and the distances."""
    found = kernels.nearest_neighbors(torch.from_numpy(points), 1, torch.from_numpy(queries))
    return found[0].numpy()[:, 0], found[1].numpy()[:, 0]


def edge_lengths(points: Array, tails: Array, heads: Array) -> sparse.csr_array:
    """Build the symmetric (n, n) matrix of the lengths of these edges, which may repeat."""
    ends = np.r_[tails, heads], np.r_[heads, tails]
    links = sparse.csr_array((np.ones(len(ends[0])), ends), shape=(len(points),) * 2)
    links.data = np.linalg.norm(points[links.tocoo().row] - points[links.indices], axis=1)
    return links


def _is_straight(points: Array) -> bool:
    spreads = np.linalg.eigvalsh(np.cov(points.T))
    return bool(spreads[1] < 1e-10 * spreads[2])


def _welded(points: Array, faces: Array, most: int) -> tuple[Array, Array, Array]:
    """Merge coincident vertices and coarsen to `most`; return indices, faces and owners."""
    _, indices, owners = np.unique(points, axis=0, return_index=True, return_inverse=True)
    faces = owners[faces]
    used = np.flatnonzero(np.bincount(faces.ravel()))
    if len(used) > most:
        # The faces where three geodesic Voronoi cells meet are a mesh of the cells' centres.
        centres = used[
            kernels.farthest_points(torch.from_numpy(points[indices[used]]), most).numpy()
        ]
        links = edge_lengths(points[indices], faces.ravel(), np.roll(faces, 1, axis=1).ravel())
        nearest = dijkstra(links, indices=centres, min_only=True, return_predecessors=True)[2]
        numbers = np.full(len(indices) + 1, -1)
        numbers[centres] = np.arange(most)
        cells = numbers[nearest.clip(min=-1)]
        indices, faces, owners = indices[centres], cells[faces], cells[owners]
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
    distinct = np.unique(np.sort(faces, axis=1), axis=0, return_index=True)[1]
    return indices, faces[distinct], owners
