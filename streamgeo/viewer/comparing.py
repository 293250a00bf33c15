"""A denoised frame against the raw one that it was made from."""

import numpy as np

from streamgeo.core.frame import Frame
from streamgeo.geometry.placement import transform
from streamgeo.io.formats.columns import to_numpy
from streamgeo.viewer.colors import Array
from streamgeo.viewer.layout import Camera


def aligned(raw: Frame, frame: Frame) -> Frame:
    """Put `raw` through whatever transforms `frame` has been through since."""
    if not np.array_equal(raw.sensor.pose, frame.sensor.pose):
        raw = transform(raw, frame.sensor.pose @ np.linalg.inv(raw.sensor.pose))
    return raw.replace(sensor=frame.sensor)


def with_moved(frame: Frame, raw: Frame) -> Frame:
    """Set `attrs["moved"]`: millimetres from the raw point of the same `index`, or else NaN."""
    index, raw_index = to_numpy(frame.index), to_numpy(raw.index)
    moved = np.full(len(frame), np.nan, np.float32)
    if len(raw):
        order = np.argsort(raw_index, kind="stable")
        rows = order[np.searchsorted(raw_index, index, sorter=order).clip(max=len(raw) - 1)]
        rows = np.arange(len(raw)) if np.array_equal(index, raw_index) else rows
        gaps = to_numpy(frame.points) - to_numpy(raw.points).take(rows, axis=0)
        moved = np.where(raw_index[rows] == index, 1e3 * np.linalg.norm(gaps, axis=1), moved)
    return frame.with_attrs(moved=moved)


class Wipe:
    """An upright cut through a camera's picture, with `fraction` of the (S, 3) `sample` left."""

    def __init__(self, camera: Camera, sample: Array, fraction: float) -> None:
        self._camera = camera
        pixels, depths = map(np.nan_to_num, camera.project(sample, 0, 2))
        self._nearest = float(np.quantile(depths, 0.01))
        self._cut = float(np.quantile(pixels[:, 0], fraction))
        self._top = float(np.quantile(pixels[:, 1], 0.01))

    def is_left(self, points: Array) -> Array:
        """Tell which of (N, 3) `points` are to the left of the cut."""
        return self._camera.project(points, 0, 2)[0][:, 0] < self._cut

    def place(self, aside: float = 0, *, top: bool = True) -> Array:
        """Find the (3,) top or bottom of the cut, or a place `aside` half-heights to its right."""
        eye, slope = self._camera.eye, self._camera.slope
        down = (self._top - 1) * (1 if top else -1)
        offset = np.array([(self._cut + aside) * slope, down * slope, 1]) @ self._camera.axes
        return eye + offset * self._nearest
