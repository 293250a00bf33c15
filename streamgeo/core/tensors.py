"""Turning what users pass in into tensors, and indexing tensors of any dtype."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from streamgeo.core.errors import InputError
from streamgeo.core.threads import serial_torch

Array = NDArray[Any]

# Squared distances between points this far out still fit float32.
MAX_COORDINATE = 1e18

_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


def as_tensor(name: str, value: Any, *, copy: bool = False) -> Tensor:
    """Convert `value` to a contiguous tensor, which shares no memory with it if `copy` is set."""
    if isinstance(value, Tensor):
        value = value.detach()
        return value.clone(memory_format=torch.contiguous_format) if copy else value.contiguous()
    if hasattr(value, "with_points"):  # NumPy would take a frame's points, and lose the rest.
        raise InputError(f"{name} must be a rectangular array, not a frame. Give its `points`.")
    try:
        # Masked values are missing ones, which np.asarray would bring back.
        array = np.ma.filled(value * 1.0, np.nan) if np.ma.is_masked(value) else np.asarray(value)
        # torch takes neither read-only, reversed nor byte-swapped arrays.
        native = np.dtype(array.dtype.newbyteorder("=").str)
        plain = array.flags.writeable and min(array.strides, default=0) >= 0
        array = np.array(array, dtype=native, order="C", copy=True if copy or not plain else None)
        # The view gives C's two names for uint64 the one that torch knows.
        return torch.from_numpy(array.view(native))
    except (TypeError, ValueError) as error:
        found = f"an array of {value.dtype}" if isinstance(value, np.ndarray) else repr(value)
        raise InputError(
            f"{name} must be a rectangular array of numbers of up to 64 bits, not {found:.80}."
        ) from error


def as_coordinates(name: str, value: Any, *, copy: bool = False) -> Tensor:
    """Convert `value` to (N, 3) float32, or float64 where float32 could not hold it."""
    points = as_tensor(name, value, copy=copy)
    if points.shape == (0,):
        points = points.reshape(0, 3)
    if points.ndim != 2 or points.shape[1] != 3:
        raise InputError(
            f"{name} must have shape (N, 3), not {tuple(points.shape)}. "
            "Give one row of x, y, z a point, and any other columns as attributes."
        )
    if points.is_complex() or points.dtype == torch.bool:
        raise InputError(f"{name} must be real numbers, not {points.dtype}.")
    return points.to(float_type(points))


def float_type(values: Tensor) -> torch.dtype:
    """Choose float32 if that holds every value of this dtype, and otherwise float64."""
    fits = values.dtype == torch.float32 or values.element_size() < 4
    return torch.float32 if fits else torch.float64


@serial_torch
def finite_indices(name: str, points: Tensor) -> Tensor | None:
    """Find the (M,) indices of the finite ones among (N, 3) `points`; None if all are finite."""
    # One pass settles nearly every cloud: NaN, infinity and far points all spoil the sum.
    flat = points.reshape(-1)
    if float(flat.dot(flat)) <= MAX_COORDINATE**2:
        return None
    reach = points.abs().amax(dim=1)
    indices = true_indices(reach.isfinite())
    if (reach[indices] > MAX_COORDINATE).any():
        raise InputError(
            f"{name} has a coordinate of {float(reach[indices].max()):.3g}, past the limit of "
            f"{MAX_COORDINATE:.0e}. If such values mark missing points, set them to NaN."
        )
    return None if len(indices) == len(points) else indices


def as_points(name: str, value: Any) -> Tensor:
    """Convert `value` to (N, 3) coordinates, refusing NaN and infinity."""
    points = as_coordinates(name, value)
    if finite_indices(name, points) is not None:
        raise InputError(f"{name} holds NaN or infinity. sg.Frame({name}) drops such points.")
    return points


def as_attr(name: str, value: Any, owners: Tensor, noun: str = "points") -> Tensor:
    """Copy `value` to the device of (N, ...) `owners`, checking that it is (N, ...) too."""
    values = as_tensor(name, value, copy=True)
    if values.shape[:1] != owners.shape[:1]:
        raise InputError(
            f"{name} has shape {tuple(values.shape)}, but needs one row for each of the "
            f"{len(owners)} {noun}."
        )
    return values.to(owners.device)


def as_attrs(
    attrs: Mapping[str, Any] | None, owners: Tensor, noun: str = "points", option: str = "attrs"
) -> dict[str, Tensor]:
    """Apply `as_attr` to each of the named arrays that the argument `option` gave."""
    attrs = {} if attrs is None else attrs
    if not isinstance(attrs, Mapping) or not all(isinstance(name, str) for name in attrs):
        raise InputError(f'{option} must map names to arrays, as in {{"intensity": values}}.')
    return {name: as_attr(f"{option}[{name!r}]", attrs[name], owners, noun) for name in attrs}


def signed_view(values: Tensor) -> Tensor:
    """View wide unsigned integers as signed ones, which torch can index and sort."""
    return values.view(_SIGNED.get(values.dtype, values.dtype))


def true_indices(mask: Tensor) -> Tensor:
    """Find the (M,) indices where (N,) `mask` is true."""
    # On a CPU, NumPy is ten times as fast.
    return torch.from_numpy(np.flatnonzero(mask.numpy())) if mask.is_cpu else mask.nonzero()[:, 0]


def take_indices(values: Tensor, indices: Tensor) -> Tensor:
    """Gather `values[indices]` for (M,) indices, whatever the dtype."""
    return signed_view(values).index_select(0, indices).view(values.dtype)
