"""Normals that point out of a shape, however its faces are wound and wherever it was seen from."""

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from streamgeo import kernels
from streamgeo.core.seeds import numpy_generator
from streamgeo.core.tensors import Array
from streamgeo.graph.solvers import factorize

_PLANE_NEIGHBORS = 10


def outward_normals(points: Array, faces: Array, masses: Array, links: sparse.csr_array) -> Array:
    """Estimate (n, 3) outward unit normals of centred `points`, from `faces` if it has any."""
    if len(faces):
        corners = points[faces]
        crossed = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        crossed *= _winding_signs(faces)[:, None]
        sums = [np.bincount(faces.ravel(), axis.repeat(3), len(points)) for axis in crossed.T]
        normals = np.stack(sums, axis=1)
        normals[~normals.any(axis=1), 2] = 1
        normals = normals / np.linalg.norm(normals, axis=1, keepdims=True)
    else:
        cloud = torch.from_numpy(points)
        nearest = kernels.nearest_neighbors(cloud, _PLANE_NEIGHBORS)[0]
        normals = kernels.fit_planes(cloud, nearest, (0.0, 0.0, 0.0)).normals.double().numpy()
        tails, heads = links.tocoo().coords
        along = (points[heads] - points[tails]) / links.data[:, None]
        # On a circular arc, the normal at one end is that at the other mirrored along the chord.
        bend = 2 * np.vecdot(along, normals[tails]) * np.vecdot(along, normals[heads])
        agreement = np.vecdot(normals[tails], normals[heads]) - bend
        normals *= _signs(tails, heads, agreement**5, len(points))[:, None]
    # By the divergence theorem, a piece encloses a positive volume if its normals point out.
    pieces = connected_components(links, directed=False)[1]
    centres = np.stack([np.bincount(pieces, masses * axis) for axis in points.T], axis=1)
    offsets = points - (centres / np.bincount(pieces, masses)[:, None])[pieces]
    volumes = np.bincount(pieces, masses * np.vecdot(offsets, normals))
    return np.where(volumes[pieces, None] < 0, -normals, normals)


def _winding_signs(faces: Array) -> Array:
    """(f,) -1 for the faces to turn over so that neighbours are wound alike, and otherwise 1."""
    tails, heads = faces.ravel(), np.roll(faces, -1, axis=1).ravel()
    keys = np.minimum(tails, heads) << 32 | np.maximum(tails, heads)
    order = keys.argsort()
    shared = np.flatnonzero(np.diff(keys[order]) == 0)
    first, second = order[shared], order[shared + 1]
    agreement = np.where(tails[first] == tails[second], -1.0, 1.0)
    if (agreement > 0).all():
        return np.ones(len(faces))
    return _signs(
        np.r_[first, second] // 3, np.r_[second, first] // 3, np.tile(agreement, 2), len(faces)
    )


def _signs(tails: Array, heads: Array, agreement: Array, count: int) -> Array:
    """(count,) signs whose products best follow the `agreement` of edges that are given both ways.

    They are those of the signed Laplacian's lowest eigenvector, which one bad edge cannot turn.
    """
    signed = sparse.csr_array((agreement, (tails, heads)), shape=(count, count))
    solve = factorize(sparse.diags_array(abs(signed).sum(axis=1) + 1e-8) - signed)
    signs = numpy_generator(0).normal(size=count)
    for _ in range(12):
        signs = solve(signs)
    return np.where(signs < 0, -1.0, 1.0)
