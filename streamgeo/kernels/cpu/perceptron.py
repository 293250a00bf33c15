"""Both layers on 16 cells at a time, so that the hidden one never leaves the cache."""

from typing import Any

import numpy as np
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array, empty
from streamgeo.kernels.cpu.lanes import LANES, has_avx512, splat
from streamgeo.kernels.cpu.memory import load_from, store_from
from streamgeo.kernels.jit import inline, parallel

TOGETHER = 8


def perceptron(inputs: Tensor, first: Tensor, second: Tensor) -> Tensor:
    outputs = empty((second.shape[1], *inputs.shape[1:]))
    arrays = inputs.contiguous().flatten(1), first.detach(), second.detach(), outputs.flatten(1)
    _run(inputs[0].numel() // LANES, 64, *arrays)
    return outputs


@inline
def _biases(weights: Array, first: int) -> Any:
    w = weights[len(weights) - 1, first:]
    return splat(w[0]), splat(w[1]), splat(w[2]), splat(w[3])


@inline
def _add_products(sums: Any, x: Any, w: Array) -> Any:
    return sums[0] + x * w[0], sums[1] + x * w[1], sums[2] + x * w[2], sums[3] + x * w[3]


@inline
def _store_sums(outputs: Array, first: int, to: int, sums: Any, least: float) -> None:
    step = outputs.shape[1]
    store_from(outputs, first * step + to, max(sums[0], least))
    store_from(outputs, (first + 1) * step + to, max(sums[1], least))
    store_from(outputs, (first + 2) * step + to, max(sums[2], least))
    store_from(outputs, (first + 3) * step + to, max(sums[3], least))


@inline
def apply_layer(
    inputs: Array, at: int, weights: Array, least: float, outputs: Array, to: int
) -> None:
    """Keep enough sums in flight to hide the multiplier's latency, and no more than fit registers.

    That is eight outputs with AVX-512, and otherwise four.
    """
    apart = 4 if has_avx512() else 0
    for first in range(0, weights.shape[1], 4 + apart):
        low, high = _biases(weights, first), _biases(weights, first + apart)
        for channel in range(len(weights) - 1):
            x, w = load_from(inputs, channel * inputs.shape[1] + at), weights[channel, first:]
            low, high = _add_products(low, x, w), _add_products(high, x, w[apart:])
        _store_sums(outputs, first, to, low, least)
        if apart:
            _store_sums(outputs, first + apart, to, high, least)


@parallel
def _run(start: int, stop: int, inputs: Array, first: Array, second: Array, outputs: Array) -> None:
    own = np.empty((len(inputs), LANES), np.float32)
    hidden = np.empty((first.shape[1], LANES), np.float32)
    for at in range(start * LANES, stop * LANES, LANES):
        for channel in range(len(inputs)):
            store_from(own, channel * LANES, load_from(inputs, channel * inputs.shape[1] + at))
        apply_layer(own, 0, first, 0.0, hidden, 0)
        apply_layer(hidden, 0, second, -np.inf, outputs, at)
