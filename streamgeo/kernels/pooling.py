"""Pooling a network's features over each point's neighbours."""

from inspect import unwrap
from typing import Any, NamedTuple

import torch
from torch import Tensor

from streamgeo.kernels.dispatch import primitive

# An edge counts in full until its squared length is within 1 / FADE of the longest one's.
FADE = 2.5
# In units: longer edges are seen as this long, so that a far neighbour swamps nothing.
LONGEST = 4.0
# A "mean" is the sum times this, whatever the number of neighbours.
MEAN_SCALE = 1 / 8
TINY = 1e-30


class Edges(NamedTuple):
    """A k-NN graph with its points.

    Attributes:
        points: (N, 3).
        indices, distances: (N, k), as from `nearest_neighbors`.
        units: (N,) float32 lengths above 0, in which each point measures its edges.
    """

    points: Tensor
    indices: Tensor
    distances: Tensor
    units: Tensor


def edge_taper(distances: Tensor) -> Tensor:
    """Compute (N, k) weights for sorted `distances`, from 1 down to 0 for the last.

    So a neighbour comes and goes without a jump, and ties cannot matter.
    """
    return (FADE - FADE * (distances / (distances[:, -1:] + TINY)).square()).clamp(0, 1)


def pool_neighbors(values: Tensor, slopes: Tensor, graph: Edges, *, mean: bool) -> Tensor:
    """Pool taper * relu(values[j] + edge @ slopes) over neighbours j: (N, C) maxima or means.

    An edge is the offset to j and its length. Gradients flow to `values` and `slopes`.

    Args:
        values: (N, C), with C a power of two, 16 or more.
        slopes: (4, C) float32.
    """
    graph = Edges(*(part.contiguous() for part in graph))
    return _Pool.apply(values.contiguous(), slopes.contiguous(), graph, mean)


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, slopes: Tensor, graph: Edges, mean: bool) -> Tensor:
        context.given = values.detach(), slopes.detach(), graph, mean
        return pooled(*context.given)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        return *pooled_gradients(gradients[0].contiguous(), *context.given), None, None


@primitive
def pooled(values: Tensor, slopes: Tensor, graph: Edges, mean: bool) -> Tensor:
    """Run the forward pass of `pool_neighbors`."""
    points, indices, distances, units = graph
    offsets = (points[indices] - points[:, None]).float()
    scales = torch.maximum(units[:, None], distances / LONGEST)
    edges = torch.cat([offsets, distances[..., None]], dim=2) / scales[..., None]
    terms = (values[indices] + edges @ slopes).relu() * edge_taper(distances)[..., None]
    return (MEAN_SCALE * terms.sum(dim=1) if mean else terms.amax(dim=1)).to(values.dtype)


@primitive
@torch.enable_grad()
def pooled_gradients(
    gradient: Tensor, values: Tensor, slopes: Tensor, graph: Edges, mean: bool
) -> Any:
    """Compute the gradients of `values` and `slopes` from that of `pooled`."""
    inputs = values.detach().requires_grad_(), slopes.detach().requires_grad_()
    return torch.autograd.grad(unwrap(pooled)(*inputs, graph, mean), inputs, gradient)
