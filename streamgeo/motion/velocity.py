"""The time between a sensor's frames, and its motion at a constant velocity."""

import math

import numpy as np

from streamgeo.core.frame import Frame
from streamgeo.core.motion import Sweep
from streamgeo.core.tensors import Array
from streamgeo.motion.rigid import se3_exp

# Radians between the motions of a sweep. Blending them is off by 0.02 mm for each metre of range.
_SWEEP_STEP = 0.013
_MOST_SWEEP_STEPS = 64
# Timestamps this many times further apart than the frame count says are a jump of the clock.
_JUMP = 20


class FrameClock:
    """Tells the seconds from each frame to the next: by timestamps, or else by `sequence`.

    Attributes:
        period: The usual seconds a frame. Until timestamps show it, 1/30 for a depth camera and
            1/10 for other sensors.
    """

    def __init__(self) -> None:
        self.period = math.nan
        self._last: tuple[int, int | None, str | None] | None = None
        self._is_measured = False

    def advance(self, frame: Frame) -> float:
        """Give the seconds since the last frame, always above 0; one period for the first."""
        last, self._last = self._last, (frame.sequence, frame.timestamp_ns, frame.clock)
        if last is None:
            self.period = 1 / 30 if frame.sensor.kind == "depth" else 1 / 10
            return self.period
        sequence, stamp, clock = last
        count = max(frame.sequence - sequence, 1)
        expected = count * self.period
        if stamp is None or frame.timestamp_ns is None or clock != frame.clock:
            return expected
        seconds = (frame.timestamp_ns - stamp) / 1e9
        if seconds <= 0:
            return expected
        if self._is_measured and not expected / _JUMP < seconds < expected * _JUMP:
            # If the rate itself has changed so much, the next step is believed.
            self._is_measured = False
            return expected
        self.period += (seconds / count - self.period) * (0.2 if self._is_measured else 1)
        self._is_measured = True
        return seconds


def steady_sweep(velocity: Array, first: float, last: float, origin: float = 0.0) -> Sweep:
    """Make the sweep of a (6,) twist a second, from `first` to `last` seconds, to `origin`."""
    turn = math.hypot(*velocity[3:]) * (last - first)
    steps = min(int(turn / _SWEEP_STEP) + 1, _MOST_SWEEP_STEPS)
    motions, step = (
        [se3_exp(velocity * (first - origin))],
        se3_exp(velocity * (last - first) / steps),
    )
    for _ in range(steps):
        motions.append(motions[-1] @ step)
    return Sweep(first, last, np.array(motions))
