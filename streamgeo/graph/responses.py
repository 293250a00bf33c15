"""Common filters, as functions from a tensor of graph frequencies to their gains.

Frequencies run from 0 to 2 under the normalised and random-walk Laplacians.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from streamgeo.core import options
from streamgeo.core.errors import InputError

Response = Callable[[Tensor], Tensor]


def low_pass(cutoff: float) -> Response:
    """Make a response of 1 at frequency 0, a half at `cutoff`. Its flat start limits shrinkage."""
    cutoff = options.positive("cutoff", cutoff)
    return lambda frequencies: torch.exp2(-((frequencies / cutoff) ** 4))


def high_pass(cutoff: float) -> Response:
    """Make the response that keeps what `low_pass` removes."""
    low = low_pass(cutoff)
    return lambda frequencies: 1 - low(frequencies)


def band_pass(low: float, high: float) -> Response:
    """Make the response that keeps what `low_pass(high)` keeps and `low_pass(low)` does not."""
    if options.positive("low", low) >= options.positive("high", high):
        raise InputError(f"low={low} must be below high={high}: swap them.")
    narrow, wide = low_pass(low), low_pass(high)
    return lambda frequencies: wide(frequencies) - narrow(frequencies)


def heat(time: float) -> Response:
    """Make the response exp(-time * f): diffusion along the edges."""
    time = options.number("time", time, least=0)
    return lambda frequencies: torch.exp(-time * frequencies)


def tikhonov(strength: float) -> Response:
    """Make the response 1 / (1 + strength * f), minimising |x - signal|^2 + strength * x' L x."""
    strength = options.number("strength", strength, least=0)
    return lambda frequencies: 1 / (1 + strength * frequencies)


def wavelets(bands: int = 4, *, top: float = 1.0) -> Response:
    """Make a bank of `bands` filters an octave apart, coarsest first, whose gains sum to 1.

    The last passes what is above `top`.
    """
    bands, top = options.integer("bands", bands, least=2, most=10), options.positive("top", top)
    lows = [low_pass(top / 2**octave) for octave in reversed(range(bands - 1))]

    def gains(frequencies: Tensor) -> Tensor:
        nothing = torch.zeros_like(frequencies)
        nested = [nothing, *(low(frequencies) for low in lows), nothing + 1]
        return torch.stack(nested, dim=1).diff(dim=1)

    return gains
