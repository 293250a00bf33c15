"""Geodesic persistence diagrams and their stable signatures (Carrière, Oudot and Ovsjanikov)."""

from typing import Any

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.graph import Graph
from streamgeo.core.mesh import Mesh
from streamgeo.core.tensors import as_points, as_tensor
from streamgeo.graph.knn import graph_of


def diagram(shape: Mesh | Frame | Any, source: int) -> Tensor:
    """The persistence diagram of the distance along the shape from point `source`.

    Distances run along a mesh's edges, or both ways along a frame's graph (of 16 neighbours, if
    it has none), over the source's connected component. Each local maximum gives a pair: the
    distance at which it joins a higher one, and its own. The highest gives (0, max).

    Returns:
        (M, 2) float64 births and deaths in metres, the longest bar first.
    """
    edges, points = _linked(shape)
    sources = _checked_sources([options.integer("source", source, least=0)], len(points))
    return kernels.sweep_geodesics(edges, sources).diagrams[0].to(points.device)


def signatures(shape: Mesh | Frame | Any, sources: Any = None, *, length: int = 16) -> Tensor:
    """A vector for the diagram of each of (S,) `sources`, by default every point.

    For each two points of a diagram take the least of their distance and their distances to the
    diagonal; the vector is the largest `length` of those, descending, padded with zeros. It moves
    by at most twice the bottleneck distance. Each source costs one sweep of the shape.

    Returns:
        (S, length) float32, in metres.
    """
    length = options.integer("length", length, most=4096)
    edges, points = _linked(shape)
    sources = _checked_sources(range(len(points)) if sources is None else sources, len(points))
    sources = sources.to(points.device)
    sweeps = kernels.sweep_geodesics(edges, sources, length=length, keep_diagrams=False)
    return sweeps.vectors.to(points.device)


def _linked(shape: Mesh | Frame | Any) -> tuple[Mesh | Graph, Tensor]:
    """What has the shape's edges, and its points."""
    if isinstance(shape, Mesh):
        return shape, shape.vertices
    frame = shape if isinstance(shape, Frame) else Frame(as_points("shape", shape))
    return frame.graph or graph_of(frame)[1], frame.points


def _checked_sources(sources: Any, count: int) -> Tensor:
    rows = as_tensor("sources", sources)
    if rows.ndim != 1 or (len(rows) and (rows.is_floating_point() or rows.dtype == torch.bool)):
        raise InputError(f"sources must be a list of point numbers, not {sources!r}.")
    rows = rows.long()
    outside = rows[(rows < 0) | (rows >= count)]
    if len(outside):
        raise InputError(
            f"source {int(outside[0])} is not a point of this shape, which has {count}, "
            "numbered from 0."
        )
    return rows
