"""Primitives of networks over a batch of small clouds, each with a graph of its own."""

import torch
from torch import Tensor

from streamgeo.kernels.devices import bf16_autocast
from streamgeo.kernels.dispatch import primitive


def squared_distances(queries: Tensor, points: Tensor) -> Tensor:
    """(B, M, N) between (B, M, F) and (B, N, F) that lie near the origin."""
    with bf16_autocast(points.device, False):
        lengths = queries.square().sum(dim=2, keepdim=True) + points.square().sum(dim=2)[:, None]
        return torch.baddbmm(lengths, queries, points.mT, alpha=-2)


def nearest_in_batch(queries: Tensor, points: Tensor, k: int) -> Tensor:
    """(B, M, k) int64 rows of (B, N, F) `points` nearest each of (B, M, F) `queries`, k <= N."""
    return topk_smallest(squared_distances(queries.detach().float(), points.detach().float()), k)


@primitive
def topk_smallest(scores: Tensor, k: int) -> Tensor:
    """(B, M, k) columns of the least of (B, M, N) float32 `scores`, least first."""
    return scores.topk(k, largest=False).indices


def gather_in_batch(values: Tensor, rows: Tensor) -> Tensor:
    """(B, M, k, C) from (B, N, C) `values` and (B, M, k) `rows`."""
    starts = torch.arange(len(values), device=values.device)[:, None, None] * values.shape[1]
    return values.flatten(0, 1).index_select(0, (rows + starts).flatten()).unflatten(0, rows.shape)


def max_in_batch(values: Tensor, rows: Tensor) -> Tensor:
    """(B, M, C) maxima of (B, N, C) `values` over (B, M, k) `rows`. Gradients flow to `values`."""
    return values.gather(
        1, argmax_in_batch(values.detach().float().contiguous(), rows.contiguous())
    )


@primitive
def argmax_in_batch(values: Tensor, rows: Tensor) -> Tensor:
    """(B, M, C) int64: which of `rows` holds each of those maxima."""
    return rows.gather(2, gather_in_batch(values, rows).argmax(dim=2))
