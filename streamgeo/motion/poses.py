"""Giving frames the user's own poses, and using a frame's pose."""

from contextlib import suppress
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.results import DESKEWED, POSE, SWEEP, UNNAMED_TRANSFORM
from streamgeo.core.tensors import Array
from streamgeo.core.threads import serial_torch
from streamgeo.geometry.deskew import look_up_sweep, scan_span, undo_sweep
from streamgeo.geometry.placement import transform
from streamgeo.geometry.recognition import recognize_sensor
from streamgeo.geometry.trajectory import PoseAt, as_rigid
from streamgeo.motion.rigid import inverse, nearest_rigid, se3_log
from streamgeo.motion.velocity import FrameClock, steady_sweep

# A path is a car's in the wrong axes if this fraction of it is upward, over at least these metres.
_MOSTLY, _LEAST_CLIMB = 0.9, 1.0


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
    moved = transform(frame.with_result(POSE, None), pose, coordinate_frame="world")
    return moved.with_result(POSE, torch.eye(4, dtype=torch.float64))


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


def to_named_frame(frame: Frame) -> Array:
    """Give the rigid (4, 4) matrix from a frame's points to its `sensor.coordinate_frame`."""
    unnamed = frame.result(UNNAMED_TRANSFORM)
    return np.eye(4) if unnamed is None else inverse(nearest_rigid(unnamed.numpy()))


class Extrinsics:
    """Gives the (4, 4) matrix from a frame's points to the body that (T, 4, 4) `poses` are of.

    Args:
        name: What errors call the poses.
        given: The user's own matrix, which is taken at its word.
        of_sensor: Otherwise the body is the sensor, wherever `transform` has put it, and not the
            points' coordinates.
    """

    def __init__(self, poses: Array, name: str, given: Array | None, *, of_sensor: bool) -> None:
        self._name, self._given, self._of_sensor = name, given, of_sensor
        back = poses[:-1, :3, :3].mT
        steps = (back @ np.diff(poses[:, :3, 3:], axis=0))[..., 0]
        turns = back @ poses[1:, :3, :3]
        axes = (turns - turns.mT)[:, [2, 0, 1], [1, 2, 0]]
        # In the body's own axes: the whole way, its length, and the second moment of the turns.
        self._travel, self._length = steps.sum(axis=0), np.linalg.norm(steps, axis=1).sum()
        self._turns = axes.T @ axes

    def __call__(self, frame: Frame) -> Array:
        if self._given is not None:
            return self._given
        matrix = inverse(nearest_rigid(frame.sensor.pose)) if self._of_sensor else np.eye(4)
        up = matrix[:3, :3] @ frame.sensor.up / np.linalg.norm(frame.sensor.up)
        climb = self._travel @ up
        if (
            climb > max(_MOSTLY * self._length, _LEAST_CLIMB)
            and 2 * up @ self._turns @ up < self._turns.trace() - 1e-12
            and len(frame)
            and recognize_sensor(frame, guess=True).kind == "lidar"
        ):
            raise InputError(
                f"{self._name} takes the LiDAR {climb:,.1f} m along its up axis and turns it about "
                "a level one, so these are probably a camera's poses, as KITTI's are. Put the "
                "sequence's calib.txt beside a file named poses.txt or NN.txt, or give the matrix "
                "from LiDAR to camera as extrinsics=. If it does climb, give extrinsics=np.eye(4)."
            )
        return matrix


class PoseList:
    """Gives each frame its own of (T, 4, 4) `poses`, which errors call `name`.

    A frame from a folder or a recording takes the pose at its position there, whichever others
    were skipped. Other frames are counted as they come.
    """

    def __init__(self, poses: Array, name: str, extrinsics: Extrinsics) -> None:
        self._poses, self._name, self._counted = poses, name, 0
        self._extrinsics = extrinsics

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
        return with_pose(frame, self._poses[index] @ self._extrinsics(frame))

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
