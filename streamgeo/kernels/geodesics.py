"""Persistence of the geodesic distance from each of several sources.

Union-find is serial, so it always runs on the CPU, one source a thread. The distances come from
Dijkstra's search there too, unless there are many sources and they are on a GPU.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from streamgeo.core.graph import Graph
from streamgeo.core.mesh import Mesh
from streamgeo.kernels.cpu.geodesics import sweep_sources, undirected
from streamgeo.kernels.paths import geodesic_distances

_MANY_SOURCES = 128
_VALUES_AT_ONCE = 2**22


class Sweeps(NamedTuple):
    """The persistence of the geodesic distance from S sources.

    Attributes:
        diagrams: For each source, (M, 2) float64 births and deaths, the longest bar first.
        vectors: (S, length) float32 largest values of min(|p - q|, d(p), d(q)) over the pairs of
            each diagram's points, with d the distance to the diagonal, all in the maximum norm.
    """

    diagrams: tuple[Tensor, ...]
    vectors: Tensor


def sweep_geodesics(
    shape: Graph | Mesh, sources: Tensor, *, length: int = 0, keep_diagrams: bool = True
) -> Sweeps:
    """Sweep a graph's or a mesh's edges, both ways, from (S,) `sources`. Results are on the CPU."""
    graph, starts = adjacency(shape), sources.cpu().long().contiguous()
    count = len(graph[0]) - 1
    # Untouched pages cost nothing, so each diagram gets room for the most that it could hold.
    pairs = np.empty((len(sources) if keep_diagrams else 0, count, 2))
    sizes, vectors = np.empty(len(sources), np.int64), torch.zeros(len(sources), 1, length)
    for part, *known in _distances(graph, sources):
        given = *graph, starts[part], *known, pairs[part], sizes[part]
        sweep_sources(
            len(sizes[part]), 1 + len(sizes[part]) // 256, *given, torch.empty(0, 0), vectors[part]
        )
    diagrams = (rows[:size].copy() for rows, size in zip(pairs, sizes, strict=False))
    return Sweeps(tuple(map(torch.from_numpy, diagrams)), vectors[:, 0])


def adjacency(shape: Graph | Mesh) -> tuple[Any, ...]:
    """List the edges both ways, as NumPy CSR: (N + 1,) starts, then (E,) ends and lengths."""
    edges = _mesh_edges(shape) if isinstance(shape, Mesh) else _graph_edges(shape)
    return undirected(*(part.cpu().contiguous().numpy() for part in edges))


def _distances(graph: tuple[Any, ...], sources: Tensor) -> Iterator[tuple[slice, Any, Any]]:
    """Runs of sources with (S, N) distances and nodes in order; empty if the CPU finds them."""
    if not sources.is_cuda or len(sources) < _MANY_SOURCES:
        yield slice(None), np.empty((0, 0)), np.empty((0, 0), np.uint32)
        return
    arrays = graph[0].view(np.int64), graph[1].view(np.int32), graph[2]
    edges = [torch.from_numpy(array).to(sources.device) for array in arrays]
    step = max(1, _VALUES_AT_ONCE // len(graph[0]))
    for first in range(0, len(sources), step):
        distances = geodesic_distances(edges[0], edges[1], edges[2], sources[first : first + step])
        order = distances.argsort(dim=1).int().cpu().numpy().view(np.uint32)
        yield slice(first, first + step), distances.cpu().numpy(), order


def _graph_edges(graph: Graph) -> tuple[Tensor, ...]:
    """(R,) tails, (R, k) heads and lengths, and (N,) radii within which a node lists all others."""
    count = len(graph.indices)
    radii = graph.distances[:, -1] if graph.k else torch.zeros(count)
    return torch.arange(count, dtype=torch.int32), graph.indices, graph.distances, radii


def _mesh_edges(mesh: Mesh) -> tuple[Tensor, ...]:
    vertices, corners = mesh.vertices.cpu().double(), mesh.faces.cpu()
    following = corners.roll(1, dims=1)
    low, high = torch.minimum(corners, following), torch.maximum(corners, following)
    ordered = np.sort((low << 32 | high)[low < high].numpy())
    keys = torch.from_numpy(ordered[np.diff(ordered, prepend=-1) > 0])
    tails, heads = (keys >> 32).int(), keys.int()
    lengths = (vertices.index_select(0, tails) - vertices.index_select(0, heads)).norm(dim=1)
    return tails, heads[:, None], lengths[:, None], vertices.new_zeros(len(vertices))
