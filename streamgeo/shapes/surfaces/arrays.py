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
    """The shape's (N, 3) points in float64."""
    return points_of(shape).cpu().double().numpy()


def with_coordinates(shape: Mesh | Frame, points: Array) -> Any:
    """The mesh or frame with these (N, 3) points, in its own dtype and on its own device."""
    moved = torch.from_numpy(points).to(points_of(shape))
    return Mesh(moved, shape.faces) if isinstance(shape, Mesh) else shape.moved(moved)


def on_cpu(shape: Mesh | Frame, points: Array) -> Mesh | Frame:
    """The shape with these (N, 3) float64 points, and nothing else of it."""
    return Mesh(points, shape.faces.cpu()) if isinstance(shape, Mesh) else Frame(points)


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
