"""Moving a frame, and cutting it to a region."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.core.results import UNNAMED_TRANSFORM
from streamgeo.kernels.devices import constant
from streamgeo.kernels.placement import affine_map, within


def transform(
    frame: Cloud,
    matrix: ArrayLike,
    *,
    coordinate_frame: str | None = None,
    up: ArrayLike | None = None,
) -> Frame:
    """Apply a (4, 4) affine `matrix` to the frame's points, normals and sensor.

    float32 points become float64 if they go so far that float32 would blur them, as into map
    coordinates. Results move with the points, or are dropped if they cannot.

    Args:
        up: Which way is up in the new coordinates. Give it for a sensor that is not level.
    """
    frame = as_frame(frame)
    affine = options.affine("matrix", matrix)
    x, y, z, _ = np.abs(affine).tolist()
    largest = max(*x[:3], *y[:3], *z[:3])
    is_far = max(x[3], y[3], z[3]) > _FLOAT32_REACH * largest
    points = frame.points.double() if is_far else frame.points
    points = affine_map(points, affine)
    normals = frame.attrs.get("normals")
    if normals is not None:
        normals = normals if normals.is_floating_point() else normals.float()
        normals = normals @ normals.new_tensor(np.linalg.inv(affine[:3, :3]) * largest)
        normals = torch.nn.functional.normalize(normals, dim=1)
    sensor = frame.sensor.transformed(affine, coordinate_frame, up)
    frame = frame.transformed(affine, points, normals)
    unnamed = frame.result(UNNAMED_TRANSFORM)
    unnamed = torch.from_numpy(affine.copy()) if unnamed is None else unnamed
    return frame.replace(sensor=sensor, unnamed_transform=None if coordinate_frame else unnamed)


# float32 resolves a tenth of a millimetre out to a kilometre.
_FLOAT32_REACH = 1000.0


@dataclass(frozen=True)
class Region:
    """A box along the axes, cut to a shell around the sensor. Bounds are inside, and in metres.

    Attributes:
        low, high: The box's (3,) corners; a side may be infinite, and a corner may be left out.
        min_range, max_range: Distances from the sensor.
        invert: The region is everything else, say all but the robot's own body.
    """

    low: Any = None
    high: Any = None
    min_range: float | None = None
    max_range: float | None = None
    invert: bool = False

    def __post_init__(self) -> None:
        if all(bound is None for bound in (self.low, self.high, self.min_range, self.max_range)):
            raise InputError("crop needs a bound: give low, high, min_range or max_range.")
        for name, default in (("low", -np.inf), ("high", np.inf)):
            corner = np.full(3, default) if getattr(self, name) is None else getattr(self, name)
            object.__setattr__(self, name, options.array(name, corner, (3,), finite=False))
        if (self.low > self.high).any():
            raise InputError(f"low {self.low} is above high {self.high} on some axis: swap them.")
        least = 0.0
        for name in ("min_range", "max_range"):
            if getattr(self, name) is not None:
                least = vars(self)[name] = options.number(name, getattr(self, name), least=least)
        options.flag("invert", self.invert)

    def contains(self, frame: Frame) -> Tensor:
        """Find the (N,) mask of the frame's points in the region."""
        shell = np.array(
            [self.min_range or 0.0, np.inf if self.max_range is None else self.max_range]
        )
        inside = within(
            frame.points, np.array([self.low, self.high]), frame.sensor.viewpoint, shell
        )
        return ~inside if self.invert else inside


def crop(frame: Cloud, low: Any = None, high: Any = None, **limits: Any) -> Frame:
    """Keep the frame's points in `Region(low, high, **limits)`."""
    frame = as_frame(frame)
    return frame.select(Region(low, high, **limits).contains(frame))


def ranges(frame: Frame) -> Tensor:
    """Compute the (N,) distances from the sensor, in metres."""
    return from_sensor(frame).norm(dim=1)


def rays(frame: Frame) -> Tensor:
    """Compute (N, 3) float32 unit vectors from the sensor; zero for a point on the sensor."""
    return torch.nn.functional.normalize(from_sensor(frame), dim=1, eps=1e-30).float()


def from_sensor(frame: Frame) -> Tensor:
    """Compute the (N, 3) offsets of the points from the sensor, in metres."""
    viewpoint = frame.sensor.viewpoint
    if not viewpoint.any():
        return frame.points
    return frame.points - constant(tuple(viewpoint), frame.points.dtype, frame.device)


def levelling(up: np.ndarray) -> Tensor:
    """Find the smallest (3, 3) rotation that takes the row vector `up` to +z."""
    return torch.from_numpy(level_axes(up).T.astype(np.float32, order="C"))


def level_axes(up: np.ndarray) -> np.ndarray:
    """Find (3, 3) right-handed axes as rows, the last `up` and the others nearest to x and y."""
    x, y, z = up.tolist()
    if z < -1 + 1e-9:
        return np.diag([1.0, -1, -1])
    k = 1 / (1 + z)
    return np.array([[1 - k * x * x, -k * x * y, -x], [-k * x * y, 1 - k * y * y, -y], [x, y, z]])
