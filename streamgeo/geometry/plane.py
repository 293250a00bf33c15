"""Finding and removing a frame's largest plane."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from streamgeo.core import options
from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.core.seeds import torch_generator
from streamgeo.geometry.sampling import scattered_rows

_SAMPLE = 4096
_JURY = 512
_TRIALS = 2048
_FINALISTS = 32


class Plane(NamedTuple):
    """The points within `distance` metres of the plane through `origin` across unit `normal`."""

    origin: Tensor
    normal: Tensor
    distance: float


def check_plane_options(distance: float | None, max_tilt: float | None) -> tuple[float | None, ...]:
    return (
        None if distance is None else options.positive("distance", distance),
        None if max_tilt is None else options.number("max_tilt", max_tilt, least=0, most=90),
    )


def find_plane(
    frame: Cloud, *, distance: float | None = None, max_tilt: float | None = None
) -> Plane | None:
    """The plane that holds the most points, by seeded RANSAC on a sample; None if there is none.

    Args:
        distance: Its half thickness in metres; by default 3.5 deviations of its own roughness.
        max_tilt: Consider only planes within this many degrees of level: a floor, not a wall.
    """
    frame = as_frame(frame)
    distance, max_tilt = check_plane_options(distance, max_tilt)
    if len(frame) < 3:
        return None
    sample = frame.points[scattered_rows(len(frame), _SAMPLE, frame.device)].cpu().double()
    centre = sample.median(dim=0).values
    sample = sample - centre
    band = distance or 0.01 * float(sample.norm(dim=1).median())

    draws = torch.randint(len(sample), (3, _TRIALS), generator=torch_generator(0))
    a, b, c = sample[draws]
    normals = torch.linalg.cross(b - a, c - a)
    usable = normals.norm(dim=1) > 1e-4 * (b - a).norm(dim=1) * (c - a).norm(dim=1)
    normals = torch.nn.functional.normalize(normals, dim=1, eps=1e-300)
    if max_tilt is not None:
        usable &= (normals @ torch.tensor(frame.sensor.up)).abs() >= math.cos(
            math.radians(max_tilt)
        )
    if not usable.any():
        return None
    origins, normals = a[usable], normals[usable]
    # Heats on a few points leave only the promising planes to meet the whole sample.
    for jury, kept in (
        (sample[scattered_rows(len(sample), _JURY, sample.device)], _FINALISTS),
        (sample, 1),
    ):
        offsets = (origins * normals).sum(dim=1, keepdim=True)
        heights = torch.addmm(-offsets.float(), normals.float(), jury.float().T)
        best = heights.abs_().clamp_(max=band).sum(dim=1).argsort()[:kept]
        origins, normals = origins[best], normals[best]

    # The ground that a LiDAR sees has camber and kerbs, which its median roughness does not show.
    thinnest = 2.5 if frame.sensor.kind == "lidar" else 0.05
    origin, normal, width = origins[0], normals[0], band
    for _ in range(6):
        members = sample[((sample - origin) @ normal).abs() <= width]
        if len(members) < 3:
            break
        origin = members.mean(dim=0)
        normal = torch.linalg.eigh((members - origin).T @ (members - origin)).eigenvectors[:, 0]
        deviation = 1.4826 * float(((members - origin) @ normal).abs().median())
        width = distance or min(max(3.5 * deviation, thinnest * band), 8 * band)
    origin = origin + centre
    facing = normal @ (torch.tensor(frame.sensor.viewpoint) - origin)
    return Plane(origin, -normal if facing < 0 else normal, width)


def remove_plane(
    frame: Cloud, *, distance: float | None = None, max_tilt: float | None = None
) -> Frame:
    """The frame less the plane that `find_plane` gives.

    `info["plane"]` is then [a, b, c, d] of ax + by + cz + d = 0, positive on the sensor's side.
    """
    frame = as_frame(frame)
    plane = find_plane(frame, distance=distance, max_tilt=max_tilt)
    if plane is None:
        return frame
    heights = (frame.points - plane.origin.to(frame.points)) @ plane.normal.to(frame.points)
    equation = [*plane.normal.tolist(), -float(plane.normal @ plane.origin)]
    return frame.select(heights.abs() > plane.distance).with_info(plane=equation)
