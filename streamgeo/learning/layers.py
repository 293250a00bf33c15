"""What the networks are built from."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, cast

import torch
from torch import Tensor, nn

from streamgeo.kernels import batches


class Encoder(nn.Module):
    """A network from (B, P, 3) normalised clouds and (B, 1) log sizes to (B, `features`).

    A subclass is built from P and its options. Every prefix of a cloud is an even sample of it.

    Attributes:
        settings: The options that rebuild it.
        embedding: Width of the layer between it and the logits.
        needs_turns: Whether training has to turn clouds about z, to teach it to ignore heading.
        early_features: Those of its features that training has bent least to the classes.
    """

    needs_turns = True
    early_features = slice(None)

    def __init__(self, settings: dict[str, Any], *, features: int, embedding: int) -> None:
        super().__init__()
        self.settings, self.features, self.embedding = settings, features, embedding


def perceptron(*widths: int, activation: Callable[[], nn.Module] = nn.SiLU) -> nn.Sequential:
    """Build linear layers from each of `widths` to the next, with an `activation` between them."""
    layers = [part for pair in pairwise(widths) for part in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


class _Dense(nn.Sequential):
    def forward(self, values: Tensor) -> Tensor:
        if self.training or torch.is_grad_enabled() or values.dtype != torch.float32:
            return super().forward(values)
        # In use the normalisation is a scale and a shift, which the product takes in.
        linear, norm = cast(tuple[Any, Any], (self[0], self[1]))
        scales = norm.weight * (norm.running_var + norm.eps).rsqrt()
        shifts = norm.bias - scales * norm.running_mean
        return batches.linear_relu(values, linear.weight * scales[:, None], shifts)


def dense(inputs: int, outputs: int) -> nn.Module:
    """Build one layer with batch normalisation, for networks that see many points at once."""
    return _Dense(
        nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU(inplace=True)
    )


def per_point(layer: nn.Module, values: Tensor) -> Tensor:
    """Apply a layer for (N, C) to (..., C)."""
    return layer(values.flatten(0, -2)).unflatten(0, values.shape[:-1])


def pooled(nodes: Tensor) -> Tensor:
    """Pool (B, N, C) features into their (B, 2 C) maximum and mean."""
    # `max` has the cheaper gradient, and `amax` the cheaper value.
    most = nodes.max(dim=1).values if nodes.requires_grad else nodes.amax(dim=1)
    return torch.cat([most, nodes.mean(dim=1)], dim=1)


class Level(nn.Module):
    """A max over the (B, M, k) neighbours of the first M nodes, and a residual block."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.own, self.theirs = (nn.Linear(inputs, outputs, bias=False) for _ in range(2))
        self.norm = nn.BatchNorm1d(outputs)
        self.block = nn.Sequential(
            dense(outputs, outputs),
            nn.Linear(outputs, outputs, bias=False),
            nn.BatchNorm1d(outputs),
        )

    def forward(self, nodes: Tensor, indices: Tensor) -> Tensor:
        own = self.own(nodes[:, : indices.shape[1]].contiguous())
        nodes = per_point(
            self.norm, batches.max_in_batch(self.theirs(nodes), indices) + own
        ).relu_()
        return (nodes + per_point(self.block, nodes)).relu_()


def descriptors(moments: Tensor) -> Tensor:
    """Turn (B, S, 10, C) local moments into (B, C, 13 S) descriptors of position and shape."""
    weight, mean, covariance = moments.split([1, 3, 6], dim=2)
    trace = covariance[:, :, :3].sum(dim=2, keepdim=True) + 1e-4
    covariance = covariance / trace
    xx, yy, zz, xy, xz, yz = covariance.split(1, dim=2)
    # Together these two fix the eigenvalues: one is zero on a line and the other on a plane.
    minor = yy * zz - yz * yz
    breadth = minor + xx * (yy + zz) - xy * xy - xz * xz
    volume = xx * minor + xy * (2 * xz * yz - xy * zz) - xz * xz * yy
    roots = (torch.cat([trace, breadth, volume], dim=2).relu() + 1e-6).sqrt()
    return torch.cat([weight.log(), mean, covariance, roots], dim=2).flatten(1, 2).mT
