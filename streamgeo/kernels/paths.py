"""Shortest paths from many sources at once, by relaxing every edge until nothing changes."""

import torch
from torch import Tensor

from streamgeo.kernels.dispatch import primitive

# The host checks for convergence only this often.
_SWEEPS_PER_CHECK = 32


def geodesic_distances(starts: Tensor, ends: Tensor, spans: Tensor, sources: Tensor) -> Tensor:
    """Compute (S, N) float64 distances from (S,) `sources`; infinite where there is no path.

    Node i has the edges from `starts[i]` to `starts[i + 1]`, to int32 `ends`, of lengths `spans`.
    """
    shape = len(starts) - 1, len(sources)
    distances = spans.new_full(shape, torch.inf, dtype=torch.float64).scatter_(0, sources[None], 0)
    while True:
        before = distances.clone()
        relax_edges(distances, starts, ends, spans, _SWEEPS_PER_CHECK)
        if torch.equal(distances, before):
            return distances.T.contiguous()


@primitive
def relax_edges(
    distances: Tensor, starts: Tensor, ends: Tensor, spans: Tensor, sweeps: int
) -> None:
    """Lower (N, S) `distances` along every edge, at least `sweeps` times."""
    tails = torch.repeat_interleave(starts.diff(), output_size=len(ends))
    tails = tails[:, None].expand(-1, distances.shape[1])
    for _ in range(sweeps):
        distances.scatter_reduce_(0, tails, distances[ends] + spans[:, None], "amin")
