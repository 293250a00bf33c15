"""What is known of a sensor's motion at one frame."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from streamgeo.core.tensors import Array


@dataclass(frozen=True, kw_only=True, eq=False)
class OdometryStatus:
    """How far to trust the pose that odometry gave a frame.

    A twist is a translation of the origin and then a rotation vector, in the points' coordinates.
    Tensors are float64, on the CPU.

    Attributes:
        lost: The frame did not fit the map, so its pose only continues the last velocity.
        still: The sensor is seen to be at rest, and the pose is the one at which it stopped.
        overlap: The fraction of the frame that lies on the map, from 0 to 1.
        blind: (K, 6) unit twists that the scene does not show, such as the way along a corridor.
            Along these the pose continues the last velocity.
        velocity: (6,) twist a second.
        restarts: How often odometry has stayed lost and begun a new map. Poses with different
            counts do not agree about the world.
    """

    lost: bool
    still: bool
    overlap: float
    blind: Tensor
    velocity: Tensor
    restarts: int

    def transformed(self, matrix: Array) -> "OdometryStatus":
        """Express the twists in the coordinates that a (4, 4) `matrix` leads to."""
        linear, twists = matrix[:3, :3], np.vstack([self.velocity.numpy(), self.blind.numpy()])
        turns = twists[:, 3:] @ linear.T / np.cbrt(np.linalg.det(linear))
        shifts = twists[:, :3] @ linear.T + np.cross(matrix[:3, 3], turns)
        moved = torch.from_numpy(np.hstack([shifts, turns]))
        blind = moved[1:] / moved[1:].norm(dim=1, keepdim=True)
        return replace(self, velocity=moved[0], blind=blind)


@dataclass(frozen=True, eq=False)
class Sweep:
    """A LiDAR's motion during one scan.

    Attributes:
        first, last: Seconds after the frame's timestamp.
        motions: (S + 1, 4, 4) at even steps from `first` to `last`, each from the coordinates of
            that moment to those at the timestamp.
    """

    first: float
    last: float
    motions: Array

    def transformed(self, matrix: Array) -> "Sweep":
        """Express the motions in the coordinates that a (4, 4) `matrix` leads to."""
        return replace(self, motions=matrix @ self.motions @ np.linalg.inv(matrix))
