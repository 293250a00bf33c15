"""Persistence of the geodesic distance from each of several sources.

Union-find is serial, so this primitive always runs on the CPU, one source a thread.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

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
    count: int,
    tails: Tensor,
    heads: Tensor,
    lengths: Tensor,
    sources: Tensor,
    *,
    length: int = 0,
    keep_diagrams: bool = True,
) -> Sweeps:
    """Sweep a graph of `count` nodes from each of (S,) `sources`. The results are on the CPU.

    Args:
        tails: (R,) nodes, each joined both ways to its row of `heads`; repeats are harmless.
        heads: (R, k) nodes.
        lengths: (R, k) lengths of those edges.
    """
    edges = tails.int(), heads.int(), lengths.double()
    graph = undirected(count, *(part.cpu().contiguous().numpy() for part in edges))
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
