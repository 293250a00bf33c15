"""Telling a sensor at rest from one that moves."""

from streamgeo.core.tensors import Array
from streamgeo.motion.scan_matching import Fit, ScanMatcher

_FRAMES_TO_REST = 5
_FRAMES_TO_RETURN = 10


class Rest:
    """Holds a sensor that is at rest to one pose, so that noise does not shake it.

    It starts at rest at `pose`. Poses are found on a map, so holding one adds no drift.
    """

    def __init__(self, pose: Array) -> None:
        self.is_still = True
        self._held = self._candidate = pose
        self._steady_frames = self._frames_away = 0

    def settle(self, pose: Array, fit: Fit, matcher: ScanMatcher, *, is_cut: bool) -> Array:
        """Give the pose at which the sensor stopped if `fit` cannot tell it from `pose`.

        Args:
            is_cut: A replay has looped, so being back at the start is no sign of rest.
        """

        def is_noise(other: Array) -> bool:
            # A motion that the scene hardly shows explains nothing, however long it is.
            return (
                fit.agrees_with(other) and matcher.distance(other, fit.pose) < 0.5 * matcher.width
            )

        if (is_cut and not self.is_still) or matcher.distance(self._held, pose) > matcher.width:
            self._frames_away = _FRAMES_TO_RETURN
        # It may come back, so that a few noisy frames do not move a fixed sensor for good.
        if self._frames_away < _FRAMES_TO_RETURN and is_noise(self._held):
            self.is_still, self._frames_away, self._steady_frames = True, 0, 0
            return self._held
        self._frames_away += 1
        if is_noise(self._candidate):
            self._steady_frames += 1
        else:
            self._candidate, self._steady_frames = pose, 0
        self.is_still = self._steady_frames >= _FRAMES_TO_REST
        if self.is_still:
            self._held, self._frames_away, self._steady_frames = pose, 0, 0
        return pose
