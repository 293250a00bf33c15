"""A compiled parser for the commonest text: an even table of short decimal numbers."""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

# These, and whole numbers below 2^53, are exact in float64. So one product or quotient of the
# two is the correctly rounded value, just as a general parser finds it.
_POWERS = np.array([float(10**power) for power in range(23)])
_MAX_DIGITS = 2**53
_ZERO, _NINE, _POINT, _MINUS, _PLUS, _E, _NEWLINE, _SPACE, _TAB, _RETURN = b"09.-+e\n \t\r"


@numba.njit(nogil=True, cache=True)
def fill(text: NDArray[Any], table: NDArray[Any]) -> bool:
    """Parse bytes that end in a newline into (N, C) `table`. False if they hold anything else."""
    at = 0
    for row in range(table.shape[0]):
        for column in range(table.shape[1]):
            while text[at] == _SPACE or text[at] == _TAB:
                at += 1
            sign = -1.0 if text[at] == _MINUS else 1.0
            at += text[at] == _MINUS
            start, point, digits = at, -1, 0
            while _ZERO <= text[at] <= _NINE or (text[at] == _POINT and point < 0):
                if text[at] == _POINT:
                    point = at
                else:
                    digits = 10 * digits + int(text[at]) - _ZERO
                    if digits >= _MAX_DIGITS:
                        return False
                at += 1
            if at - start == (point >= 0):
                return False
            power = 0 if point < 0 else point + 1 - at
            if text[at] == _E and (text[at + 1] == _MINUS or text[at + 1] == _PLUS):
                if not (_ZERO <= text[at + 2] <= _NINE and _ZERO <= text[at + 3] <= _NINE):
                    return False
                exponent = 10 * (int(text[at + 2]) - _ZERO) + int(text[at + 3]) - _ZERO
                power += -exponent if text[at + 1] == _MINUS else exponent
                at += 4
            if abs(power) >= len(_POWERS) or text[at] > _SPACE:
                return False
            size = digits / _POWERS[-power] if power < 0 else digits * _POWERS[power]
            table[row, column] = sign * size
        while text[at] == _SPACE or text[at] == _TAB or text[at] == _RETURN:
            at += 1
        if text[at] != _NEWLINE:
            return False
        at += 1
    return True
