"""Operators that take a sensor's poses over time."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from numpy.typing import ArrayLike

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.denoise.temporal.denoiser import DEFAULT_MEMORY, TemporalDenoiser, check_memory
from streamgeo.geometry.deskew import PoseAt, pose_lookup
from streamgeo.geometry.deskew import deskew as deskew_frame
from streamgeo.motion.odometry import Odometry
from streamgeo.ops.factories import factory
from streamgeo.ops.lifting import Method, Operator, lift, lift_stateful


@factory
def odometry() -> Operator:
    """Set each frame's `pose` by aligning it with a map of the frames before it.

    The world is the first frame's coordinates. A scan with point times is also deskewed.
    `frame.odometry` says whether it is lost, and which directions the scene does not show.
    """

    def warm_up() -> Method:
        # The second call is the first that aligns anything.
        method = Odometry()
        return lambda frame: method(method(frame))

    return replace(lift_stateful("odometry", Odometry, memory=None), warm_up=warm_up)


@factory
def deskew(poses: PoseAt | ArrayLike, *, times_ns: Sequence[int] | None = None) -> Operator:
    """Move each point of a scan to where it would have been seen at the frame's timestamp.

    Put it straight after the source, since it needs each point's `time`.

    Args:
        poses: From the points' coordinates to a fixed world: (T, 4, 4) matrices at `times_ns`,
            or a function from a time in nanoseconds to one. Times are on the frames' clock.
    """
    pose_at = pose_lookup(poses, times_ns)
    # Not warmed: the user's function would be asked about a made-up time.
    return lift("deskew", partial(deskew_frame, pose_at=pose_at), warm=False)


@factory
def denoise_temporal(
    poses: PoseAt | ArrayLike | None = None,
    *,
    times_ns: Sequence[int] | None = None,
    memory: int = DEFAULT_MEMORY,
) -> Operator:
    """Average each point with the past along its ray, wherever the scene has stood still.

    The number and order of points stay. A sensor that moves needs `poses`, or frames already
    transformed into a fixed world; otherwise its frames pass unchanged.

    Args:
        poses: From the points' coordinates to a fixed world: (T, 4, 4) matrices at `times_ns`,
            or a function from a time in nanoseconds to one. Times are on the frames' clock.
        memory: The most frames to average.
    """
    check_memory(memory)
    pose_at = None if poses is None and times_ns is None else pose_lookup(poses, times_ns)

    def start() -> Method:
        denoiser = TemporalDenoiser(memory=memory)

        def method(frame: Frame) -> Frame:
            if pose_at is None or len(frame) == 0:
                return denoiser(frame)
            if frame.timestamp_ns is None:
                raise InputError(
                    f"denoise_temporal needs timestamp_ns to look up a pose, and frame "
                    f"{frame.sequence} has none. Set it, or transform each frame into the world."
                )
            return denoiser(frame, options.affine("pose", pose_at(frame.timestamp_ns)))

        return method

    # Not warmed with poses: the user's function would be asked about a made-up time.
    # The mean is a running one, in which a frame's weight fades and never quite ends.
    operator = lift_stateful("denoise_temporal", start, warm=pose_at is None, memory=4 * memory)
    return replace(operator, denoises=True)
