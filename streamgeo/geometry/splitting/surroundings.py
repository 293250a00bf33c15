"""What lies around each object, as the sensor sees it. A fragment is told from a whole by this."""

import math

import torch
from torch import Tensor

from streamgeo.core.obstacles import Members
from streamgeo.geometry.splitting.levelled import Levelled
from streamgeo.kernels.outlines import group_minima
from streamgeo.kernels.panorama import ROWS, group_sides, panorama

# The columns of `surroundings`. HIDDEN and CONTINUED each have one for these four sides.
HAS_GROUND, CLEARANCE, HAS_VIEW, RANGE, HEADROOM, HIDDEN, CONTINUED, WIDTH = 0, 1, 2, 3, 4, 5, 9, 13
RIGHT, LEFT, BELOW, ABOVE = range(4)


def surroundings(view: Levelled, members: Members) -> Tensor:
    """Describe each of M objects' place in the scene, as (M, `WIDTH`) float32.

    The columns: whether the ground is known, and the metres from it to the object's lowest point;
    whether the sensor's place is known, the metres to it, and those from the object's top up to
    the edge of the view; and for each side, the fraction along which something nearer hides the
    object, and along which something at its own range goes on.
    """
    found = view.points.new_zeros(len(members.edges) - 1, WIDTH)
    if view.heights is not None:
        found[:, HAS_GROUND], found[:, CLEARANCE] = 1, group_minima(view.heights, *members)
    if view.is_scan:
        places, image = panorama(view.points)
        sides = group_sides(places, image, *members)
        near, top = sides[:, 0], sides[:, 1]
        found[:, HAS_VIEW], found[:, RANGE], found[:, HIDDEN:] = 1, near, sides[:, 2:]
        found[:, HEADROOM] = (places[1].amax() - top) * near * (math.pi / ROWS)
    return found


def facing_sensor(rays: Tensor) -> Tensor:
    """Find (M, 3, 3) turns about z, for row vectors, that take level (M, 3) `rays` to +y."""
    angles = torch.atan2(rays[:, 0], rays[:, 1] + 0.0)
    cos, sin, zero = angles.cos(), angles.sin(), torch.zeros_like(angles)
    return torch.stack([cos, sin, zero, -sin, cos, zero, zero, zero, zero + 1], 1).view(-1, 3, 3)
