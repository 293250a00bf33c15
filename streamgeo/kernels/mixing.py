"""The layers of a network that mix each node of a small cloud with those around it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from streamgeo.kernels.batches import squared_distances
from streamgeo.kernels.dispatch import primitive


@primitive
def mixed_nodes(
    nodes: Tensor, places: Tensor, layers: Sequence[nn.Module], radii: Sequence[float]
) -> Tensor:
    """Pass (B, C, I) `nodes` through `layers`, to (B, C, O). Only the torch form can be trained.

    Args:
        places: (B, C, 3) float32, with C a multiple of 16.
        layers: Each is a linear map with no bias, between any batch normalisations, then a ReLU.
        radii: One for each of the last layers, which also get the mean of the nodes within it,
            weighted by radius^2 - distance^2.
    """
    squared = squared_distances(places, places)
    for layer, radius in zip(layers, [0.0] * (len(layers) - len(radii)) + [*radii], strict=True):
        if radius:
            weights = (radius**2 - squared).relu()
            nodes = torch.cat([nodes, (weights / weights.sum(dim=2, keepdim=True)) @ nodes], dim=2)
        nodes = layer(nodes.flatten(0, 1)).unflatten(0, nodes.shape[:2])
    return nodes
