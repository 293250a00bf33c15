"""Between a mesh or a frame, on any device, and the float64 arrays that solvers work on."""

from typing import Any

import numpy as np
import torch
from scipy import sparse

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh, points_of
from streamgeo.core.tensors import Array, as_tensor
from streamgeo.graph.knn import graph_of

_CLOUD_NEIGHBORS = 8


def coordinates_of(shape: Mesh | Frame) -> Array:
    """Return the shape's (N, 3) points in float64."""
    return points_of(shape).cpu().double().numpy()


def with_coordinates(shape: Mesh | Frame, points: Array) -> Any:
    """Replace the shape's (N, 3) points, keeping its dtype and device."""
    moved = torch.from_numpy(points).to(points_of(shape))
    return Mesh(moved, shape.faces) if isinstance(shape, Mesh) else shape.moved(moved)


def on_cpu(shape: Mesh | Frame, points: Array) -> Mesh | Frame:
    """Make a bare mesh or frame on the CPU, from the shape's faces and these (N, 3) points."""
    return Mesh(points, shape.faces.cpu()) if isinstance(shape, Mesh) else Frame(points)


def links_of(shape: Mesh | Frame) -> sparse.csr_array:
    """Build the (N, N) symmetric adjacency of a mesh, or of a frame's own or 8-NN graph."""
    if isinstance(shape, Mesh):
        tails, heads = shape.faces.cpu(), shape.faces.cpu().roll(1, dims=1)
    else:
        heads = (shape.graph or graph_of(shape, _CLOUD_NEIGHBORS)[1]).indices.cpu().long()
        tails = torch.arange(len(shape))[:, None].expand_as(heads)
    ends, count = torch.stack([tails, heads])[:, tails != heads].numpy(), len(points_of(shape))
    links = sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), shape=(count, count))
    return (links + links.T).sign()


def checked_indices(name: str, value: Any, count: int) -> Array:
    """Convert a list of point indices, or a mask of `count` values, to checked (M,) indices."""
    indices = as_tensor(name, value).cpu().numpy()
    if indices.dtype == bool and indices.shape == (count,):
        return np.flatnonzero(indices)
    if indices.ndim != 1 or (len(indices) and indices.dtype.kind not in "iu"):
        raise InputError(
            f"{name} must be a list of point indices or a mask of {count} values, not "
            f"{indices.dtype} of shape {indices.shape}."
        )
    if len(outside := indices[(indices < 0) | (indices >= count)]):
        raise InputError(
            f"{name} has {outside[0]}, which is out of range: the shape has {count} points, "
            "numbered from 0."
        )
    return indices.astype(np.int64)
