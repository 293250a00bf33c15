"""The operator that denoises across frames. `streamgeo.denoise.temporal` has its method."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.denoise.temporal import DEFAULT_MEMORY, TemporalDenoiser, check_memory
from streamgeo.geometry.deskew import PoseAt, Trajectory
from streamgeo.ops.lifting import Method, Operator, lift_stateful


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
    if (poses is None or callable(poses)) == (times_ns is not None):
        raise InputError(
            "denoise_temporal takes no poses, a function of time, or poses with their times_ns."
        )
    pose_at = poses if poses is None or callable(poses) else Trajectory(times_ns, poses)  # type: ignore[arg-type]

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
    return lift_stateful("denoise_temporal", start, warm=pose_at is None, memory=4 * memory)
