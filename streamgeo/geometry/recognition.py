"""Telling a depth camera's cloud from a LiDAR's, where the file or message does not say."""

from dataclasses import replace
from typing import Any

import numpy as np

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.intrinsics import Intrinsics
from streamgeo.core.sensor import KINDS, Sensor
from streamgeo.core.tensors import Array

# What LiDAR drivers call a point's beam or its moment. A camera takes all its pixels at once.
_SCAN_FIELDS = {
    *("ring", "line", "laser_id", "channel", "layer", "azimuth", "return_type"),
    *("time", "t", "offset_time", "timestamp", "time_stamp", "time_sec"),
}
_SAMPLE_SIZE = 1024
_LEAST_POINTS = 32
# Stereo cameras reach 40 m, but most of what they see is nearer than this.
_CAMERA_RANGE, _LIDAR_RANGE = 25.0, 400.0
# The tangent of 75 degrees from the axis: past the corner of any rectified image.
_CAMERA_SLOPE = 3.7
_OPTICAL_UP, _LEVEL_UP = np.array([0.0, -1.0, 0.0]), np.array([0.0, 0.0, 1.0])


def recognize_sensor(frame: Frame, *, guess: bool = False) -> Sensor:
    """Return `frame.sensor` with the kind and up axis that the cloud's fields and geometry show.

    A LiDAR gives beam numbers or times, or a grid whose rows or columns each keep one elevation.
    A depth camera's rays lie on a pinhole's grid, or in a cone about +z. A grid is
    `info["height"]` by `info["width"]`, which `index` counts in; if it is an exact pinhole's in
    optical coordinates, the intrinsics are recovered too. Only a sample of the points is read.

    Args:
        guess: Whether the cloud is known to be a sensor's. One that shows neither kind is then
            given the likelier; otherwise its sensor is returned as it is.
    """
    sensor = frame.sensor
    if sensor.kind != "unknown":
        return sensor
    fields = {name.lower() for name in frame.attrs}
    if fields & _SCAN_FIELDS:
        return replace(sensor, kind="lidar")
    rays, pixels = _sample(frame)
    if camera := _depth_camera(frame, rays, pixels):
        return camera
    if pixels is not None and _keeps_elevation(rays, pixels):
        return replace(sensor, kind="lidar")
    if not guess:
        return sensor
    if sensor.coordinate_frame.endswith(("optical_frame", "optical")):
        return replace(sensor, kind="depth", up=_OPTICAL_UP)
    is_rgbd = "colors" in fields and "intensity" not in fields and _is_near(rays)
    return replace(sensor, kind="depth" if is_rgbd else "lidar")


def is_in_sweep_order(frame: Frame) -> bool:
    """Tell by a few pairs of successive points whether a spinning LiDAR drew them, beam by beam."""
    if len(frame) < 2 * _SAMPLE_SIZE:
        return False
    points, step = frame.points.detach(), len(frame) // _LEAST_POINTS
    pairs = np.stack([points[first::step][:_LEAST_POINTS].cpu().numpy() for first in (0, 1)])
    x, y, z = np.moveaxis(pairs - frame.sensor.viewpoint, 2, 0)
    across = np.hypot(x, y)
    nearest, farthest = across.min(), across.max()
    if not 0 < 2 * nearest < farthest < _LIDAR_RANGE:
        return False
    azimuths, elevations = np.arctan2(y, x), np.arctan2(z, across)
    turns, rises = abs(azimuths[1] - azimuths[0]), abs(elevations[1] - elevations[0])
    # The rows of a shape that was turned on a lathe keep their elevation too, but also their range.
    is_step = (turns < 0.03) & (rises < 0.25 * turns) & (abs(across[1] / across[0] - 1) > 2e-6)
    return bool(is_step.mean() > 0.7 and np.ptp(azimuths) > 1 and np.ptp(elevations) > 0.05)


def check_sensor(sensor: Any) -> Sensor | str | None:
    """Return the option `sensor`, which has to be an `sg.Sensor`, the name of a kind, or None."""
    if isinstance(sensor, str):
        return options.choice("sensor", sensor.lower(), KINDS)
    if not isinstance(sensor, Sensor | None):
        raise InputError(f'sensor must be "lidar", "depth" or an sg.Sensor, not {sensor!r}.')
    return sensor


def with_sensor(frame: Frame, sensor: Sensor | str | None) -> Frame:
    """Apply a user's `sensor=` to a frame. None changes nothing.

    "lidar", "depth" or "unknown" sets the kind, and the up axis that goes with it. An `sg.Sensor`
    replaces the frame's, whose name, coordinate frame and intrinsics fill in those it leaves out.
    """
    given, old = check_sensor(sensor), frame.sensor
    if given is None or given == old.kind:
        return frame
    if isinstance(given, Sensor):
        is_named = given.coordinate_frame != "sensor"
        new = replace(
            given,
            name=given.name or old.name,
            coordinate_frame=(given if is_named else old).coordinate_frame,
            intrinsics=given.intrinsics or (old.intrinsics if given.kind == "depth" else None),
        )
    elif given == "depth":
        # A camera that looks along +x is in a robot's coordinates, where z is already up.
        is_level = _is_in_cone(_sample(frame)[0], axis=0) or old.viewpoint.any()
        new = replace(old, kind=given, up=old.up if is_level else _OPTICAL_UP)
    else:
        up = _LEVEL_UP if old.kind == "depth" else old.up
        new = replace(old, kind=given, up=up, intrinsics=None)
    # The image gives these points only through the intrinsics that it came with.
    depth = frame.depth if new.intrinsics == old.intrinsics else None
    return frame.replace(sensor=new, depth=depth)


def _sample(frame: Frame) -> tuple[Array, Array | None]:
    """Pick (M, 3) rays from the sensor, and their (M, 2) columns and rows if there is a grid.

    Rays 2i and 2i + 1 are mostly of successive points.
    """
    # At random, since a fixed stride can fall on one column of the grid.
    count = len(frame) // 2
    pairs = np.random.default_rng(0).choice(count, min(count, _SAMPLE_SIZE), replace=False)
    indices = frame.index.new_tensor((2 * pairs[:, None] + [0, 1]).ravel())
    rays = frame.points[indices].detach().cpu().numpy() - frame.sensor.viewpoint
    is_return = rays.any(axis=1)
    height, width = frame.info.get("height", 1), frame.info.get("width", 1)
    if min(height, width) < 2:
        return rays[is_return], None
    rows, columns = np.divmod(frame.index[indices].cpu().numpy()[is_return], width)
    return rays[is_return], np.stack([columns, rows], axis=1)


def _depth_camera(frame: Frame, rays: Array, pixels: Array | None) -> Sensor | None:
    """Return the frame's sensor as a depth camera, if the rays are a camera's."""
    if len(rays) < _LEAST_POINTS or not _is_near(rays):
        return None
    sensor = replace(frame.sensor, kind="depth")
    if _is_in_cone(rays, axis=2) and (rays[:, :2].std(axis=0) > 0).all():
        slopes = rays[:, :2] / rays[:, 2:].clip(1e-9)
        is_at_origin = np.array_equal(sensor.pose, np.eye(4))
        lens = _pinhole(frame, slopes, pixels) if pixels is not None and is_at_origin else None
        up = sensor.up if sensor.viewpoint.any() else _OPTICAL_UP
        return replace(sensor, up=up, intrinsics=lens)
    looks_along_x = _is_in_cone(rays, axis=0)
    if looks_along_x and np.array_equal(sensor.up, _OPTICAL_UP):
        # Gazebo gives such clouds the name of an optical frame.
        sensor = replace(sensor, up=_LEVEL_UP)
    if pixels is not None:
        return sensor if _is_projective(rays, pixels) else None
    # ZED's driver and Gazebo look along +x. A row of pixels keeps its z / x; a LiDAR's beam,
    # which sweeps a cone, does not.
    if looks_along_x:
        slopes = rays[:, 2] / rays[:, 0].clip(1e-9)
        in_one_row = abs(np.diff(slopes)[::2]) < 1e-6
        if in_one_row.mean() > 0.4 and slopes.std() > 0.01:
            return sensor
    return None


def _is_near(rays: Array) -> bool:
    return len(rays) > 0 and bool(np.median(np.linalg.norm(rays, axis=1)) < _CAMERA_RANGE)


def _is_in_cone(rays: Array, *, axis: int) -> bool:
    across = np.linalg.norm(np.delete(rays, axis, axis=1), axis=1)
    return len(rays) > 0 and bool((across < _CAMERA_SLOPE * rays[:, axis]).mean() > 0.995)


def _pinhole(frame: Frame, slopes: Array, pixels: Array) -> Intrinsics | None:
    """Fit pixel = focal * slope + centre along each axis; None if a point is 0.05 pixels off."""
    fits = []
    for slope, pixel in zip(slopes.T, pixels.T, strict=True):
        design = np.stack([slope, np.ones_like(slope)], axis=1)
        fit = np.linalg.lstsq(design, pixel)[0]
        if fit[0] < 1 or abs(design @ fit - pixel).max() > 0.05:
            return None
        fits.append(fit.round(3))
    (fx, cx), (fy, cy) = fits
    size = {name: frame.info[name] for name in ("width", "height")}
    return Intrinsics(**size, fx=fx, fy=fy, cx=cx, cy=cy)


def _is_projective(rays: Array, pixels: Array) -> bool:
    """Test whether a homography takes the pixels to the rays, as for a pinhole in any attitude."""
    directions = rays / np.linalg.norm(rays, axis=1, keepdims=True)
    # Rays in one plane, or in a narrow bundle, fit a homography whatever made them.
    if np.linalg.svdvals(directions)[-1] < 0.02 * len(rays) ** 0.5 or not pixels.std(axis=0).all():
        return False
    places = np.c_[(pixels - pixels.mean(axis=0)) / pixels.std(axis=0), np.ones(len(pixels))]
    # The direct linear transform: direction x (H place) = 0.
    crosses = np.cross(directions[:, None], np.eye(3))
    equations = np.einsum("nij,nk->njik", crosses, places).reshape(-1, 9)
    homography = np.linalg.eigh(equations.T @ equations)[1][:, 0].reshape(3, 3)
    fitted = places @ homography.T
    errors = np.linalg.norm(np.cross(directions, fitted), axis=1)
    return bool(np.quantile(errors / np.linalg.norm(fitted, axis=1).clip(1e-12), 0.9) < 2e-3)


def _keeps_elevation(rays: Array, pixels: Array) -> bool:
    """Test whether each row of the grid, or each column, is one beam that turns about z."""
    if len(rays) < _LEAST_POINTS:
        return False
    elevations = np.arctan2(rays[:, 2], np.hypot(rays[:, 0], rays[:, 1]))
    for beams in pixels.T:
        order = np.argsort(beams, kind="stable")
        steps = abs(np.diff(elevations[order]))[np.diff(beams[order]) == 0]
        if len(steps) and np.median(steps) < 0.02 * elevations.std():
            return True
    return False
