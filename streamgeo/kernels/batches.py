"""Primitives of networks over a batch of small clouds, each with a graph of its own."""

import torch
from torch import Tensor

from streamgeo.kernels.devices import bf16_autocast
from streamgeo.kernels.dispatch import primitive


def squared_distances(queries: Tensor, points: Tensor) -> Tensor:
    """Compute (B, M, N) squared distances between (B, M, F) and (B, N, F) near the origin."""
    with bf16_autocast(points.device, False):
        lengths = queries.square().sum(dim=2, keepdim=True) + points.square().sum(dim=2)[:, None]
        return torch.baddbmm(lengths, queries, points.mT, alpha=-2)


def nearest_in_batch(queries: Tensor, points: Tensor, k: int) -> Tensor:
    """Find (B, M, k) int64 indices of the (B, N, F) `points` nearest (B, M, F) `queries`."""
    return topk_smallest(squared_distances(queries.detach().float(), points.detach().float()), k)


@primitive
def topk_smallest(scores: Tensor, k: int) -> Tensor:
    """Find the (B, M, k) columns of the smallest (B, M, N) float32 `scores`, smallest first."""
    return scores.topk(k, largest=False).indices


def gather_in_batch(values: Tensor, indices: Tensor) -> Tensor:
    """Gather (B, M, k, C) from (B, N, C) `values` at (B, M, k) `indices`."""
    starts = torch.arange(len(values), device=values.device)[:, None, None] * values.shape[1]
    return (
        values.flatten(0, 1)
        .index_select(0, (indices + starts).flatten())
        .unflatten(0, indices.shape)
    )


def max_in_batch(values: Tensor, indices: Tensor) -> Tensor:
    """Take (B, M, C) maxima of (B, N, C) `values` over (B, M, k) `indices`, with gradients."""
    return values.gather(
        1, argmax_in_batch(values.detach().float().contiguous(), indices.contiguous())
    )


@primitive
def argmax_in_batch(values: Tensor, indices: Tensor) -> Tensor:
    """Find which of `indices` holds each maximum of `max_in_batch`, as (B, M, C) int64."""
    return indices.gather(2, gather_in_batch(values, indices).argmax(dim=2))


@primitive
def linear_relu(values: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Compute relu(values @ weight.T + bias) for (N, C) float32 `values`, with no gradient."""
    return torch.addmm(bias, values, weight.T).relu_()


@primitive
def linear(values: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Compute values @ weight.T + bias for (N, C) float32 `values`, with no gradient."""
    return torch.nn.functional.linear(values, weight, bias)
