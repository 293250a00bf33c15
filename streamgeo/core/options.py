"""Checks of options, made where a function is called or an operator is built."""

import math
import sys
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from streamgeo.core.errors import InputError
from streamgeo.core.text import suggestion

Choice = TypeVar("Choice")

# Compared with, since math.isfinite overflows on a long integer.
_GREATEST = sys.float_info.max


def integer(name: str, value: Any, *, least: int = 1, most: float = math.inf) -> int:
    """Check that `value` is a whole number from `least` to `most`, and return it as an int."""
    value = _scalar(value)
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise InputError(f"{name} must be a whole number {span}, not {value!r}.")
    return int(value)


def number(name: str, value: Any, *, least: float = -math.inf, most: float = math.inf) -> float:
    """Check that `value` is a finite number from `least` to `most`, and return it as a float."""
    value = _scalar(value)
    if not _is_finite(value) or not least <= value <= most:
        raise InputError(f"{name} must be a finite number from {least} to {most}, not {value!r}.")
    return float(value)


def positive(name: str, value: Any) -> float:
    """Check that `value` is a finite number above zero, and return it as a float."""
    value = _scalar(value)
    if not _is_finite(value) or value <= 0:
        raise InputError(f"{name} must be a finite number above 0, not {value!r}.")
    return float(value)


def choice(name: str, value: Choice, allowed: Collection[Choice]) -> Choice:
    """Check that `value` is one of `allowed`, and return it."""
    if value not in tuple(allowed):
        raise InputError(
            f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}."
            + suggestion(value, allowed)
        )
    return value


def flag(name: str, value: Any) -> bool:
    """Check that `value` is True or False, and return it."""
    return bool(choice(name, value, (True, False)))


def text(name: str, value: Any) -> str:
    """Check that `value` is a string, and return it."""
    if not isinstance(value, str):
        raise InputError(f"{name} must be text, not {value!r}.")
    return value


def names(attrs: Any) -> tuple[str, ...]:
    """Check the option `attrs`, one attribute's name or several, and return a tuple."""
    if isinstance(attrs, str):
        return (attrs,)
    if not isinstance(attrs, Collection) or not all(isinstance(name, str) for name in attrs):
        raise InputError(f'attrs must be a list of names, such as ["intensity"], not {attrs!r}.')
    # A set's order changes from run to run, and a saved metric depends on it.
    return tuple(sorted(attrs) if isinstance(attrs, set | frozenset) else attrs)


def array(name: str, value: Any, shape: tuple[int, ...], *, finite: bool = True) -> NDArray[Any]:
    """Copy `value` to a read-only float64 array, checking that it has `shape` and no NaN."""
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu().numpy()
    try:
        result = np.array(value, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers of shape {shape}, not {value!r}.") from error
    if result.shape != shape:
        raise InputError(f"{name} must have shape {shape}, not {result.shape}.")
    if np.count_nonzero(np.isfinite(result) if finite else result == result) < result.size:
        allowed = "finite numbers" if finite else "numbers or infinity"
        raise InputError(f"{name} must hold {allowed}, not {result.tolist()}.")
    result.flags.writeable = False
    return result


def affine(name: str, value: Any) -> NDArray[Any]:
    """Check that `value` is an invertible (4, 4) matrix on column vectors, and copy it."""
    matrix = array(name, value, (4, 4))
    # In plain Python, which for one small matrix is ten times as fast as NumPy.
    (a, b, c, _), (d, e, f, _), (g, h, i, _), last = matrix.tolist()
    # The last entry of an inverse taken in float32 is only near 1.
    if max(map(abs, last[:3])) > 1e-8 or abs(last[3] - 1) > 1e-8 + 1e-5:
        raise InputError(
            f"The last row of {name} must be 0 0 0 1, not {matrix[3].tolist()}. "
            "If the translation is in that row, transpose the matrix."
        )
    volume = a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g)
    size = math.hypot(a, b, c, d, e, f, g, h, i)
    is_well_conditioned = abs(volume) > 1e-14 * size * size * size
    if not is_well_conditioned and np.linalg.matrix_rank(matrix[:3, :3]) < 3:
        raise InputError(f"{name} flattens space: its upper 3x3 block must be invertible.")
    return matrix


def _scalar(value: Any) -> Any:
    """Unwrap a 0-dimensional tensor or array, such as `argmax` and `median` give."""
    is_boxed = isinstance(value, torch.Tensor | np.ndarray) and value.ndim == 0
    return value.item() if is_boxed else value


def _is_finite(value: Any) -> bool:
    value = value.item() if isinstance(value, np.generic) else value
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    return is_number and abs(value) <= _GREATEST
