"""Run-length coding of a frame's index, which mostly counts up along rows of pixels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgeo.kernels.jit import serial

_LEAST_MEAN_LENGTH = 4


def to_runs(index: NDArray[Any]) -> NDArray[Any] | None:
    """Give the (2, R) first values and lengths of the runs in which (N,) `index` rises by 1.

    None if they are too short to save room.
    """
    starts = np.empty(len(index) // _LEAST_MEAN_LENGTH + 1, np.int64)
    count = _find_starts(index, starts)
    if count == len(starts):
        return None
    starts[count] = len(index)
    return np.array([index[starts[:count]], starts[1 : count + 1] - starts[:count]])


def from_runs(runs: NDArray[Any], count: int) -> NDArray[Any]:
    """Undo `to_runs`, into (count,) values."""
    firsts, lengths = runs
    if lengths.min() < 1 or sum(lengths.tolist()) != count:
        raise ValueError("its index is not as long as its cloud")
    return (firsts - (lengths.cumsum() - lengths)).repeat(lengths) + np.arange(count)


@serial
def _find_starts(index: NDArray[Any], starts: NDArray[Any]) -> int:
    """Note where each run begins, until `starts` is full, and count the runs."""
    starts[0], count = 0, 1
    for row in range(1, len(index)):
        if index[np.uint64(row)] != index[np.uint64(row - 1)] + 1 and count < len(starts):
            starts[count] = row
            count += 1
    return count
