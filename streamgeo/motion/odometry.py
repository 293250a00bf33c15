"""A sensor's path, from its frames alone."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import torch

from streamgeo.core.defaults import usual_defaults
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.motion import OdometryStatus
from streamgeo.core.results import DESKEWED
from streamgeo.core.tensors import Array
from streamgeo.core.threads import serial_torch
from streamgeo.geometry.deskew import scan_span, swept, undo_sweep
from streamgeo.geometry.recognition import recognize_sensor
from streamgeo.kernels.placement import affine_map
from streamgeo.motion.distortion import Distortion
from streamgeo.motion.rigid import inverse, nearest_rigid, se3_exp, se3_log
from streamgeo.motion.scan_matching import Fit, ScanMatcher
from streamgeo.motion.surfels import CAMERA, LIDAR, LocalMap, Scan, Surfels, extract_surfels
from streamgeo.motion.velocity import FrameClock, steady_sweep

# Fractions of the usual overlap: below the first other poses are tried, below the second a
# keyframe is due, and below the third the frame is lost.
_DOUBTFUL, _STALE, _LOST = 0.8, 0.7, 0.4
_LEAST_OVERLAP = 0.12
# Frames that may be lost in a row before the map is given up.
_PATIENCE = 3
# The longest time for which a velocity is carried on, in frames.
_MOST_COASTING = 20
# How far off a guess may be when the velocity is unknown, in median ranges.
_WIDE_SLACK = 0.1
# A motion is taken for noise if it explains less than this fraction of the squared residuals.
_NOISE = 0.2
_FRAMES_TO_REST = 5
_IDENTITY = np.eye(4)


@usual_defaults
class Odometry:
    """Estimates the poses of a LiDAR or a depth camera. Call it on the sensor's frames in order.

    Each frame comes back with `pose`, to the first frame's coordinates, and with `odometry`, an
    `sg.OdometryStatus`. A scan with a timestamp and `attrs["time"]` is also deskewed. The frames
    may be cropped, thinned or transformed, and need no timestamps.

    Args:
        deskew: False leaves the points as they are. The poses are the same.
    """

    def __init__(self, *, deskew: bool = True) -> None:
        self._deskews = deskew
        self._clock = FrameClock()
        self._world: Array | None = None
        self._model, self._distortion = LIDAR, Distortion(is_camera=False)
        self._map: LocalMap | None = None
        # The sensor's last known pose, at the middle of that scan, and the seconds since then.
        self._pose, self._age = _IDENTITY, 0.0
        self._velocity = np.zeros(6)
        # The map's first scan, until a second one shows the velocity.
        self._first: tuple[Scan, float] | None = None
        self._slack = self._usual_overlap = self._best_overlap = 0.0
        self._failures = self._restarts = 0
        self._rest = _Rest(_IDENTITY)

    @serial_torch
    def __call__(self, frame: Frame) -> Frame:
        mount = frame.sensor.pose
        is_mounted = not np.array_equal(mount, _IDENTITY)
        mount = nearest_rigid(mount) if is_mounted else mount
        if self._world is None:
            self._world = mount
        span = _span(frame)
        middle = sum(span) / 2 if span else 0.0
        self._age += self._clock.advance(frame) + middle
        scan = self._scan(frame, inverse(mount) if is_mounted else None, has_times=bool(span))
        pose, status = self._track(scan, middle)
        self._age -= middle
        if span:
            pose = pose @ se3_exp(-middle * self._velocity)
            if self._deskews and self._first is None and self._map is not None:
                frame = undo_sweep(frame, steady_sweep(self._velocity, *span).transformed(mount))
        return frame.replace(
            pose=torch.from_numpy(self._world @ pose @ inverse(mount)),
            odometry=status.transformed(mount) if is_mounted else status,
            sweep=None,
        )

    def _scan(self, frame: Frame, to_sensor: Array | None, *, has_times: bool) -> Scan | None:
        if self._map is None and len(frame):
            is_camera = recognize_sensor(frame, guess=True).kind == "depth"
            self._model = CAMERA if is_camera else LIDAR
            self._distortion = Distortion(is_camera=is_camera)
        # Odd, so that it does not keep to some of an image's columns or of a LiDAR's beams.
        step = -(-len(frame) // self._model.most_points) | 1
        points = frame.points.detach()[::step].contiguous()
        points = points if to_sensor is None else affine_map(points, to_sensor)
        times = frame.attrs["time"][::step].float() if has_times else None
        return extract_surfels(points.float(), times, self._model)

    def _track(self, scan: Scan | None, middle: float) -> tuple[Array, OdometryStatus]:
        """Find the sensor's pose `middle` seconds after the timestamp, and update the map."""
        coasting = min(self._age, _MOST_COASTING * self._clock.period)
        prediction = self._pose @ se3_exp(self._velocity * coasting)
        if scan is None:
            return prediction, self._status(None, lost=True)
        if self._map is None:
            self._start(scan, prediction, middle)
            return prediction, self._status(None, lost=False)

        matcher, fit = self._locate(self._map, scan, middle, prediction)
        if fit.overlap < max(_LEAST_OVERLAP, _LOST * self._usual_overlap):
            self._failures += 1
            if self._failures >= _PATIENCE or self._first is not None:
                self._restarts += 1
                self._start(scan, prediction, middle)
            return prediction, self._status(None, lost=True)

        self._slack = max(matcher.distance(prediction, fit.pose), self._slack / 2)
        pose = self._rest.settle(nearest_rigid(fit.pose), fit, matcher)
        self._velocity = self._velocity_to(pose) * (not self._rest.is_still)
        self._pose, self._age, self._failures, self._first = pose, 0.0, 0, None
        self._usual_overlap += (fit.overlap - self._usual_overlap) * (
            0.3 if self._usual_overlap else 1
        )
        self._best_overlap = max(self._best_overlap, fit.overlap)
        if not self._rest.is_still:
            self._distortion.update(*fit.distortion)
        step = self._model.keyframe_step * scan.median_range
        if (
            matcher.distance(self._map.origin, pose) > step
            or fit.overlap < _STALE * self._best_overlap
        ):
            self._map.add(self._corrected(scan, middle, self._velocity), pose)
            self._best_overlap = 0.0
        return pose, self._status(fit, lost=False)

    def _start(self, scan: Scan, pose: Array, middle: float) -> None:
        """Begin a new map with `scan`."""
        self._pose, self._age, self._first = nearest_rigid(pose), 0.0, (scan, middle)
        self._map = LocalMap(
            self._corrected(scan, middle, self._velocity), self._pose, self._model.keyframes
        )
        self._usual_overlap = self._best_overlap = 0.0
        self._failures, self._rest = 0, _Rest(self._pose)

    def _locate(
        self, local_map: LocalMap, scan: Scan, middle: float, prediction: Array
    ) -> tuple[ScanMatcher, Fit]:
        """Align `scan` with the map, from the prediction and, if that is in doubt, from others."""
        amount, wide = self._distortion.amount, _WIDE_SLACK * scan.median_range
        matcher = ScanMatcher(
            self._corrected(scan, middle, self._velocity), local_map, self._model, amount
        )
        is_fresh = self._first is not None or self._age > 1.5 * self._clock.period
        pose = matcher.approach(prediction, wide if is_fresh else self._slack)
        overlap = matcher.overlap(pose)
        is_enough = (
            overlap > _DOUBTFUL * self._usual_overlap if self._usual_overlap else overlap > 0.5
        )
        # A road looks alike from one place to the next, so a LiDAR's wrong pose can fit well.
        if not is_enough or (is_fresh and not self._model.is_camera):
            for guess in self._guesses(prediction, matcher.refine(pose, pose), scan.median_range):
                other = matcher.approach(guess, wide)
                if (fitted := matcher.overlap(other)) > 1.03 * overlap:
                    pose, overlap = other, fitted
                    if self._model.is_camera and overlap > _DOUBTFUL * self._usual_overlap > 0:
                        break
        if scan.times is not None or (self._model.is_camera and abs(amount) > 0.1):
            # The scan's own motion corrects it better than the last one's did.
            velocity = self._velocity_to(pose)
            if self._first is not None:
                first, first_middle = self._first
                shift = se3_exp((velocity - self._velocity) * first_middle)
                pose, prediction = (
                    self._pose @ shift @ inverse(self._pose) @ p for p in (pose, prediction)
                )
                self._pose = self._pose @ shift
                surfels = self._corrected(first, first_middle, velocity)
                self._map = local_map = LocalMap(surfels, self._pose, self._model.keyframes)
            matcher = ScanMatcher(
                self._corrected(scan, middle, velocity), local_map, self._model, amount
            )
        return matcher, matcher.refine(pose, prediction)

    def _guesses(self, prediction: Array, fit: Fit, median_range: float) -> Iterator[Array]:
        """Yield poses to try: no motion, turns, and slides along the least certain direction."""
        yield prediction
        if self._velocity.any():
            yield self._pose
        for axis in (4, 3) if self._model.is_camera else (5,):
            for angle in (0.3, -0.3):
                yield self._pose @ se3_exp(angle * np.eye(6)[axis])
        slide = np.linalg.eigh(fit.equations.hessian[:3, :3])[1][:, 0]
        for length in (0.2, -0.2, 0.4, -0.4):
            yield fit.pose @ se3_exp(np.r_[slide * length * median_range, 0, 0, 0])

    def _velocity_to(self, pose: Array) -> Array:
        return se3_log(inverse(self._pose) @ pose) / max(self._age, 0.1 * self._clock.period)

    def _corrected(self, scan: Scan, middle: float, velocity: Array) -> Surfels:
        """Deskew the scan's surfels to the time `middle`, and give them their warps."""
        points, normals = scan.surfels[:2]
        if scan.times is not None:
            first, last = map(float, torch.aminmax(scan.times))
            sweep = steady_sweep(velocity, first, last, middle)
            points, normals = swept(sweep, scan.times, points, normals)
        warps = self._distortion.warps(points, velocity)
        return scan.surfels._replace(points=points, normals=normals, warps=warps)

    def _status(self, fit: Fit | None, *, lost: bool) -> OdometryStatus:
        blind = np.eye(6)[: 6 * lost] if fit is None else fit.blind
        return OdometryStatus(
            lost=lost,
            still=fit is not None and self._rest.is_still,
            overlap=float(not lost) if fit is None else fit.overlap,
            blind=torch.from_numpy(blind / np.linalg.norm(blind, axis=1, keepdims=True)),
            velocity=torch.from_numpy(self._velocity.copy()),
            restarts=self._restarts,
        )


class _Rest:
    """Holds a sensor that is at rest to one pose, so that noise does not shake it."""

    def __init__(self, pose: Array) -> None:
        self.is_still = True
        self._held = self._candidate = pose
        self._frames = 0

    def settle(self, pose: Array, fit: Fit, matcher: ScanMatcher) -> Array:
        """Give the pose at which the sensor stopped if `fit` cannot tell it from `pose`."""

        def is_noise(other: Array) -> bool:
            twist, sums = se3_log(inverse(other) @ pose), fit.equations
            is_small = twist @ sums.hessian @ twist <= _NOISE * sums.squares
            # A motion that the scene hardly shows explains nothing, however long it is.
            return is_small and matcher.distance(other, pose) < 0.25 * matcher.width

        # One frame of heavy noise must not move a fixed sensor for good.
        if (self.is_still or self._frames < _FRAMES_TO_REST) and is_noise(self._held):
            self.is_still, self._candidate, self._frames = True, self._held, 0
            return self._held
        self._frames = self._frames + 1 if is_noise(self._candidate) else 0
        if self._frames == 0:
            self._candidate = pose
        self.is_still = self._frames >= _FRAMES_TO_REST
        if self.is_still:
            self._held = pose
        return pose


def _span(frame: Frame) -> tuple[float, float] | None:
    """Find the times of a scan's first and last point, if it can be deskewed by them."""
    if "time" in frame.attrs and len(frame) and not frame.result(DESKEWED):
        with suppress(InputError):
            first, last = scan_span(frame)
            return (first, last) if -1 < first < last < 1 else None
    return None
