"""What the classifiers' architectures are built from."""

from typing import Any

import torch
from torch import Tensor, nn


class Encoder(nn.Module):
    """From (B, P, 3) normalised clouds and (B, 1) log sizes to (B, `features`).

    A subclass is built from P and its options. Every prefix of a cloud is an even sample of it.

    Attributes:
        settings: The options that rebuild it.
        embedding: Width of the layer between it and the logits.
        sees_heading: Whether turning a cloud about z changes the result.
        early_features: Those of its features that training has bent least to the classes.
    """

    sees_heading = True
    early_features = slice(None)

    def __init__(self, settings: dict[str, Any], *, features: int, embedding: int) -> None:
        super().__init__()
        self.settings, self.features, self.embedding = settings, features, embedding


def dense(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU(inplace=True)
    )


def on_rows(layer: nn.Module, values: Tensor) -> Tensor:
    """A layer for (N, C) applied to (..., C)."""
    return layer(values.flatten(0, -2)).unflatten(0, values.shape[:-1])


def pooled(nodes: Tensor) -> Tensor:
    """(B, 2 C) maximum and mean of (B, N, C)."""
    # `max` has the cheaper gradient, and `amax` the cheaper value.
    most = nodes.max(dim=1).values if nodes.requires_grad else nodes.amax(dim=1)
    return torch.cat([most, nodes.mean(dim=1)], dim=1)
