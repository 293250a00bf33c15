"""Operators for a sensor that moves."""

from collections.abc import Sequence
from functools import partial

from numpy.typing import ArrayLike

from streamgeo.core.errors import InputError
from streamgeo.geometry.deskew import PoseAt, Trajectory
from streamgeo.geometry.deskew import deskew as deskew_frame
from streamgeo.ops.lifting import Operator, lift


def deskew(poses: PoseAt | ArrayLike, *, times_ns: Sequence[int] | None = None) -> Operator:
    """Move each point of a scan to where it would have been seen at the frame's timestamp.

    Put it straight after the source, since it needs each point's `time`.

    Args:
        poses: From the points' coordinates to a fixed world: (T, 4, 4) matrices at `times_ns`,
            or a function from a time in nanoseconds to one. Times are on the frames' clock.
    """
    if callable(poses) == (times_ns is not None):
        raise InputError("deskew needs either a function of time, or poses with their times_ns.")
    pose_at = poses if callable(poses) else Trajectory(times_ns, poses)  # type: ignore[arg-type]
    # Not warmed: the user's function would be asked about a made-up time.
    return lift("deskew", partial(deskew_frame, pose_at=pose_at), warm=False)
