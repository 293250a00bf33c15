"""All the layers on one cloud at a time, which so never leaves the cache."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor, nn

from streamgeo.kernels import mixing
from streamgeo.kernels.cpu.arrays import Array, empty
from streamgeo.kernels.cpu.lanes import LANES, splat
from streamgeo.kernels.cpu.memory import load_from, store_from
from streamgeo.kernels.cpu.perceptron import TOGETHER, apply_layer
from streamgeo.kernels.dispatch import torch_form
from streamgeo.kernels.jit import inline, parallel


def mixed_nodes(
    nodes: Tensor, places: Tensor, layers: Sequence[nn.Module], radii: Sequence[float]
) -> Tensor:
    matrices = tuple(map(_folded, layers))
    if any(matrix.shape[1] % TOGETHER for matrix in matrices):
        return torch_form(mixing.mixed_nodes)(nodes, places, layers, radii)
    all_radii = np.array([0.0] * (len(layers) - len(radii)) + [*radii], np.float32)
    outputs = empty((len(nodes), matrices[-1].shape[1], nodes.shape[1]))
    _mix(len(nodes), 1, nodes.mT.contiguous(), places.mT.contiguous(), matrices, all_radii, outputs)
    return outputs.mT


def _folded(layer: nn.Module) -> Array:
    """Join a layer's linear map and normalisations in an (I + 1, O) matrix, with the bias last."""
    before, matrix = None, np.empty((0, 0), np.float32)
    for part in layer.modules():
        if isinstance(part, nn.Linear):
            weight = part.weight.detach().numpy().T
            matrix = np.empty((len(weight) + 1, weight.shape[1]), np.float32)
            matrix[:-1] = weight if before is None else before[0][:, None] * weight
            matrix[-1] = 0 if before is None else before[1] @ weight
        elif isinstance(part, nn.BatchNorm1d):
            values = part.weight, part.bias, part.running_mean, part.running_var
            gain, bias, mean, variance = (x.detach().numpy() for x in values if x is not None)
            scales = gain / np.sqrt(variance + part.eps)
            shifts = bias - scales * mean
            if len(matrix):
                matrix *= scales
                matrix[-1] += shifts
            else:
                before = scales, shifts
    return matrix


@inline
def _nearness(places: Array, at: int, radius: float, weights: Array) -> None:
    """Fill (C, 16) `weights` of all the (3, C) `places` for the 16 from `at`, summing to 1."""
    count, total = places.shape[1], splat(np.float32(0))
    x, y, z = (
        load_from(places, at),
        load_from(places, count + at),
        load_from(places, 2 * count + at),
    )
    for n in range(count):
        dx, dy, dz = x - places[0, n], y - places[1, n], z - places[2, n]
        weight = max(radius * radius - dx * dx - dy * dy - dz * dz, 0)
        store_from(weights, n * LANES, weight)
        total += weight
    share = 1 / total
    for n in range(count):
        store_from(weights, n * LANES, load_from(weights, n * LANES) * share)


@parallel
def _mix(
    start: int,
    stop: int,
    nodes: Array,
    places: Array,
    matrices: tuple[Array, ...],
    radii: Array,
    outputs: Array,
) -> None:
    count, rows = nodes.shape[2], 0
    for matrix in matrices:
        rows = max(rows, len(matrix))
    # The nodes serve as a layer's matrix when they are mixed, and a spare column as its bias.
    buffers = np.zeros((2, rows, count + LANES), np.float32)
    weights = np.empty((count, LANES), np.float32)
    for cloud in range(start, stop):
        inputs = nodes[cloud]
        for n, matrix in enumerate(matrices):
            results = outputs[cloud] if n == len(matrices) - 1 else buffers[n % 2]
            half = len(matrix) // 2
            for at in range(0, count, LANES):
                if radii[n]:
                    _nearness(places[cloud], at, radii[n], weights)
                    apply_layer(weights, 0, inputs[:half, : count + 1].T, 0.0, inputs[half:], at)
                apply_layer(inputs, at, matrix, 0.0, results, at)
            inputs = results
