"""Geodesic distances from landmarks with both forms of their signatures, on the CPU."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from streamgeo.core.graph import Graph
from streamgeo.core.mesh import Mesh
from streamgeo.kernels.cpu.geodesics import sweep_sources
from streamgeo.kernels.geodesics import adjacency


class Views(NamedTuple):
    """Float32 distances and signatures from S landmarks.

    Attributes:
        distances: (S, N), or (0, N) if they were not kept.
        vectors: (S, length) as in `Sweeps`.
        log_vectors: (S, length) the same of the diagram's logarithm, which no scaling changes.
    """

    distances: Tensor
    vectors: Tensor
    log_vectors: Tensor


def view_from(shape: Any, sources: Tensor, length: int, *, keep_distances: bool = False) -> Views:
    """Sweep a mesh, a graph or a symmetric CSR matrix of edge lengths from (S,) `sources`."""
    if isinstance(shape, Mesh | Graph):
        starts, ends, spans = adjacency(shape)
    else:
        starts, ends = shape.indptr.astype(np.uint64), shape.indices.astype(np.uint32)
        spans = shape.data
    distances = torch.empty(len(sources) if keep_distances else 0, len(starts) - 1)
    vectors = torch.zeros(len(sources), 2, length)
    given = starts, ends, np.asarray(spans, np.float64), sources.cpu().long().contiguous()
    unused = np.empty((0, 0)), np.empty((0, 0), np.uint32), np.empty((0, 0, 2))
    sizes = np.empty(len(sources), np.int64)
    sweep_sources(len(sources), 1 + len(sources) // 256, *given, *unused, sizes, distances, vectors)
    return Views(distances, vectors[:, 0].contiguous(), vectors[:, 1].contiguous())
