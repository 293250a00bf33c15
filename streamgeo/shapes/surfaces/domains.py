"""Common domains, through which values pass between shapes of different connectivity."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from streamgeo import kernels
from streamgeo.core.errors import InputError
from streamgeo.core.mesh import Mesh
from streamgeo.core.tensors import Array
from streamgeo.graph.solvers import Anchored
from streamgeo.shapes.surfaces.arrays import coordinates_of
from streamgeo.shapes.surfaces.defects import check_mesh
from streamgeo.shapes.surfaces.laplacian import from_weights, laplacian_of

_NEIGHBORS = 8


def flatten(mesh: Mesh) -> Tensor:
    """Map a patch with one boundary harmonically onto the unit disc, as (V, 2).

    The boundary runs round the circle by its own length, from its vertex of greatest x.
    """
    return torch.from_numpy(disc_of(mesh, "mesh")[0]).to(mesh.vertices.device)


def disc_of(mesh: Mesh, name: str) -> tuple[Array, Array]:
    """Flatten the mesh as `flatten` does; also return its boundary's vertices in order."""
    check_mesh(mesh, "non-manifold", "misoriented", "disconnected", name=name)
    points, loops = coordinates_of(mesh), boundary_loops(mesh.faces.cpu().numpy(), name)
    if len(loops) != 1:
        raise InputError(
            f"{name} must be a patch with one boundary, and it has {len(loops)}. Cut it open, or "
            "fill its holes."
        )
    loop = np.roll(loops[0], -(points[loops[0]] @ (1, 1e-3, 1e-6)).argmax())
    lengths = np.linalg.norm(points[np.roll(loop, -1)] - points[loop], axis=1)
    angles = 2 * np.pi * (lengths.cumsum() - lengths) / lengths.sum()
    places = np.zeros((len(points), 2))
    places[loop] = np.c_[np.cos(angles), np.sin(angles)]
    # With positive weights no triangle folds over (Tutte).
    edges = sparse.triu(laplacian_of(mesh).stiffness, 1)
    stiffness = from_weights(edges.row, edges.col, (-edges.data).clip(min=1e-4), len(points))
    inside = stiffness.diagonal() > 0
    inside[loop] = False
    places[inside] = Anchored(stiffness, inside).solve(places)
    return places, loop


def boundary_loops(faces: Array, name: str) -> list[Array]:
    """List the vertices of each boundary, in the direction in which the (F, 3) `faces` wind."""
    tails, heads, count = faces.ravel(), np.roll(faces, -1, axis=1).ravel(), faces.max() + 1
    is_open = ~np.isin(tails * count + heads, heads * count + tails)
    if (uses := np.bincount(tails[is_open], minlength=1)).max() > 1:
        raise InputError(
            f"The boundary of {name} touches itself at vertex {uses.argmax()}. Widen it there."
        )
    following, loops = dict(zip(tails[is_open], heads[is_open], strict=True)), []
    while following:
        loop = [next(iter(following))]
        while (vertex := following.pop(loop[-1])) != loop[0]:
            loop.append(vertex)
        loops.append(np.array(loop))
    return loops


def interpolation(places: Array, queries: Array) -> sparse.csr_array:
    """Build (M, N) weights from values at (N, D) `places` on a surface to (M, D) `queries`.

    Each row is a linear fit in the plane of the nearest places, and is exact at a place itself.
    """
    known, asked = (
        torch.from_numpy(np.pad(x, ((0, 0), (0, 3 - x.shape[1])))) for x in (places, queries)
    )
    indices, gaps = (x.numpy() for x in kernels.nearest_neighbors(known, _NEIGHBORS, asked))
    near = places[indices]
    plane = np.linalg.svd(near - near.mean(axis=1, keepdims=True), full_matrices=False)[2][:, :2]
    reach = gaps[:, -1:].astype(float) + 1e-100
    offsets = (near - queries[:, None]) @ plane.mT / reach[..., None]
    weights = 1 / (np.square(offsets).sum(axis=2) + 1e-4) ** 2
    weights /= weights.sum(axis=1, keepdims=True)
    middles = weights[:, None] @ offsets
    offsets = offsets - middles
    spreads = offsets.mT @ (weights[..., None] * offsets) + 1e-6 * np.eye(2)
    weights *= 1 - (middles @ np.linalg.solve(spreads, offsets.mT))[:, 0]
    starts = np.arange(len(indices) + 1) * indices.shape[1]
    return sparse.csr_array(
        (weights.ravel(), indices.ravel(), starts), shape=(len(indices), len(places))
    )
