"""Undoing the motion of a LiDAR during its scan."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation, Slerp
from torch import Tensor

from streamgeo.core import options
from streamgeo.core.defaults import usual_defaults
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.motion import Sweep
from streamgeo.core.results import DESKEWED
from streamgeo.kernels.placement import blended_map

PoseAt = Callable[[int], ArrayLike]

# Poses are looked up at this many even steps through a scan, and blended linearly in between.
# At a turn a second and 10 scans a second, that is off by 0.02 mm for each metre of range.
_STEPS = 48


class Trajectory:
    """Poses at given times, interpolated: linearly in position, along the arc in rotation.

    Args:
        times_ns: (T,) rising whole nanoseconds, on the clock of the frames.
        poses: (T, 4, 4) from the points' coordinates at that time to a fixed world.
    """

    def __init__(self, times_ns: Sequence[int] | NDArray[Any], poses: ArrayLike) -> None:
        times = np.asarray(times_ns)
        if times.ndim != 1 or times.dtype.kind not in "iu" or len(times) < 2:
            raise InputError("times_ns must be two or more whole numbers of nanoseconds.")
        times = times.astype(np.int64)
        if (np.diff(times) <= 0).any():
            raise InputError("times_ns must rise. Sort the poses, and remove repeated times.")
        matrices = _rigid(poses, len(times))
        self._start = int(times[0])
        self._seconds = (times - times[0]) / 1e9
        self._positions = np.ascontiguousarray(matrices[:, :3, 3].T)
        self._rotations = Slerp(self._seconds, Rotation.from_matrix(matrices[:, :3, :3]))

    def __call__(self, times_ns: Any) -> NDArray[Any]:
        """Interpolate (..., 4, 4) poses at `times_ns`."""
        seconds = (np.asarray(times_ns) - self._start) / 1e9
        end = self._seconds[-1]
        # Per-point times are float32, so the last may round to just past the last pose.
        if seconds.min() < -1e-6 or seconds.max() > end + 1e-6:
            raise InputError(
                f"The poses cover {end:.3f} s from {self._start} ns, but a scan needs them from "
                f"{seconds.min():.3f} to {seconds.max():.3f} s. Give poses that span every scan, "
                "on the frames' clock."
            )
        seconds = seconds.clip(0, end)
        poses = np.broadcast_to(np.eye(4), (*seconds.shape, 4, 4)).copy()
        poses[..., :3, :3] = self._rotations(seconds).as_matrix()
        for axis, values in enumerate(self._positions):
            poses[..., axis, 3] = np.interp(seconds, self._seconds, values)
        return poses


def pose_lookup(poses: PoseAt | ArrayLike | None, times_ns: Sequence[int] | None) -> PoseAt:
    """Turn the options `poses` and `times_ns` into a function from time to pose."""
    if callable(poses) and times_ns is None:
        return poses
    if callable(poses) or poses is None or times_ns is None:
        raise InputError(
            "Give as poses either a function of time, or matrices with their times_ns."
        )
    return Trajectory(times_ns, poses)


@usual_defaults
def deskew(frame: Frame, pose_at: PoseAt) -> Frame:
    """Move each point to where the sensor would have seen it at `frame.timestamp_ns`.

    Args:
        frame: Has `attrs["time"]`, each point's time in seconds after the timestamp. One that
            was deskewed before is returned as it is.
        pose_at: From a time in nanoseconds on the frame's clock to the (4, 4) pose, in a fixed
            world, of the coordinates that the points are in.
    """
    if len(frame) == 0 or frame.result(DESKEWED):
        return frame
    return undo_sweep(frame, look_up_sweep(frame, pose_at))


def scan_span(frame: Frame) -> tuple[float, float]:
    """Find the first and last point's time, in seconds after the timestamp."""
    if frame.timestamp_ns is None or "time" not in frame.attrs or frame.attrs["time"].ndim != 1:
        raise InputError(
            f"deskew needs timestamp_ns and attrs['time'], and frame {frame.sequence} lacks one. "
            "The LiDAR drivers give both."
        )
    first, last = map(float, torch.aminmax(frame.attrs["time"].float()))
    if not -60 < first <= last < 60:
        raise InputError(
            f"attrs['time'] of frame {frame.sequence} runs from {first:g} to {last:g}. deskew "
            "needs seconds after timestamp_ns."
        )
    return first, last


def look_up_sweep(frame: Frame, pose_at: PoseAt) -> Sweep:
    """Sample `pose_at` over the time that the frame's scan took."""
    first, last = scan_span(frame)
    offsets = np.append(np.linspace(first, last, _STEPS + 1), 0)
    stamps = np.round(offsets * 1e9).astype(np.int64) + (frame.timestamp_ns or 0)
    if isinstance(pose_at, Trajectory):
        poses = pose_at(stamps)
    else:
        poses = _rigid([pose_at(stamp) for stamp in stamps.tolist()], len(stamps))
    # In float64 and relative to the scan's own pose, so that map coordinates lose nothing.
    return Sweep(first, last, np.linalg.solve(poses[-1], poses[:-1]))


def undo_sweep(frame: Frame, sweep: Sweep) -> Frame:
    """Move the frame's points and normals to its timestamp, and mark it as deskewed."""
    moved = swept(sweep, frame.attrs["time"], frame.points, frame.attrs.get("normals"))
    return frame.moved(moved[0], normals=moved[1]).replace(deskewed=True, sweep=None)


def swept(sweep: Sweep, times: Tensor, points: Tensor, normals: Any) -> tuple[Tensor, Any]:
    """Move (N, 3) `points` and any `normals` by the sweep's motion at their (N,) `times`."""
    rate = (len(sweep.motions) - 1) / max(sweep.last - sweep.first, 1e-9)
    places = (times.float() - sweep.first) * rate
    if normals is not None:
        turned = blended_map(normals.to(points.dtype), places, sweep.motions * (1, 1, 1, 0))
        normals = turned.to(normals.dtype)
    return blended_map(points, places, sweep.motions), normals


def _rigid(poses: Any, count: int) -> NDArray[Any]:
    matrices = options.array("poses", poses, (count, 4, 4))
    rotations = matrices[:, :3, :3]
    if not (
        np.allclose(matrices[:, 3], (0, 0, 0, 1))
        and np.allclose(rotations @ rotations.mT, np.eye(3), atol=1e-3)
        and (np.linalg.det(rotations) > 0).all()
    ):
        raise InputError("poses must be rigid: a rotation, a translation beside it, and 0 0 0 1.")
    return matrices
