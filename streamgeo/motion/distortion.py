"""The one distortion of a sensor that most bends its path, learned while it moves.

A LiDAR's beams may all point a little above or below their stated elevation, which makes flat
ground a cone and a level road a slow climb. A depth camera may read out its rows one after
another, which shears what it sees as it turns. To first order, either is undone by moving each
point an amount of its warp. The amount stays near 0 for a sensor without the fault.
"""

import math

import numpy as np
import torch
from torch import Tensor

from streamgeo.core.tensors import Array
from streamgeo.kernels.placement import affine_map
from streamgeo.motion.rigid import cross_matrix

# What an amount of 1 stands for, which is about the worst that common sensors have: radians of
# elevation, and seconds for each focal length down the image.
_ELEVATION, _READOUT = math.radians(0.25), 0.03
_LARGEST = 1.5
# A frame's errors are far from independent, so it counts as this many measurements.
_MEASUREMENTS = 500


class Distortion:
    """A running least-squares estimate of the `amount`, which starts as 0 give or take 1."""

    def __init__(self, *, is_camera: bool) -> None:
        self.amount, self._information, self._is_camera = 0.0, 1.0, is_camera

    def warps(self, points: Tensor, velocity: Array) -> Tensor:
        """Compute (N, 3) warps of (N, 3) `points` about a sensor with this (6,) twist a second."""
        x, y, z = points.T.contiguous()
        if self._is_camera:
            flow = np.zeros((4, 4))
            flow[:3, :3], flow[:3, 3] = cross_matrix(velocity[3:]), velocity[:3]
            # A camera whose axis is not z shows no rows, and gets no warps.
            rows = torch.where(x.abs() + y.abs() < 3 * z, y / z, 0)
            return affine_map(points, _READOUT * flow) * rows[:, None]
        radius = (x * x + y * y).sqrt_().clamp_(min=1e-9)
        slope = -z / radius
        return torch.stack([x * slope, y * slope, radius], dim=1).mul_(_ELEVATION)

    def update(self, curvature: float, slope: float) -> float:
        """Take in the mean curvature and slope of one frame's cost; give the amount's change."""
        self._information += _MEASUREMENTS * curvature
        before, step = self.amount, _MEASUREMENTS * slope / self._information
        self.amount = min(max(before - step, -_LARGEST), _LARGEST)
        return self.amount - before
