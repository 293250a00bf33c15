"""Both layers on 16 cells at a time, so that the hidden one never leaves the cache."""

import numpy as np
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array, empty
from streamgeo.kernels.cpu.lanes import LANES, splat
from streamgeo.kernels.cpu.memory import load_from, store_from
from streamgeo.kernels.jit import inline, parallel

TOGETHER = 8


def perceptron(inputs: Tensor, first: Tensor, second: Tensor) -> Tensor:
    outputs = empty((second.shape[1], *inputs.shape[1:]))
    arrays = inputs.contiguous().flatten(1), first.detach(), second.detach(), outputs.flatten(1)
    _run(inputs[0].numel() // LANES, 64, *arrays)
    return outputs


@inline
def apply_layer(
    inputs: Array, at: int, weights: Array, least: float, outputs: Array, to: int
) -> None:
    """Compute eight outputs at once: enough sums in flight to hide the multiplier's latency."""
    count, step = len(weights) - 1, outputs.shape[1]
    for first in range(0, weights.shape[1], TOGETHER):
        w = weights[count, first:]
        a, b, c, d = splat(w[0]), splat(w[1]), splat(w[2]), splat(w[3])
        e, f, g, h = splat(w[4]), splat(w[5]), splat(w[6]), splat(w[7])
        for channel in range(count):
            x, w = load_from(inputs, channel * inputs.shape[1] + at), weights[channel, first:]
            a, b, c, d = a + x * w[0], b + x * w[1], c + x * w[2], d + x * w[3]
            e, f, g, h = e + x * w[4], f + x * w[5], g + x * w[6], h + x * w[7]
        place = first * step + to
        store_from(outputs, place, max(a, least))
        store_from(outputs, place + step, max(b, least))
        store_from(outputs, place + 2 * step, max(c, least))
        store_from(outputs, place + 3 * step, max(d, least))
        store_from(outputs, place + 4 * step, max(e, least))
        store_from(outputs, place + 5 * step, max(f, least))
        store_from(outputs, place + 6 * step, max(g, least))
        store_from(outputs, place + 7 * step, max(h, least))


@parallel
def _run(start: int, stop: int, inputs: Array, first: Array, second: Array, outputs: Array) -> None:
    own = np.empty((len(inputs), LANES), np.float32)
    hidden = np.empty((first.shape[1], LANES), np.float32)
    for at in range(start * LANES, stop * LANES, LANES):
        for channel in range(len(inputs)):
            store_from(own, channel * LANES, load_from(inputs, channel * inputs.shape[1] + at))
        apply_layer(own, 0, first, 0.0, hidden, 0)
        apply_layer(hidden, 0, second, -np.inf, outputs, at)
