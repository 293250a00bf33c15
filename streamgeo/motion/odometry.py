"""A sensor's path, from its frames alone."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import torch
from torch import Tensor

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
from streamgeo.motion.keyframes import LocalMap
from streamgeo.motion.poses import starts_again
from streamgeo.motion.rest import Rest
from streamgeo.motion.rigid import inverse, nearest_rigid, se3_exp, se3_log
from streamgeo.motion.scan_matching import Fit, ScanMatcher
from streamgeo.motion.surfels import CAMERA, LIDAR, Scan, Surfels, extract_surfels, median_range
from streamgeo.motion.velocity import FrameClock, steady_sweep

# Fractions of the usual overlap: below the first other poses are tried, below the second a
# keyframe is due, and below the third the frame is lost.
_DOUBTFUL, _STALE, _LOST = 0.8, 0.7, 0.4
# A pose far from the prediction has to fit better, since a search finds chance likenesses.
_LOST_AFTER_JUMP = 0.6
_LEAST_OVERLAP = 0.15
# Frames that may be lost in a row before the map is given up.
_PATIENCE = 3
# The longest time for which a velocity is carried on, in frames.
_MOST_COASTING = 20
# How far off a guess may be when the velocity is unknown, in median ranges.
_WIDE_SLACK = 0.1
# How far apart the other guesses are, in median ranges and in radians.
_SLIDE, _TURN = 0.25, 0.3
_FARTHEST = 10_000.0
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
        self._velocity, self._interval = np.zeros(6), 0.0
        # The map's first scan, until a second one shows the velocity.
        self._first: tuple[Scan, float] | None = None
        self._slack = self._usual_overlap = self._best_overlap = 0.0
        self._failures = self._restarts = 0
        # Where the map began, which is where a replay that loops comes back to.
        self._origin, self._rest = _IDENTITY, Rest(_IDENTITY)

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
        pose, status = self._track(scan, middle, is_cut=starts_again(frame))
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
        if len(points) > 1 and float(points[:64].abs().amax(dim=1).min()) > _FARTHEST:
            if self._map is None:
                raise _too_far(frame, points)
            return None
        scan = extract_surfels(points.float(), times, self._model)
        # Only at the start: later, one far view must not end a stream that is in metres.
        if scan is not None and self._map is None and median_range(points) > self._model.reach:
            raise _too_far(frame, points)
        return scan

    def _track(
        self, scan: Scan | None, middle: float, *, is_cut: bool
    ) -> tuple[Array, OdometryStatus]:
        """Find the sensor's pose `middle` seconds after the timestamp, and update the map.

        Args:
            is_cut: The frame need not follow on from the last, as when a replay loops.
        """
        coasting = min(self._age, _MOST_COASTING * self._clock.period)
        prediction = self._pose @ se3_exp(self._velocity * coasting)
        if scan is None:
            return prediction, self._status(None, lost=True)
        if self._map is None:
            self._start(scan, prediction, middle)
            return prediction, self._status(None, lost=False)

        velocity = self._velocity
        surfels, warps = self._corrected(scan, middle, velocity)
        matcher = ScanMatcher(surfels, self._map, self._model, velocity)
        carried_on, before = prediction, (self._pose, self._map)
        if is_cut:
            prediction = self._origin
            pose = matcher.approach(prediction, _WIDE_SLACK * scan.median_range)
        else:
            pose = self._search(matcher, prediction, scan.median_range)
        if scan.times is not None or self._model.is_camera:
            # The scan's own motion corrects it better than the last one's did.
            velocity = velocity if is_cut else self._velocity_to(pose)
            surfels, warps = self._corrected(scan, middle, velocity)
            if self._first is not None:
                shift = self._correct_first(*self._first, velocity)
                pose, prediction = shift @ pose, shift @ prediction
            matcher.use(surfels, self._map)
        fit = matcher.refine(pose, prediction)

        surprise = matcher.distance(prediction, fit.pose)
        needed = _LOST if surprise < matcher.width else _LOST_AFTER_JUMP
        needed = _DOUBTFUL if is_cut else needed
        usual = self._usual_overlap or self._model.overlap
        if fit.overlap < max(_LEAST_OVERLAP, needed * usual):
            # Its velocity was false, and must not stay in the map's first scan.
            self._pose, self._map = before
            self._failures += 1
            if is_cut or self._failures >= _PATIENCE:
                self._restarts += 1
                self._start(scan, carried_on, middle)
            return carried_on, self._status(None, lost=True)

        pose = matcher.sharpen(fit) if self._model.is_camera else fit.pose
        pose = self._rest.settle(pose, fit, matcher, is_cut=is_cut)
        if self._rest.is_still:
            self._velocity = np.zeros(6)
        elif not is_cut:
            self._velocity = self._velocity_to(pose)
        self._interval = self._age
        self._origin = self._origin if self._first is None else self._pose
        self._pose, self._age, self._failures, self._first = pose, 0.0, 0, None
        self._slack = max(surprise, self._slack / 2)
        rate = 0.3 if self._usual_overlap else 1
        self._usual_overlap += rate * (fit.overlap - self._usual_overlap)
        self._best_overlap = max(self._best_overlap, fit.overlap)

        warps_of = partial(self._distortion.warps, velocity=velocity)
        equation = None if self._rest.is_still else matcher.distortion_equation(warps_of)
        step = self._model.keyframe_step * scan.median_range
        is_stale = fit.overlap < _STALE * self._best_overlap
        if is_stale or matcher.distance(self._map.origin, pose) > step:
            self._map.add(surfels, warps, pose)
            self._best_overlap = 0.0
        if equation is not None:
            self._map.warp(self._distortion.update(*equation))
        return pose, self._status(fit, lost=False)

    def _start(self, scan: Scan, pose: Array, middle: float) -> None:
        """Begin a new map with `scan`."""
        self._pose, self._age, self._first = nearest_rigid(pose), 0.0, (scan, middle)
        self._correct_first(scan, middle, self._velocity)
        self._usual_overlap = self._best_overlap = self._slack = 0.0
        self._failures, self._origin, self._rest = 0, self._pose, Rest(self._pose)

    def _correct_first(self, scan: Scan, middle: float, velocity: Array) -> Array:
        """Make the map of its first scan, as taken at `velocity`; give how far that moves it.

        The pose at that scan's timestamp was given out, so the one at its `middle` has to move.
        """
        before = self._pose
        self._pose = before @ se3_exp((velocity - self._velocity) * middle)
        corrected = self._corrected(scan, middle, velocity)
        self._map = LocalMap(*corrected, self._pose, self._model.keyframes)
        return self._pose @ inverse(before)

    def _search(self, matcher: ScanMatcher, prediction: Array, scale: float) -> Array:
        """Find a rough pose from the prediction and, if that leaves doubt, from other guesses."""
        pose = matcher.approach(prediction, self._slack)
        overlap = matcher.overlap(pose)
        enough = _DOUBTFUL * (self._usual_overlap or self._model.overlap)
        # A road looks alike from one place to the next, so a LiDAR's wrong pose can fit well.
        is_late = self._age > max(3.5 * self._clock.period, 2 * self._interval)
        is_fresh = self._first is not None or is_late
        tries_all = is_fresh and not self._model.is_camera
        guesses = self._guesses(prediction, scale)
        while (tries_all or overlap < enough) and (guess := next(guesses, None)) is not None:
            other = matcher.approach(guess, _WIDE_SLACK * scale)
            if (other_overlap := matcher.overlap(other)) > 1.03 * overlap:
                pose, overlap = other, other_overlap
        return pose

    def _guesses(self, prediction: Array, scale: float) -> Iterator[Array]:
        """Yield poses to try: no motion, turns, and slides along the way or to any side."""
        yield prediction
        if self._velocity.any():
            yield self._pose
        for axis in (4, 3) if self._model.is_camera else (5,):
            for angle in (_TURN, -_TURN):
                yield prediction @ se3_exp(angle * np.eye(6)[axis])
        if speed := np.linalg.norm(self._velocity[:3]):
            slides = np.outer((1, -1, 2), self._velocity[:3] / speed)
        else:
            slides = np.array([(1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0)])
        for slide in slides * _SLIDE * scale:
            yield prediction @ se3_exp(np.r_[slide, 0, 0, 0])

    def _velocity_to(self, pose: Array) -> Array:
        return se3_log(inverse(self._pose) @ pose) / max(self._age, 0.1 * self._clock.period)

    def _corrected(self, scan: Scan, middle: float, velocity: Array) -> tuple[Surfels, Tensor]:
        """Deskew the scan's surfels to the time `middle` and undistort them; give their warps."""
        points, normals = scan.surfels[:2]
        if scan.times is not None:
            first, last = map(float, torch.aminmax(scan.times))
            sweep = steady_sweep(velocity, first, last, middle)
            points, normals = swept(sweep, scan.times, points, normals)
        warps = self._distortion.warps(points, velocity)
        points = points.add(warps, alpha=self._distortion.amount)
        return scan.surfels._replace(points=points, normals=normals), warps

    def _status(self, fit: Fit | None, *, lost: bool) -> OdometryStatus:
        blind = np.eye(6)[: 6 * lost] if fit is None else fit.blind
        return OdometryStatus(
            lost=lost,
            still=fit is not None and self._rest.is_still and not len(blind),
            overlap=float(not lost) if fit is None else fit.overlap,
            blind=torch.from_numpy(blind / np.linalg.norm(blind, axis=1, keepdims=True)),
            velocity=torch.from_numpy(self._velocity.copy()),
            restarts=self._restarts,
        )


def _too_far(frame: Frame, points: Tensor) -> InputError:
    return InputError(
        f"The points of frame {frame.sequence} are about {median_range(points):,.0f} m from their "
        "sensor, too far for odometry. If they are in millimetres or centimetres, scale them to "
        "metres with ops.transform. If they are in map coordinates, give the sensor's place as "
        "sg.Sensor(pose=...)."
    )


def _span(frame: Frame) -> tuple[float, float] | None:
    """Find the times of a scan's first and last point, if it can be deskewed by them."""
    if "time" in frame.attrs and len(frame) and not frame.result(DESKEWED):
        with suppress(InputError):
            first, last = scan_span(frame)
            return (first, last) if -1 < first < last < 1 else None
    return None
