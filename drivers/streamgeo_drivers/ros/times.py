"""The time of each point in a PointCloud2, which every driver writes in its own way."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

_NAMES = ("time", "t", "offset_time", "timestamp", "time_stamp")
_LONGEST_SCAN_SECONDS = 1.0


def point_times(attrs: Mapping[str, NDArray[Any]], stamp_ns: int) -> NDArray[Any] | None:
    """Work out (N,) seconds after `stamp_ns` from one of the usual fields; None if none fits."""
    if attrs.keys() >= {"time_sec", "time_nsec"}:
        seconds = attrs["time_sec"] - np.float64(stamp_ns // 10**9)
        seconds = repair_times(seconds + (attrs["time_nsec"] - np.float64(stamp_ns % 10**9)) / 1e9)
        return seconds if abs(seconds).max() < 60 else None
    for name in _NAMES:
        if name in attrs and attrs[name].ndim == 1:
            values = attrs[name].astype(np.float64)
            # Whole numbers are nanoseconds. Floats are seconds, or from Livox nanoseconds.
            if attrs[name].dtype.kind != "f" or (values > 1e15).mean() > 0.5:
                values /= 1e9
            values = repair_times(values)
            for seconds in (values - stamp_ns / 1e9, values):
                if abs(seconds).max() < _LONGEST_SCAN_SECONDS:
                    return seconds
    return None


def repair_times(seconds: NDArray[Any]) -> NDArray[Any]:
    """Replace outliers and NaN among (N,) `seconds` by interpolating between their neighbours."""
    is_finite = np.isfinite(seconds)
    if not is_finite.any() or (is_finite.all() and np.ptp(seconds) < _LONGEST_SCAN_SECONDS):
        return seconds
    deviations = abs(seconds - np.quantile(seconds[is_finite], 0.5, method="lower"))
    # The second term spares a slow scan, and times in some other unit.
    limit = max(
        _LONGEST_SCAN_SECONDS / 2, 10 * np.quantile(deviations[is_finite], 0.5, method="lower")
    )
    inliers = np.flatnonzero(deviations <= limit)
    return np.interp(np.arange(len(seconds)), inliers, seconds[inliers])
