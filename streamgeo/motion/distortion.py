"""The one distortion of a sensor that most bends its path, learned while it moves.

A LiDAR's beams may all point a little above or below their stated elevation, which makes flat
ground a cone and a straight road a slow climb. A depth camera may read its rows out one after
another, which shears what it sees as it turns. Either is `point + amount * warp` to first order.
The amount is 0 for a sensor without the fault.
"""

import math

import numpy as np
import torch
from torch import Tensor

from streamgeo.core.tensors import Array
from streamgeo.kernels.placement import affine_map
from streamgeo.motion.rigid import cross_matrix

# What an amount of 1 stands for: radians of elevation, and seconds a radian down the image.
_ELEVATION, _READOUT = math.radians(0.25), 0.03
_LARGEST = 1.5
# A frame's errors are far from independent, so it counts as this many measurements.
_MEASUREMENTS = 50


class Distortion:
    """A running least-squares estimate of the amount, from a prior of 0 give or take 1."""

    def __init__(self, *, is_camera: bool) -> None:
        self.amount, self._information, self._is_camera = 0.0, 1.0, is_camera

    def warps(self, points: Tensor, velocity: Array) -> Tensor:
        """Compute (N, 3) warps of (N, 3) `points` about a sensor with this (6,) twist a second."""
        if self._is_camera:
            flow = np.zeros((4, 4))
            flow[:3, :3], flow[:3, 3] = cross_matrix(velocity[3:]), velocity[:3]
            rows = points[:, 1] / points.norm(dim=1).clamp_(min=1e-9)
            return affine_map(points, _READOUT * flow) * rows[:, None]
        x, y, z = points.unbind(dim=1)
        radius = torch.hypot(x, y).clamp_(min=1e-9)
        slope = z / radius
        return torch.stack([-x * slope, -y * slope, radius], dim=1) * _ELEVATION

    def update(self, information: float, gradient: float) -> None:
        """Take in one frame's mean curvature and slope of the cost in the amount."""
        self._information += _MEASUREMENTS * information
        step = _MEASUREMENTS * gradient / self._information
        self.amount = min(max(self.amount - step, -_LARGEST), _LARGEST)
