"""What lies around each object, as the sensor sees it. A fragment is told from a whole by this."""

import math

import torch
from torch import Tensor

from streamgeo.geometry.splitting.levelled import Levelled
from streamgeo.kernels.outlines import group_extents, group_samples
from streamgeo.kernels.panorama import COLUMNS, ROWS, panorama

# The columns of `surroundings`. HIDDEN and CONTINUED each have one for these four sides.
HAS_GROUND, CLEARANCE, HAS_VIEW, RANGE, HEADROOM, HIDDEN, CONTINUED, WIDTH = 0, 1, 2, 3, 4, 5, 9, 13
RIGHT, LEFT, BELOW, ABOVE = range(4)

_PROBES = 8
_MARGIN = 0.3


def surroundings(view: Levelled, numbers: Tensor, count: int) -> Tensor:
    """Describe each of `count` objects' place in the scene, as (count, `WIDTH`) float32.

    The columns: whether the ground is known, and the metres from it to the object's lowest point;
    whether the sensor's place is known, the metres to it, and those from the object's top up to
    the edge of the view; and for each side, the fraction along which something nearer hides the
    object, and along which something at its own range goes on.
    """
    points = view.points
    found, straight = points.new_zeros(count, WIDTH), points.new_zeros(count)
    if view.above_ground is not None:
        extents = group_extents(view.above_ground, numbers, straight)
        found[:, HAS_GROUND], found[:, CLEARANCE] = 1, extents[:, 0, 2]
    if not view.is_scan:
        return found
    places, image = panorama(points)
    # Columns count from one of the object's own points, so that it may lie across the seam.
    anchors = places[group_samples(numbers, count, 1)[0][:, 0], 0]
    offsets = places[:, 0] - anchors.index_select(0, numbers.clamp(min=0))
    places[:, 0] = offsets.sub_((offsets / COLUMNS).round_(), alpha=COLUMNS)
    extents = group_extents(places, numbers, straight)
    extents[:, :, 0] += anchors[:, None]
    (right, bottom, near), (left, top, far) = extents.permute(1, 2, 0)[..., None, None]

    along = ((torch.arange(_PROBES, device=points.device) + 0.5) / _PROBES)[:, None]
    out = points.new_tensor([1, 2, 3])
    across, upward = right.lerp(left, along) + out - 2, bottom.lerp(top, along) + out - 2
    sides = (right - out, upward), (left + out, upward), (across, bottom - out), (across, top + out)
    probes = [
        row.long().clamp(0, ROWS - 1) * COLUMNS + c.floor().long() % COLUMNS for c, row in sides
    ]
    seen = image[torch.stack(probes, dim=1)].amin(dim=3)
    hidden = seen < near - _MARGIN
    found[:, HIDDEN:CONTINUED] = hidden.float().mean(dim=2)
    found[:, CONTINUED:] = (~hidden & (seen < far + 3 * _MARGIN)).float().mean(dim=2)
    found[:, HAS_VIEW], found[:, RANGE] = 1, near[:, 0, 0]
    found[:, HEADROOM] = ((places[:, 1].amax() - top) * near)[:, 0, 0] * (math.pi / ROWS)
    return found


def facing_sensor(rays: Tensor) -> Tensor:
    """Find (M, 3, 3) turns about z, for row vectors, that take level (M, 3) `rays` to +y."""
    angles = torch.atan2(rays[:, 0], rays[:, 1] + 0.0)
    cos, sin, zero = angles.cos(), angles.sin(), torch.zeros_like(angles)
    return torch.stack([cos, sin, zero, -sin, cos, zero, zero, zero, zero + 1], 1).view(-1, 3, 3)
