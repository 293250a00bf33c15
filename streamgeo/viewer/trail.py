"""Where a sensor has been."""

from collections import deque

import numpy as np

from streamgeo.core.frame import Frame
from streamgeo.viewer.colors import Array

MAX_POSES = 20_000


class Trail:
    """The sensor's last places in the world. A jump back in the stream starts it again.

    Attributes:
        epoch: Counts those starts.
    """

    def __init__(self) -> None:
        self.epoch = 0
        self._places: deque[list[float]] = deque(maxlen=MAX_POSES)
        self._last = (-1, 0)

    def add(self, frame: Frame) -> None:
        """Note where a frame was taken, if it has a pose."""
        if frame.pose is None:
            return
        restarts = frame.odometry.restarts if frame.odometry else 0
        if frame.sequence < self._last[0] or restarts != self._last[1]:
            self.clear()
        self._last = frame.sequence, restarts
        self._places.append(place_of(frame).tolist())

    def clear(self) -> None:
        """Start again."""
        self._places.clear()
        self.epoch += 1

    @property
    def places(self) -> Array:
        """(P, 3), oldest first."""
        return np.array(self._places.copy()).reshape(-1, 3)


def place_of(frame: Frame) -> Array:
    """Find the (3,) place in the world of the sensor of a frame that has a pose."""
    assert frame.pose is not None
    return frame.pose.numpy()[:3] @ frame.sensor.pose[:, 3]
