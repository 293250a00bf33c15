"""Geodesic distances from landmarks with both forms of their signatures, on the CPU."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from streamgeo.core.graph import Graph
from streamgeo.core.mesh import Mesh
from streamgeo.kernels.cpu.landmarks import sweep_landmarks
from streamgeo.kernels.geodesics import adjacency


class Views(NamedTuple):
    """All float32.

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
    sweep_landmarks(len(sources), 1 + len(sources) // 256, *given, distances, vectors)
    return Views(distances, vectors[:, 0].contiguous(), vectors[:, 1].contiguous())
