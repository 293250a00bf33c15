"""Geodesic persistence diagrams and their stable signatures (Carrière, Oudot and Ovsjanikov)."""

from typing import Any

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.graph import Graph
from streamgeo.core.mesh import Mesh, Shape, as_shape, merge_duplicate_vertices, points_of
from streamgeo.core.tensors import as_tensor
from streamgeo.graph.knn import graph_of
from streamgeo.kernels.landmarks import view_from


def diagram(shape: Shape, source: int) -> Tensor:
    """Compute the persistence diagram of the geodesic distance from point `source`.

    Distances run along a mesh's edges, or both ways along a frame's graph (of 16 neighbours, if
    it has none), over the source's connected component. Each local maximum gives a pair: the
    distance at which it joins a higher one, and its own. The highest gives (0, max).

    Returns:
        (M, 2) float64 births and deaths in metres, the longest bar first.
    """
    edges, points, sources = _linked(shape, [options.integer("source", source, least=0)])
    return kernels.sweep_geodesics(edges, sources).diagrams[0].to(points.device)


def signatures(
    shape: Shape, sources: Any = None, *, length: int = 16, scale_invariant: bool = False
) -> Tensor:
    """Compute a vector from the diagram of each of (S,) `sources`, by default every point.

    For each two points of a diagram take the least of their distance and their distances to the
    diagonal; the vector is the largest `length` of those, descending, padded with zeros. It moves
    by at most twice the bottleneck distance. Each source costs one sweep of the shape.

    Args:
        scale_invariant: Take the logarithm of the diagram first, so that scaling the shape only
            shifts it. Values under a thousandth of the largest are raised to that.
    Returns:
        (S, length) float32, in metres, or without unit if `scale_invariant`.
    """
    length = options.integer("length", length, most=4096)
    edges, points, sources = _linked(shape, sources)
    if scale_invariant:
        return view_from(edges, sources, length).log_vectors.to(points.device)
    sources = sources.to(points.device)
    sweeps = kernels.sweep_geodesics(edges, sources, length=length, keep_diagrams=False)
    return sweeps.vectors.to(points.device)


def _linked(shape: Shape, sources: Any) -> tuple[Mesh | Graph, Tensor, Tensor]:
    """Get the shape's mesh or graph, its points, and the indices of `sources`, by default all."""
    shape = as_shape(shape)
    points = points_of(shape)
    indices = _checked_sources(range(len(points)) if sources is None else sources, len(points))
    if isinstance(shape, Mesh):
        mesh, firsts = merge_duplicate_vertices(shape)
        return mesh, points, firsts.to(indices.device)[indices]
    return shape.graph or graph_of(shape)[1], points, indices


def _checked_sources(sources: Any, count: int) -> Tensor:
    indices = as_tensor("sources", sources)
    if indices.ndim != 1 or (
        len(indices) and (indices.is_floating_point() or indices.dtype == torch.bool)
    ):
        raise InputError(f"sources must be a list of point numbers, not {sources!r}.")
    indices = indices.long()
    outside = indices[(indices < 0) | (indices >= count)]
    if len(outside):
        raise InputError(
            f"source {int(outside[0])} is not a point of this shape, which has {count}, "
            "numbered from 0."
        )
    return indices
