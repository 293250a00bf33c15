"""Values on a graph's nodes: checking them, and putting results back in their form."""

import math
from typing import Any

import torch
from torch import Tensor

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.tensors import as_tensor, float_type


def attribute(frame: Frame, name: str) -> Tensor:
    """Get the (N, ...) attribute `name`, or raise an error that lists those the frame has."""
    if name not in frame.attrs:
        raise InputError(
            f"Frame {frame.sequence} has no attribute {name!r}. "
            f"It has: {', '.join(frame.attrs) or 'none'}."
        )
    return frame.attrs[name]


def signal_of(frame: Frame, signal: Any) -> Tensor:
    """Get (N, C) floats from per-point values or from the name of an attribute."""
    values = attribute(frame, signal) if isinstance(signal, str) else signal
    return columns_of(as_signal(values, len(frame), frame.device))


def as_signal(signal: Any, count: int, device: torch.device, *, name: str = "signal") -> Tensor:
    """Convert `signal` to (count, ...) float32 on `device`, or float64 where that is needed."""
    values = as_tensor(name, signal)
    if values.shape[:1] != (count,) or values.is_complex():
        raise InputError(
            f"{name} must be real numbers in {count} rows, not {values.dtype} of shape "
            f"{tuple(values.shape)}."
        )
    return values.to(device, float_type(values))


def columns_of(values: Tensor) -> Tensor:
    """Reshape (N, ...) `values` to (N, C)."""
    return values.reshape(len(values), values.shape[1:].numel())


def stored_as(values: Tensor, dtype: torch.dtype) -> Tensor:
    """Cast float `values` to `dtype`, rounding and clamping them if it is an integer type."""
    if dtype == torch.bool:
        return values > 0.5
    if not dtype.is_floating_point:
        # The largest 64-bit integer rounds up to a float64 that would wrap round.
        most = math.nextafter(torch.iinfo(dtype).max + 1, 0)
        values = values.double().round().clamp(torch.iinfo(dtype).min, most)
    return values.to(dtype)
