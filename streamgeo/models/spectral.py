"""Spectral graph convolution as a torch layer."""

from typing import Any

import torch
from torch import Tensor, nn

from streamgeo import kernels
from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.graph import Graph
from streamgeo.graph.laplacians import Laplacian


def batch_graph(clouds: Tensor, k: int = 9) -> Graph:
    """Build one k-NN graph on (B, P, 3) `clouds`, with no edge between two clouds."""
    k = options.integer("k", k)
    if not isinstance(clouds, Tensor) or clouds.shape[2:] != (3,) or len(clouds) == 0:
        raise InputError("clouds must be a (B, P, 3) tensor. For one cloud use graph.knn_graph.")
    found = [kernels.nearest_neighbors(cloud, k) for cloud in clouds.detach()]
    rows = [indices + number * clouds.shape[1] for number, (indices, _) in enumerate(found)]
    return Graph(torch.cat(rows), torch.cat([distances for _, distances in found]))


class ChebyshevConv(nn.Module):
    """A learned filter for each pair of channels (Defferrard, Bresson and Vandergheynst, 2016).

    It gives the sum of T_n(L - I) x W_n for n from 0 to `order`, plus a bias, where T_n is a
    Chebyshev polynomial and L the normalised Laplacian. So it reaches `order` edges far.
    """

    def __init__(self, inputs: int, outputs: int, *, order: int = 3) -> None:
        super().__init__()
        self.inputs = options.integer("inputs", inputs)
        self.order = options.integer("order", order, least=0, most=100)
        self.linear = nn.Linear(inputs * (order + 1), options.integer("outputs", outputs))

    def forward(self, features: Tensor, graph: Frame | Graph | Laplacian) -> Tensor:
        """Filter (..., inputs) `features`, a row for each point of `graph`, to (..., outputs).

        Layers on one graph can share a `graph.Laplacian(graph, "normalized")`.
        """
        laplacian = graph if isinstance(graph, Laplacian) else Laplacian(graph, "normalized")
        options.choice("The Laplacian's kind", laplacian.kind, ["normalized"])
        if features.shape[-1] != self.inputs or features.shape[:-1].numel() != len(laplacian):
            raise InputError(
                f"features must have {self.inputs} values for each of the graph's "
                f"{len(laplacian)} points, not shape {tuple(features.shape)}."
            )
        terms = [features.reshape(-1, self.inputs)]
        for degree in range(self.order):
            shifted = _Product.apply(terms[-1], laplacian) - terms[-1]
            terms.append(2 * shifted - terms[-2] if degree else shifted)
        return self.linear(torch.cat(terms, dim=1)).unflatten(0, features.shape[:-1])


class _Product(torch.autograd.Function):
    """The Laplacian is symmetric, so its kernel serves for the gradient too."""

    @staticmethod
    def forward(context: Any, values: Tensor, laplacian: Laplacian) -> Tensor:
        context.laplacian = laplacian
        return (laplacian @ values).to(values.dtype)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return _Product.apply(gradients[0], context.laplacian), None
