"""Persistence of the geodesic distance from each of several sources.

Union-find is serial, so this primitive always runs on the CPU, one source a thread.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from streamgeo.core.graph import Graph
from streamgeo.core.mesh import Mesh
from streamgeo.kernels.cpu.geodesics import sweep_sources, undirected


class Sweeps(NamedTuple):
    """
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
    edges = _mesh_edges(shape) if isinstance(shape, Mesh) else _graph_edges(shape)
    graph = undirected(*(part.cpu().contiguous().numpy() for part in edges))
    count = len(edges[-1])
    # Untouched pages cost nothing, so each diagram gets room for the most that it could hold.
    pairs = np.empty((len(sources) if keep_diagrams else 0, count, 2))
    sizes = np.empty(len(sources), np.int64)
    vectors = np.zeros((len(sources), length), np.float32)
    starts = sources.cpu().long().contiguous()
    sweep_sources(len(sources), 1 + len(sources) // 256, *graph, starts, pairs, sizes, vectors)
    diagrams = (
        torch.from_numpy(rows[:size].copy()) for rows, size in zip(pairs, sizes, strict=False)
    )
    return Sweeps(tuple(diagrams), torch.from_numpy(vectors))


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
