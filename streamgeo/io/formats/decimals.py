"""Compiled writing of tables of decimal numbers, exact to the last bit.

It multiplies by a power of ten that is held as the sum of two floats, and so to 106 bits.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgeo.kernels.jit import inline, serial

# What a column holds, for `format_table`.
SIGNED, UNSIGNED, SINGLE, DOUBLE = range(4)
# "-1.2345678901234567e-308" and a delimiter.
MAX_WIDTH = 25

_ZERO, _POINT, _MINUS, _PLUS, _E, _NEWLINE = b"0.-+e\n"
_NAN, _INF = tuple(b"nan"), tuple(b"inf")
_TEN = np.uint64(10)
_TENS = 10 ** np.arange(20, dtype=np.uint64)


def _two_floats(twos: int, tens: int) -> tuple[float, float]:
    """Split 2^twos * 10^tens into the nearest float and its rounding error."""
    top, bottom = 10 ** max(tens, 0) << max(twos, 0), 10 ** max(-tens, 0) << max(-twos, 0)
    near_top, near_bottom = (top / bottom).as_integer_ratio()
    return top / bottom, (top * near_bottom - near_top * bottom) / (bottom * near_bottom)


# For each binary exponent, the power of ten that gives its floats 17 or 18 digits before the point.
_EXPONENTS = range(-1073, 1025)
_LEAST_EXPONENT = _EXPONENTS.start
_SHIFTS = np.array([16 - math.floor((twos - 1) * math.log10(2)) for twos in _EXPONENTS])
_SCALES = np.array(list(map(_two_floats, _EXPONENTS, _SHIFTS.tolist())))


@serial
def format_table(
    words: NDArray[Any],
    kinds: NDArray[Any],
    prefix: NDArray[Any],
    delimiter: int,
    text: NDArray[Any],
) -> int:
    """Write a line for each row of (N, C) `words` into `text`, and return how many bytes they took.

    Args:
        words: The bits of int64, uint64 or float64 values, as `kinds` says for each column.
    """
    at, floats = 0, words.view(np.float64)
    for row in range(words.shape[0]):
        for letter in prefix:
            text[at], at = letter, at + 1
        for column, kind in enumerate(kinds):
            word = words[row, column]
            is_negative = kind != UNSIGNED and np.int64(word) < 0
            size = abs(floats[row, column])
            text[at] = _MINUS
            at += 1 if is_negative and (kind == SIGNED or size == size) else 0
            if kind in (SIGNED, UNSIGNED):
                whole = np.uint64(0) - word if is_negative else word
                at = _put_digits(text, at, whole, _length(whole), 0)
            elif np.isfinite(size):
                at = _put_float(text, at, size, kind)
            else:
                for letter in _INF if size == size else _NAN:
                    text[at], at = letter, at + 1
            text[at], at = delimiter, at + 1
        text[at - 1] = _NEWLINE
    return at


@inline
def _put_float(text: NDArray[Any], at: int, size: float, kind: int) -> int:
    """Write a float32 as "%.9g" does, and a float64 as `repr` does."""
    digits, power = _rounded(size, kind) if size else (np.uint64(0), 0)
    while digits and digits % _TEN == 0:
        digits, power = digits // _TEN, power + 1
    count = _length(digits)
    exponent = count + power - 1
    if not -4 <= exponent < (9 if kind == SINGLE else 16):
        at = _put_digits(text, at, digits, count, count - 1)
        text[at], text[at + 1] = _E, _MINUS if exponent < 0 else _PLUS
        return _put_digits(text, at + 2, np.uint64(abs(exponent)), 2 + (abs(exponent) > 99), 0)
    places = max(-power, 1 if kind == DOUBLE else 0)
    digits *= _TENS[power + places]
    return _put_digits(text, at, digits, max(exponent, 0) + 1 + places, places)


@inline
def _rounded(size: float, kind: int) -> tuple[Any, int]:
    """Find digits and an exponent that read back as `size`: 9 digits, or the fewest of 15 to 17."""
    fraction, twos = math.frexp(size)
    row = twos - _LEAST_EXPONENT
    high, low = _product(fraction, _SCALES[row, 0], _SCALES[row, 1])
    extra = int(high >= 1e17)
    if kind == SINGLE:
        return np.uint64(high * (1e-9 if extra else 1e-8) + 0.5), 8 + extra - _SHIFTS[row]
    whole, rest = np.int64(high) + np.int64(np.floor(low)), low - np.floor(low)
    # Half the way to the next float, which is nearer below a power of two.
    margin = _SCALES[row, 0] * 2.0**-54 * (0.4999 if fraction == 0.5 else 0.999999)
    for dropped in range(2 + extra, extra - 1, -1):
        step = np.int64(_TENS[dropped])
        digits = whole // step + (whole % step + rest >= step / 2)
        if abs(digits * step - whole - rest) < margin:
            break
    return np.uint64(digits), dropped - _SHIFTS[row]


@inline
def _put_digits(text: NDArray[Any], at: int, digits: Any, count: int, places: int) -> int:
    """Write `count` digits, the last `places` of them after a point."""
    end = at + count + (places > 0)
    text[end - places - 1] = _POINT
    for place in range(count):
        spot = end - 1 - place - (0 < places <= place)
        text[np.uint64(spot)], digits = _ZERO + np.uint8(digits % _TEN), digits // _TEN
    return end


@inline
def _length(digits: Any) -> int:
    count = 1
    while count < len(_TENS) and digits >= _TENS[count]:
        count += 1
    return count


@inline
def _product(value: float, high: float, low: float) -> tuple[float, float]:
    """Compute `value * (high + low)` as a sum of two floats, by Dekker's algorithm."""
    (a, b), (c, d), near = _halves(value), _halves(high), value * high
    return near, a * c - near + a * d + b * c + b * d + value * low


@inline
def _halves(value: float) -> tuple[float, float]:
    spread = value * (2.0**27 + 1)
    upper = spread - (spread - value)
    return upper, value - upper
