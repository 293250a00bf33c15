"""Splitting a frame into objects, each with its box."""

import numpy as np
import torch
from torch import Tensor

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.core.obstacles import Members
from streamgeo.core.results import OBJECT_MEMBERS, OBJECT_SURROUNDINGS, PLANE, PLANE_DISTANCE
from streamgeo.core.threads import serial_torch
from streamgeo.geometry.depth import project
from streamgeo.geometry.splitting.boxes import fit_boxes
from streamgeo.geometry.splitting.gaps import gap_clusters
from streamgeo.geometry.splitting.levelled import Levelled, is_lidar_scan, levelled
from streamgeo.geometry.splitting.parts import measure_parts
from streamgeo.geometry.splitting.standing import standing_clusters
from streamgeo.geometry.splitting.surroundings import surroundings
from streamgeo.geometry.splitting.touching import touching_clusters
from streamgeo.kernels.outlines import group_members

MIN_POINTS = 20
MAX_OBJECTS = 100_000
# Metres. The ground leaves a margin round the foot of each thing, which is no part of it.
_SOLE = 0.04
# The cosine within which a plane is the one that gave the frame its up.
_LEVEL = 0.9999
_MEASURES = ("object_boxes", "seen_boxes", "object_surroundings")


def check_split_options(
    gap: float | None, min_points: int, touching: bool = False
) -> tuple[float | None, int]:
    """Check the options of `split_objects`, and return the first two."""
    if options.flag("touching", touching) and gap is not None:
        raise InputError("touching=True parts objects that have no gap. Leave gap out.")
    gap = None if gap is None else options.positive("gap", gap)
    return gap, options.integer("min_points", min_points)


@serial_torch
def split_objects(
    frame: Cloud, *, gap: float | None = None, min_points: int = MIN_POINTS, touching: bool = False
) -> Frame:
    """Cluster the points into `attrs["object"]`, from which `frame.objects` and their boxes follow.

    The attribute is int32, 0 for the object with the most points and so on, and -1 for points in
    clusters of under `min_points`, on the ground, or on the sensor's own vehicle.

    Args:
        gap: Clusters more than this many metres apart are never joined; touching within a third
            of it, they are. By default a LiDAR's points above a ground are joined across several
            scales. Otherwise it follows the points' spacing, and a sensor's widens with range.
        touching: Part things that touch or are stacked along their concave creases, and leave
            out the scraps of a table that `remove_plane` took.
    """
    frame = as_frame(frame)
    gap, min_points = check_split_options(gap, min_points, touching)
    numbers = torch.full((len(frame),), -1, dtype=torch.int32, device=frame.device)
    ground = frame.attrs.get("ground")
    if ground is not None and ground.dtype == torch.bool and ground.ndim == 1 and ground.any():
        rest = split_objects(
            frame.select(~ground), gap=gap, min_points=min_points, touching=touching
        )
        numbers[~ground] = rest.attrs["object"]
        found = {name: rest.results[name][1] for name in _MEASURES if name in rest.results}
        return frame.replace(attrs={**frame.attrs, "object": numbers}, **found)
    if len(frame) < min_points:
        return frame.replace(attrs={**frame.attrs, "object": numbers})
    view = levelled(frame)
    is_street = gap is None and view.heights is not None and frame.sensor.kind != "depth"
    if touching:
        clusters = touching_clusters(frame)
    else:
        clusters = standing_clusters(view) if is_street else gap_clusters(frame, gap)
    if view.heights is not None:
        clusters.masked_fill_(view.heights < _SOLE, -1)
    numbers, count = _by_size(clusters, min_points)
    return _measured(frame.replace(attrs={**frame.attrs, "object": numbers}), view, count)


def with_boxes(frame: Frame, count: int) -> Frame:
    """Measure the `count` objects of a frame that was split by hand, or has changed since."""
    return frame if frame.object_boxes or not count else _measured(frame, levelled(frame), count)


def object_count(frame: Frame) -> int:
    """Count the numbers in `attrs["object"]`, from 0 to the highest before any `select`."""
    if len(frame) and (measured := frame.result(OBJECT_SURROUNDINGS)) is not None:
        return len(measured)
    numbers = frame.attrs.get("object")
    if numbers is None or numbers.ndim != 1 or numbers.is_floating_point():
        raise InputError(
            "attrs['object'] must be one whole number a point, as split_objects sets it."
        )
    count = max(int(numbers.long().max()) + 1, 0) if len(frame) else 0
    if count > MAX_OBJECTS:
        raise InputError(
            f"attrs['object'] counts {count:,} objects, past the limit of {MAX_OBJECTS:,}. "
            "Number them from 0, or crop the frame."
        )
    return count


def members_of(frame: Frame) -> Members:
    """Find which points each of a split frame's `object_count` objects has."""
    if (known := frame.result(OBJECT_MEMBERS)) is not None:
        return known
    count = object_count(frame)
    return Members(*group_members(frame.attrs["object"].int(), count))


def present_objects(frame: Frame) -> list[int]:
    """List the numbers of the objects that have points. Tables keep the rows of those cropped."""
    return np.flatnonzero(members_of(frame).sizes.cpu().numpy()).tolist()


def _measured(frame: Frame, view: Levelled, count: int) -> Frame:
    if count == 0:
        return frame
    members = Members(*group_members(frame.attrs["object"].int(), count))
    boxes, around = fit_boxes(view, members), surroundings(view, members)
    plane, parts = frame.result(PLANE), boxes
    if plane is not None and abs(view.axes[2] @ plane[:3]) > _LEVEL and not is_lidar_scan(frame):
        table = -(view.origin @ plane[:3] + plane[3]) / (view.axes[2] @ plane[:3])
        parts = measure_parts(view, members, boxes, table, frame.result(PLANE_DISTANCE) or 0.0)
    return frame.replace(
        object_boxes=parts, seen_boxes=boxes, object_surroundings=around, object_members=members
    )


def label_image(frame: Frame) -> Tensor:
    """Draw a split frame's objects as its camera sees them: (H, W) int32 numbers, -1 for none.

    After `voxel_downsample` only the pixels that still have a point are set.
    """
    object_count(frame)
    pixels, _ = project(frame)
    camera = frame.sensor.intrinsics
    assert camera is not None
    # The extra pixel, number -1, takes the points that are out of view.
    image = pixels.new_full((camera.height * camera.width + 1,), -1, dtype=torch.int32)
    image[pixels] = frame.attrs["object"].int()
    return image[:-1].view(camera.height, camera.width)


def _by_size(clusters: Tensor, min_points: int) -> tuple[Tensor, int]:
    """Renumber (N,) `clusters`, -1 for none, from the largest; and count those large enough."""
    clusters = clusters + 1
    sizes, order = torch.bincount(clusters)[1:].sort(descending=True, stable=True)
    count = int((sizes >= min_points).sum())
    ranks = torch.full((len(order) + 1,), -1, dtype=torch.int32, device=clusters.device)
    ranks[order[:count] + 1] = torch.arange(count, dtype=torch.int32, device=clusters.device)
    return ranks.index_select(0, clusters), count
