"""Compiled reading and writing of tables of decimal numbers, exact to the last bit.

Both multiply by a power of ten that is held as the sum of two floats, and so to 106 bits.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgeo.kernels.jit import inline, serial

# What a column holds, for `spell`.
SIGNED, UNSIGNED, SINGLE, DOUBLE = range(4)
# "-1.2345678901234567e-308" and a delimiter.
MAX_WIDTH = 25

_ZERO, _NINE, _POINT, _MINUS, _PLUS, _E, _NEWLINE, _SPACE, _TAB = b"09.-+e\n \t"
_NAN, _INF = tuple(b"nan"), tuple(b"inf")
_LOWER_CASE = 32
_TEN = np.uint64(10)
_TENS = 10 ** np.arange(20, dtype=np.uint64)


def _two_floats(twos: int, tens: int) -> tuple[float, float]:
    """2^twos * 10^tens as the nearest float, and what that misses."""
    top, bottom = 10 ** max(tens, 0) << max(twos, 0), 10 ** max(-tens, 0) << max(-twos, 0)
    near_top, near_bottom = (top / bottom).as_integer_ratio()
    return top / bottom, (top * near_bottom - near_top * bottom) / (bottom * near_bottom)


_REACH = 120
_POWERS = np.array([_two_floats(0, tens) for tens in range(-_REACH, _REACH + 1)])
# For each binary exponent, the power of ten that gives its floats 17 or 18 digits before the point.
_EXPONENTS = range(-1073, 1025)
_LEAST_EXPONENT = _EXPONENTS.start
_SHIFTS = np.array([16 - math.floor((twos - 1) * math.log10(2)) for twos in _EXPONENTS])
_SCALES = np.array(list(map(_two_floats, _EXPONENTS, _SHIFTS.tolist())))


@serial
def skip_blanks(text: NDArray[Any], starts: NDArray[Any]) -> None:
    """Move each of `starts` past the spaces and tabs there, in bytes that end in a newline."""
    for row in range(len(starts)):
        while text[starts[row]] == _SPACE or text[starts[row]] == _TAB:
            starts[row] += 1


@serial
def fill(text: NDArray[Any], starts: NDArray[Any], delimiter: int, table: NDArray[Any]) -> bool:
    """Parse the lines at (N,) `starts` into (N, C) `table`. False if they hold anything else."""
    one = np.uint64(1)  # numba checks every signed index for being negative.
    for row in range(table.shape[0]):
        at = np.uint64(starts[row])
        for column in range(table.shape[1]):
            at, table[row, column] = _number(text, at)
            end = at
            while text[at] == _SPACE or (text[at] == _TAB and delimiter != _TAB):
                at += one
            if table[row, column] == np.inf:
                return False
            if column == table.shape[1] - 1:
                if text[at] != _NEWLINE:
                    return False
            elif text[at] == delimiter:
                at += one
                while text[at] == _SPACE:
                    at += one
            elif delimiter != _SPACE or at == end:
                return False
    return True


@inline
def _number(text: NDArray[Any], at: Any) -> tuple[Any, float]:
    """Where the number at `at` ends, and its value; infinity for one that is left to Python."""
    one = np.uint64(1)
    is_negative = text[at] == _MINUS
    at += np.uint64(is_negative)
    start, digits, power = at, np.uint64(0), 0
    while _ZERO <= text[at] <= _NINE and digits < _TENS[18]:
        digits = _TEN * digits + np.uint64(text[at] - _ZERO)
        at += one
    count = np.int64(at - start)
    if text[at] == _POINT:
        at += one
        while _ZERO <= text[at] <= _NINE and digits < _TENS[18]:
            digits = _TEN * digits + np.uint64(text[at] - _ZERO)
            at, power = at + one, power - 1
    if count == power == 0:
        at = start
        for letter in _NAN:
            if text[at] != letter:
                return at, np.inf
            at += one
        return at, np.nan
    if text[at] | _LOWER_CASE == _E and (text[at + one] == _MINUS or text[at + one] == _PLUS):
        sign, exponent = -1 if text[at + one] == _MINUS else 1, 0
        start = at = at + one + one
        while _ZERO <= text[at] <= _NINE and exponent <= _REACH:
            exponent, at = 10 * exponent + text[at] - _ZERO, at + one
        power += sign * exponent if at > start else 2 * _REACH + abs(power)
    if abs(power) > _REACH:
        return at, np.inf
    if digits < 2**53 and -22 <= power <= 0:
        # Both are exact, so their quotient is correctly rounded.
        size = digits / _POWERS[_REACH - power, 0]
    else:
        near = np.float64(digits)
        high, low = _product(near, _POWERS[_REACH + power, 0], _POWERS[_REACH + power, 1])
        low += np.int64(digits - np.uint64(near)) * _POWERS[_REACH + power, 0]
        size, doubt = high + low, high * 2.0**-95
        if high + (low - doubt) != high + (low + doubt):  # Halfway between two floats.
            return at, np.inf
    return at, -size if is_negative else size


@serial
def spell(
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
    """As "%.9g" for a float32, and as `repr` for a float64."""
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
    """Digits and a power of ten that read back as `size`: 9 digits, or as few of 15 to 17 as do."""
    fraction, twos = math.frexp(size)
    row = twos - _LEAST_EXPONENT
    high, low = _product(fraction, _SCALES[row, 0], _SCALES[row, 1])
    extra = int(high >= 1e17)
    if kind == SINGLE:
        return np.uint64(high * _POWERS[_REACH - 8 - extra, 0] + 0.5), 8 + extra - _SHIFTS[row]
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
    """`value * (high + low)` as the sum of two floats, by Dekker's splitting into halves."""
    (a, b), (c, d), near = _halves(value), _halves(high), value * high
    return near, a * c - near + a * d + b * c + b * d + value * low


@inline
def _halves(value: float) -> tuple[float, float]:
    spread = value * (2.0**27 + 1)
    upper = spread - (spread - value)
    return upper, value - upper
