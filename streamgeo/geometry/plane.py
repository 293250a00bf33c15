"""Finding and removing a frame's largest plane."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core import options
from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.core.results import PLANE, PLANE_DISTANCE
from streamgeo.core.seeds import torch_generator
from streamgeo.core.sensor import Sensor
from streamgeo.core.tensors import Array, true_indices
from streamgeo.core.threads import serial_torch
from streamgeo.kernels.planes import Planes
from streamgeo.kernels.sampling import stratified_indices

_SAMPLED_POINTS = 4096
_HYPOTHESES = 2048
# All hypotheses are scored on a few points, and only the best on the whole sample.
_PRESCORE_POINTS, _TOP_HYPOTHESES = 512, 32
_REFITS = 6
_NEIGHBORS = 12
# With max_tilt, this many steeper planes are passed over before the search gives up.
_ATTEMPTS = 4

# Metres. Hills and camber would widen a plane until it took cars and people, so only the noise
# of a cloud from an unknown sensor, which may be in other units, can take it past this.
_MAX_DISTANCE = 0.2
_DEVIATIONS = 3.5
# The cosine of the steepest plane that can be a floor.
_STEEPEST = 0.7


class Plane(NamedTuple):
    """The points within `distance` metres of the plane through `origin` across unit `normal`."""

    origin: Tensor
    normal: Tensor
    distance: float


def check_plane_options(distance: float | None, max_tilt: float | None) -> tuple[float | None, ...]:
    """Check the options of `find_plane`, and return them."""
    return (
        None if distance is None else options.positive("distance", distance),
        None if max_tilt is None else options.number("max_tilt", max_tilt, least=0, most=90),
    )


def find_plane(
    frame: Cloud, *, distance: float | None = None, max_tilt: float | None = None
) -> Plane | None:
    """Find the plane that holds the most points, by seeded RANSAC on a sample; None if none does.

    Args:
        distance: Its half thickness in metres. By default 3.5 deviations of its own roughness, and
            at most 0.2 m, unless the sensor is unknown and single points are noisier than that.
        max_tilt: Consider only planes within this many degrees of level: a floor, not a wall.
    """
    frame = as_frame(frame)
    distance, max_tilt = check_plane_options(distance, max_tilt)
    if len(frame) < 3:
        return None
    sample = (
        frame.points[stratified_indices(len(frame), _SAMPLED_POINTS, frame.device)].cpu().double()
    )
    centre = sample.median(dim=0).values
    sample = sample - centre
    band = distance or 0.01 * float(sample.norm(dim=1).median())
    # The ground that a LiDAR sees has camber and kerbs, which its median roughness does not show.
    thinnest = band * (2.5 if frame.sensor.kind == "lidar" else 0.05)
    limits = (band, band) if distance else (thinnest, 8 * band)
    up = torch.tensor(frame.sensor.up)
    min_cosine = -1.0 if max_tilt is None else math.cos(math.radians(max_tilt)) - 1e-9

    for _ in range(_ATTEMPTS):
        plane = _best_hypothesis(sample, band, up, min_cosine)
        if plane is None:
            return None
        plane = _refit(sample, plane, *limits)
        if distance is None and plane.distance > _MAX_DISTANCE:
            uncentred = plane._replace(origin=plane.origin + centre)
            if frame.sensor.kind != "unknown" or not _is_noise(frame.points.cpu(), uncentred):
                plane = _refit(sample, plane, min(thinnest, _MAX_DISTANCE), _MAX_DISTANCE)
        # A level hypothesis may be a mere slice through a slope or through walls.
        if max_tilt is None or (
            abs(plane.normal @ up) >= min_cosine and _is_surface(sample, plane)
        ):
            origin = plane.origin + centre
            facing = plane.normal @ (torch.tensor(frame.sensor.viewpoint) - origin)
            return Plane(origin, -plane.normal if facing < 0 else plane.normal, plane.distance)
        sample = sample[~_inliers(sample, plane)]
    return None


@serial_torch
def remove_plane(
    frame: Cloud, *, distance: float | None = None, max_tilt: float | None = None
) -> Frame:
    """Remove the points of the plane that `find_plane` gives.

    `info["plane"]` is then [a, b, c, d] of ax + by + cz + d = 0, positive on the sensor's side.
    `info["plane_distance"]` is its half thickness: points within that many metres were removed.
    A plane that can be a floor or a table also becomes the frame's `sensor.up`.
    """
    frame = as_frame(frame)
    plane = find_plane(frame, distance=distance, max_tilt=max_tilt)
    if plane is None:
        return frame
    equation = [*plane.normal.tolist(), -float(plane.normal @ plane.origin)]
    rest = frame.select(~_inliers(frame.points, plane))
    if (up := _up_from(plane.normal.numpy(), frame.sensor)) is not None:
        rest = rest.replace(sensor=replace(frame.sensor, up=up))
    return rest.with_result(PLANE, equation).with_result(PLANE_DISTANCE, plane.distance)


def _up_from(normal: Array, sensor: Sensor) -> Array | None:
    """Give the up axis that a plane with this (3,) `normal` shows; None if it must be a wall."""
    right, down = (axis / np.linalg.norm(axis) for axis in sensor.pose[:3, :2].T)
    # A camera that was not told its up may look straight down, but hardly lies on its side.
    if sensor.kind == "depth" and np.allclose(sensor.up, -down):
        return normal if normal @ down < 0.35 and abs(normal @ right) < _STEEPEST else None
    cosine = normal @ sensor.up
    if sensor.kind == "unknown" and cosine < 0:
        normal, cosine = -normal, -cosine
    return normal if cosine > _STEEPEST else None


def _best_hypothesis(points: Tensor, band: float, up: Tensor, min_cosine: float) -> Plane | None:
    """Choose the plane through three of (N, 3) `points` that has the least capped error."""
    if len(points) < 3:
        return None
    a, b, c = points[torch.randint(len(points), (3, _HYPOTHESES), generator=torch_generator(0))]
    normals = torch.linalg.cross(b - a, c - a)
    usable = normals.norm(dim=1) > 1e-4 * (b - a).norm(dim=1) * (c - a).norm(dim=1)
    normals = torch.nn.functional.normalize(normals, dim=1, eps=1e-300)
    usable &= (normals @ up).abs() >= min_cosine
    if not usable.any():
        return None
    origins, normals = a[usable], normals[usable]
    few = points[stratified_indices(len(points), _PRESCORE_POINTS, points.device)]
    for scored, kept in ((few, _TOP_HYPOTHESES), (points, 1)):
        offsets = (origins * normals).sum(dim=1, keepdim=True)
        heights = torch.addmm(-offsets.float(), normals.float(), scored.float().T)
        best = heights.abs_().clamp_(max=band).sum(dim=1).argsort()[:kept]
        origins, normals = origins[best], normals[best]
    return Plane(origins[0], normals[0], band)


def _refit(points: Tensor, plane: Plane, thinnest: float, widest: float) -> Plane:
    """Fit `plane` to its inliers again and again, with a distance that follows their spread."""
    earlier = None
    for _ in range(_REFITS):
        inliers = true_indices(_inliers(points, plane))
        if len(inliers) < 3 or (earlier is not None and inliers.equal(earlier)):
            break
        members, earlier = points.index_select(0, inliers), inliers
        origin = members.mean(dim=0)
        offsets = members - origin
        normal = torch.linalg.eigh(offsets.T @ offsets).eigenvectors[:, 0]
        deviation = 1.4826 * float((offsets @ normal).abs().median())
        plane = Plane(origin, normal, min(max(_DEVIATIONS * deviation, thinnest), widest))
    return plane


def _is_noise(points: Tensor, plane: Plane) -> bool:
    """Tell whether the scatter of neighbouring points accounts for the plane's thickness."""
    deviation = _local_planes(points, plane).variances[:, 0].median().sqrt()
    return bool(2 * _DEVIATIONS * deviation > plane.distance)


def _is_surface(points: Tensor, plane: Plane) -> bool:
    """Tell whether most inliers have normals within 25 degrees of the plane's."""
    cosines = _local_planes(points, plane).normals @ plane.normal.float()
    return bool(cosines.abs().median() > 0.9)


def _local_planes(points: Tensor, plane: Plane) -> Planes:
    inliers = true_indices(_inliers(points, plane))
    inliers = inliers[stratified_indices(len(inliers), 256, points.device)]
    indices = kernels.nearest_neighbors(points, _NEIGHBORS, rows=inliers)[0]
    return kernels.fit_planes(points, indices, (0, 0, 0), inliers)


def _heights(points: Tensor, plane: Plane) -> Tensor:
    return (points - plane.origin.to(points)) @ plane.normal.to(points)


def _inliers(points: Tensor, plane: Plane) -> Tensor:
    return _heights(points, plane).abs() <= plane.distance
