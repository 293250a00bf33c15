"""A frame's objects in level coordinates, where their boxes and surroundings are measured."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from streamgeo.core.frame import Frame
from streamgeo.core.tensors import Array
from streamgeo.geometry.placement import level_axes
from streamgeo.kernels.sampling import stratified_indices

# A cloud whose median point is farther than this from its sensor is a map, not one scan.
SCAN_RANGE = 60.0
# Most of what a depth camera sees is nearer than this.
_CAMERA_RANGE = 4.0


class Levelled(NamedTuple):
    """Points with z up, about the sensor if that is among them.

    Attributes:
        points: (N, 3) float32.
        heights: (N,) float32 above the ground, if those are known.
        origin, axes: (3,) and (3, 3) rows, in the frame's coordinates.
        is_scan: Whether the points were all seen from `origin`.
    """

    points: Tensor
    heights: Tensor | None
    origin: Array
    axes: Array
    is_scan: bool


def levelled(frame: Frame) -> Levelled:
    """Level a frame that has points."""
    axes, origin = level_axes(frame.sensor.up), frame.sensor.viewpoint
    is_near = _median_range(frame) < SCAN_RANGE
    origin = origin if is_near else frame.points[0].cpu().double().numpy()
    points = (
        frame.points - frame.points.new_tensor(origin) if origin.any() else frame.points
    ).float()
    if axes[2, 2] < 1:
        points = points @ points.new_tensor(axes.T)
    given, heights = frame.attrs.get("height"), None
    if given is not None and given.ndim == 1 and "ground" in frame.attrs:
        heights = given.float().nan_to_num(0, 0, 0)
    is_scan = is_near and (frame.sensor.kind != "unknown" or heights is not None)
    return Levelled(points, heights, origin, axes, bool(is_scan))


def is_lidar_scan(frame: Frame) -> bool:
    """Tell whether a frame is a LiDAR's. A file that does not say is, if it has a scan's ranges."""
    if frame.sensor.kind != "unknown" or len(frame) == 0:
        return frame.sensor.kind == "lidar"
    return _CAMERA_RANGE < _median_range(frame) < SCAN_RANGE


def _median_range(frame: Frame) -> float:
    sample = frame.points[stratified_indices(len(frame), 64, frame.device)].cpu().numpy()
    return np.sort(np.linalg.norm(sample - frame.sensor.viewpoint, axis=1))[len(sample) // 2]
