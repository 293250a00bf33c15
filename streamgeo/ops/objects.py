"""Operators that find obstacles: the ground, the objects on it, and their tracks."""

from functools import partial

from streamgeo import geometry, objects
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.results import PLANE
from streamgeo.geometry.splitting.api import MIN_POINTS, check_split_options
from streamgeo.objects.tracking import PATIENCE
from streamgeo.ops.factories import factory
from streamgeo.ops.lifting import Operator, lift, lift_stateful


@factory
def ground() -> Operator:
    """Set `attrs["ground"]`, a mask, and `attrs["height"]`, in metres above the terrain."""
    return lift("ground", objects.with_ground)


@factory
def remove_ground() -> Operator:
    """Drop the points on the ground. The others get `attrs["height"]`."""
    return lift("remove_ground", objects.remove_ground)


@factory
def split_objects(
    *, gap: float | None = None, min_points: int = MIN_POINTS, touching: bool = False
) -> Operator:
    """Number the clusters of points; they are then in `frame.objects`, each with a `box`.

    `touching` parts things on a table along their concave creases.
    """
    check_split_options(gap, min_points, touching)

    def method(frame: Frame) -> Frame:
        if touching and len(frame) >= min_points:
            _check_table(frame)
        return geometry.split_objects(frame, gap=gap, min_points=min_points, touching=touching)

    return lift("split_objects", method)


def _check_table(frame: Frame) -> None:
    was_sought = any(step["operator"] == "remove_plane" for step in frame.history or ())
    if was_sought and frame.result(PLANE) is None:
        raise InputError(
            f"There is no table in view in frame {frame.sequence}: remove_plane found no plane. "
            "Aim the camera at the table, raise max_tilt, or crop the frame in place of that step."
        )


@factory
def track(*, patience: float = PATIENCE) -> Operator:
    """Give each of `frame.objects` a `track`: a lasting id, and its velocity.

    After `classify`, labels and the sizes of vehicles firm up along a track. Velocities are against
    the world if frames have a `pose`, and otherwise against the sensor.

    Args:
        patience: Seconds for which a track waits for its object to be seen again.
    """
    start = partial(objects.Tracker, patience=patience)
    start()  # to check the option now
    # Ids count from the start of the stream, so it cannot be cut into ranges.
    return lift_stateful("track", start, memory=None)
