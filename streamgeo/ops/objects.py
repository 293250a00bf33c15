"""Operators that find obstacles: the ground, the objects on it, and their tracks."""

from functools import partial

from streamgeo import geometry, objects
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
def split_objects(*, gap: float | None = None, min_points: int = MIN_POINTS) -> Operator:
    """Number the clusters of points; they are then in `frame.objects`, each with a `box`."""
    check_split_options(gap, min_points)
    return lift("split_objects", partial(geometry.split_objects, gap=gap, min_points=min_points))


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
