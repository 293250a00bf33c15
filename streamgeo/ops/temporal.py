"""The operator that denoises across frames, apart so that `denoise` loads no odometry."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.denoise.temporal.denoiser import DEFAULT_MEMORY, TemporalDenoiser, check_memory
from streamgeo.geometry.deskew import pose_lookup
from streamgeo.geometry.trajectory import PoseAt
from streamgeo.ops.factories import factory
from streamgeo.ops.lifting import Method, Operator, lift_stateful


@factory
def denoise_temporal(
    poses: PoseAt | ArrayLike | None = None,
    *,
    times_ns: Sequence[int] | None = None,
    memory: int = DEFAULT_MEMORY,
) -> Operator:
    """Average each point with the past along its ray, wherever the scene has stood still.

    The number and order of points stay. A sensor that moves is followed by `poses`, by
    `frame.pose`, or else by odometry, and only as far as the frames agree with those.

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

    # The mean is a running one, in which a frame's weight fades and never quite ends.
    operator = lift_stateful("denoise_temporal", start, memory=4 * memory)
    return replace(operator, denoises=True, warm_up=lambda: _warm_temporal)


def _warm_temporal(frame: Frame) -> Frame:
    """Load the kernels for a sensor at rest, and for one that moves."""
    method, shifted = TemporalDenoiser(), np.eye(4)
    shifted[0, 3] = 1e-3
    method(frame)
    method(method(frame).with_points(frame.points * 1.001), shifted)
    return frame
