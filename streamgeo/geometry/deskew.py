"""Undoing the motion of a LiDAR during its scan."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from streamgeo.core.defaults import usual_defaults
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.motion import Sweep
from streamgeo.core.results import DESKEWED
from streamgeo.geometry.trajectory import PoseAt, Timeline, Trajectory, as_rigid
from streamgeo.kernels.placement import blended_map

# Poses are looked up at this many even steps through a scan, and blended linearly in between.
# At a turn a second and 10 scans a second, that is off by 0.02 mm for each metre of range.
_STEPS = 48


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
    if isinstance(pose_at, Timeline):
        poses = pose_at(stamps)
    else:
        poses = as_rigid([pose_at(stamp) for stamp in stamps.tolist()])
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
