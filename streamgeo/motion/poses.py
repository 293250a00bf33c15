"""Giving frames the user's own poses, and using a frame's pose."""

from contextlib import suppress
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.results import DESKEWED, SWEEP
from streamgeo.core.tensors import Array
from streamgeo.core.threads import serial_torch
from streamgeo.geometry.deskew import look_up_sweep, scan_span, undo_sweep
from streamgeo.geometry.placement import transform
from streamgeo.geometry.trajectory import PoseAt, as_rigid
from streamgeo.motion.rigid import nearest_rigid, se3_log
from streamgeo.motion.velocity import FrameClock, steady_sweep


def required_pose(frame: Frame, user: str) -> Array:
    """Get the frame's (4, 4) pose, which the method called `user` cannot do without."""
    if frame.pose is None:
        raise InputError(
            f"{user} needs each frame's pose, and frame {frame.sequence} has none. Put "
            "ops.odometry() or ops.poses(...) before it."
        )
    return frame.pose.numpy()


@serial_torch
def to_world(frame: Frame) -> Frame:
    """Transform a frame by its `pose`, which then becomes the identity."""
    pose = required_pose(frame, "to_world")
    return transform(frame, pose, coordinate_frame="world").replace(pose=torch.eye(4).double())


def with_pose(frame: Frame, pose: ArrayLike) -> Frame:
    """Set the frame's pose to a copy of (4, 4) `pose`, and drop what came with an earlier one."""
    return frame.replace(pose=torch.tensor(pose, dtype=torch.float64), odometry=None, sweep=None)


def with_timed_pose(frame: Frame, pose_at: PoseAt, extrinsics: Array) -> Frame:
    """Set the pose at the frame's timestamp, and the sweep that `deskew` will need.

    Args:
        extrinsics: (4, 4) from the points' coordinates to those whose pose `pose_at` gives.
    """
    if frame.timestamp_ns is None:
        raise InputError(
            f"Frame {frame.sequence} has no timestamp_ns to look up a pose with. Give it one, or "
            "give one pose for each frame, without times."
        )
    frame = with_pose(frame, as_rigid([pose_at(frame.timestamp_ns)])[0] @ extrinsics)
    if "time" in frame.attrs and len(frame):
        # Poses that end within the scan leave it to be deskewed at a constant velocity.
        with suppress(InputError):
            sweep = look_up_sweep(frame, pose_at).transformed(np.linalg.inv(extrinsics))
            return frame.with_result(SWEEP, sweep)
    return frame


class PoseList:
    """Gives each frame its own of (T, 4, 4) `poses`, which errors call `name`.

    A frame from a folder or a recording takes the pose at its position there, whichever others
    were skipped. Other frames are counted as they come.
    """

    def __init__(self, poses: Array, name: str) -> None:
        self._poses, self._name, self._counted = poses, name, 0

    def __call__(self, frame: Frame) -> Frame:
        position = frame.position
        if position is None:
            index, self._counted = self._counted, self._counted + 1
            if index == len(self._poses):
                raise self._mismatch("more")
        else:
            index, count = position
            if count != len(self._poses):
                raise self._mismatch(f"{count:,}")
        return with_pose(frame, self._poses[index])

    def finish(self) -> None:
        """Refuse poses that are left over, since the others may then belong to other frames."""
        if 0 < self._counted < len(self._poses):
            raise self._mismatch(f"{self._counted:,}")

    def _mismatch(self, frames: Any) -> InputError:
        return InputError(
            f"{self._name} has {len(self._poses):,} poses, but there are {frames} frames. Give "
            "one pose for each frame, or poses with times."
        )


class Deskewer:
    """Deskews one sensor's scans by their `pose`. Call it on them in order.

    It follows the trajectory that `ops.poses` was given. Without one, the velocity is the one
    since the last frame, so the first frame stays as it is.
    """

    def __init__(self) -> None:
        self._clock = FrameClock()
        self._last: Array | None = None

    @serial_torch
    def __call__(self, frame: Frame) -> Frame:
        if len(frame) == 0 and frame.pose is None:
            return frame
        mount = nearest_rigid(frame.sensor.pose)
        last, self._last = self._last, required_pose(frame, "deskew") @ mount
        seconds = self._clock.advance(frame)
        if len(frame) == 0 or frame.result(DESKEWED):
            return frame
        span, sweep = scan_span(frame), frame.result(SWEEP)
        if sweep is None and last is not None and not starts_again(frame):
            velocity = se3_log(np.linalg.solve(last, self._last)) / seconds
            sweep = steady_sweep(velocity, *span).transformed(mount)
        return frame if sweep is None else undo_sweep(frame, sweep)


def starts_again(frame: Frame) -> bool:
    """Tell whether the frame is the first of its folder or recording, as when a replay loops."""
    return frame.position is not None and frame.position[0] == 0
