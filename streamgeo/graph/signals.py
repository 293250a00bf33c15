"""Values on a graph's nodes: checking them, and putting results back in their form."""

import math
from typing import Any

import torch
from torch import Tensor

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.tensors import as_tensor, float_type


def attribute(frame: Frame, name: str) -> Tensor:
    if name not in frame.attrs:
        raise InputError(
            f"Frame {frame.sequence} has no attribute {name!r}. "
            f"It has: {', '.join(frame.attrs) or 'none'}."
        )
    return frame.attrs[name]


def signal_of(frame: Frame, signal: Any) -> Tensor:
    """(N, C) floats, from values for the frame's points or the name of an attribute."""
    values = attribute(frame, signal) if isinstance(signal, str) else signal
    return columns_of(as_signal(values, len(frame), frame.device))


def as_signal(signal: Any, count: int, device: torch.device, *, name: str = "signal") -> Tensor:
    """(count, ...) `signal` on `device`, as float32, or float64 where that could not hold it."""
    values = as_tensor(name, signal)
    if values.shape[:1] != (count,) or values.is_complex():
        raise InputError(
            f"{name} must be real numbers in {count} rows, not {values.dtype} of shape "
            f"{tuple(values.shape)}."
        )
    return values.to(device, float_type(values))


def columns_of(values: Tensor) -> Tensor:
    """(N, ...) `values` as (N, C)."""
    return values.reshape(len(values), values.shape[1:].numel())


def stored_as(values: Tensor, dtype: torch.dtype) -> Tensor:
    """Float `values` as `dtype`, rounded and held to its range if that is of whole numbers."""
    if dtype == torch.bool:
        return values > 0.5
    if not dtype.is_floating_point:
        # The largest 64-bit integer rounds up to a float64 that would wrap round.
        most = math.nextafter(torch.iinfo(dtype).max + 1, 0)
        values = values.double().round().clamp(torch.iinfo(dtype).min, most)
    return values.to(dtype)
