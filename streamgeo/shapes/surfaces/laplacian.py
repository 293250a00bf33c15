"""The Laplace-Beltrami operator of a mesh or a cloud, as a stiffness matrix and lumped masses."""

from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.linalg import cross, vecdot

from streamgeo import kernels
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh, Shape, as_shape, merge_duplicate_vertices
from streamgeo.core.tensors import Array
from streamgeo.kernels.cpu.cells import tangent_cells

# The least height of a triangle, as a fraction of its size.
THINNEST = 1e-7
_NEIGHBORS, _PLANE_NEIGHBORS = 32, 12


class LaplaceBeltrami(NamedTuple):
    """K and M of K v = value M v, in float64 on the CPU.

    Attributes:
        stiffness: (N, N) sparse, symmetric and positive semidefinite, with rows that sum to zero.
        masses: (N,) area that each point stands for, in square metres. It is 0, and the row is
            empty, for a vertex of no face and for each later copy of a cloud's point.
    """

    stiffness: sparse.csr_array
    masses: Array


def laplacian_of(shape: Shape) -> LaplaceBeltrami:
    """Build a mesh's cotangent Laplacian, or its counterpart on a cloud's tangent planes."""
    shape = as_shape(shape)
    return (
        _of_mesh(merge_duplicate_vertices(shape)[0])
        if isinstance(shape, Mesh)
        else _of_cloud(shape)
    )


def face_cotangents(corners: Tensor) -> tuple[Tensor, Tensor]:
    """Compute the cotangent at each of (..., 3, 3) `corners` of triangles, and their (...,) areas.

    Corner c faces the edge from c + 1 to c + 2, whose weight gains half the cotangent. Gradients
    pass. A flat triangle counts as a very thin one, which ties its corners together.
    """
    edges = corners.roll(-1, dims=-2) - corners
    normals = cross(edges[..., 0, :], edges[..., 1, :])
    least = (THINNEST * edges.square().sum(dim=(-2, -1))).square()
    doubled = (normals.square().sum(dim=-1).maximum(least) + torch.finfo(corners.dtype).tiny).sqrt()
    return -vecdot(edges, edges.roll(1, dims=-2)) / doubled[..., None], doubled / 2


def from_weights(tails: Any, heads: Any, weights: Any, count: int) -> sparse.csr_array:
    """Build (count, count) D - W, where each of the (E,) undirected edges adds its weight to W."""
    one_way = sparse.csr_array((weights * (tails != heads), (tails, heads)), shape=(count, count))
    both_ways = one_way + one_way.T
    return sparse.csr_array(sparse.diags_array(both_ways.sum(axis=1)) - both_ways)


def _of_mesh(mesh: Mesh) -> LaplaceBeltrami:
    vertices, faces = mesh.vertices.cpu().double(), mesh.faces.cpu()
    cotangents, areas = face_cotangents(vertices[faces])
    # A face that is a single point has neither angles nor area.
    areas = areas * cotangents.any(dim=1)
    tails, heads = (faces.roll(-shift, dims=1).flatten().numpy() for shift in (1, 2))
    masses = torch.bincount(faces.flatten(), areas.repeat_interleave(3) / 3, len(vertices))
    stiffness = from_weights(tails, heads, cotangents.flatten().numpy() / 2, len(vertices))
    return LaplaceBeltrami(stiffness, masses.double().numpy())


def _of_cloud(frame: Frame) -> LaplaceBeltrami:
    """On a Delaunay mesh, an edge's cotangent weight is its Voronoi wall's length over its own."""
    subset = np.sort(np.unique(frame.points.cpu().numpy(), axis=0, return_index=True)[1])
    points = frame.points.cpu().double()[subset]
    indices = kernels.nearest_neighbors(points, _NEIGHBORS)[0]
    masses, weights = np.zeros(len(frame)), np.zeros(indices.shape)
    if len(points) >= 3:
        nearest, areas = indices[:, :_PLANE_NEIGHBORS].contiguous(), np.empty(len(points))
        normals = kernels.fit_planes(points, nearest, (0.0, 0.0, 0.0)).normals.double()
        tangent_cells(len(points), 1024, points, normals, indices, areas, weights)
        masses[subset] = areas
    tails, heads = subset.repeat(indices.shape[1]), subset[indices.numpy().ravel()]
    return LaplaceBeltrami(from_weights(tails, heads, weights.ravel() / 2, len(frame)), masses)
