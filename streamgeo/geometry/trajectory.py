"""Poses over time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation, Slerp
from torch import Tensor

from streamgeo.core.errors import InputError

PoseAt = Callable[[int], ArrayLike]


class Timeline(ABC):
    """A `PoseAt` that takes many times at once."""

    @abstractmethod
    def __call__(self, times_ns: Any) -> NDArray[Any]:
        """Give the (..., 4, 4) poses at (...) `times_ns`."""


class Trajectory(Timeline):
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
        matrices = as_rigid(poses)
        if len(matrices) != len(times):
            raise InputError(f"There are {len(matrices):,} poses for {len(times):,} times_ns.")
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
            start = self._start / 1e9
            needed = start + (seconds.min() if seconds.min() < -1e-6 else seconds.max())
            raise InputError(
                f"The poses run from {start:.3f} s to {start + end:.3f} s, but a frame needs one "
                f"at {needed:.3f} s. Give poses that span every scan, on the frames' clock."
            )
        seconds = seconds.clip(0, end)
        poses = np.broadcast_to(np.eye(4), (*seconds.shape, 4, 4)).copy()
        poses[..., :3, :3] = self._rotations(seconds).as_matrix()
        for axis, values in enumerate(self._positions):
            poses[..., axis, 3] = np.interp(seconds, self._seconds, values)
        return poses


def as_rigid(poses: Any) -> NDArray[Any]:
    """Check T rigid poses, as 4x4 or 3x4 matrices or their rows, and copy them to (T, 4, 4)."""
    try:
        if isinstance(poses, list | tuple):
            given = np.array([_on_host(pose) for pose in poses], np.float64)
        else:
            given = np.array(_on_host(poses), np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"poses must be (T, 4, 4) numbers, not {poses!r:.80}.") from error
    if given.shape[1:] not in ((4, 4), (3, 4), (16,), (12,)) or len(given) == 0:
        raise InputError(f"poses must have shape (T, 4, 4) or (T, 3, 4), not {given.shape}.")
    given = given.reshape(len(given), -1, 4)
    matrices = np.tile(np.eye(4), (len(given), 1, 1))
    matrices[:, : given.shape[1]] = given
    rotations = np.nan_to_num(matrices[:, :3, :3]).clip(-2, 2)
    is_rigid = (
        np.isfinite(matrices).all(axis=(1, 2))
        & (abs(matrices[:, 3] - (0, 0, 0, 1)).max(axis=1) < 1e-5)
        & (abs(rotations @ rotations.mT - np.eye(3)).max(axis=(1, 2)) < 2e-3)
        & (np.linalg.det(rotations) > 0)
    )
    if not is_rigid.all():
        raise InputError(
            "poses must be rigid: a rotation, a translation beside it, and 0 0 0 1. Pose "
            f"{is_rigid.argmin()}, counting from 0, is not."
        )
    matrices[:, 3] = 0, 0, 0, 1
    return matrices


def _on_host(values: Any) -> Any:
    return values.detach().cpu().numpy() if isinstance(values, Tensor) else values


def from_quaternions(rows: NDArray[Any]) -> NDArray[Any]:
    """Convert (T, 7) rows of x y z qx qy qz qw to (T, 4, 4) poses."""
    lengths = np.linalg.norm(rows[:, 3:].clip(-9, 9), axis=1)
    if (wrong := np.flatnonzero(~(abs(lengths - 1) < 0.06))).size:
        raise InputError(
            f"pose {wrong[0]}, counting from 0, does not end in a unit quaternion. The order is "
            "tx ty tz qx qy qz qw."
        )
    poses = np.tile(np.eye(4), (len(rows), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = Rotation.from_quat(rows[:, 3:]).as_matrix(), rows[:, :3]
    return poses


def to_quaternions(rotations: NDArray[Any]) -> NDArray[Any]:
    """Convert (M, 3, 3) rotations, which may be scaled, to (M, 4) rows of qx qy qz qw.

    scipy's conversion checks its input at a cost that a sink would pay on every frame.
    """
    turns = rotations / np.sqrt(np.square(rotations).sum(axis=1, keepdims=True))
    trace = np.trace(turns, axis1=1, axis2=2)
    # Four times q q', whose largest row gives q with the least rounding.
    products = np.empty((len(turns), 4, 4))
    products[:, :3, :3] = turns + turns.mT + (1 - trace)[:, None, None] * np.eye(3)
    products[:, 3, :3] = products[:, :3, 3] = (turns - turns.mT)[:, (2, 0, 1), (1, 2, 0)]
    products[:, 3, 3] = 1 + trace
    rows = products[np.arange(len(turns)), products.diagonal(0, 1, 2).argmax(axis=1)]
    return rows / np.sqrt(np.square(rows).sum(axis=1, keepdims=True))
