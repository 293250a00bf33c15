"""What is known of the sensor behind a frame."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.intrinsics import Intrinsics

KINDS = ("depth", "lidar", "unknown")


@dataclass(frozen=True, kw_only=True, eq=False, init=False)
class Sensor:
    """A sensor's identity and calibration, and where it stands among its points.

    Attributes:
        name: Model or serial number.
        kind: "depth", "lidar" or "unknown".
        coordinate_frame: Name of the coordinate frame that the points are in.
        pose: (4, 4) from the sensor's own coordinates to those of the points.
        up: (3,) unit vector against gravity, in the points' coordinates. By default it is the
            sensor's +z, or -y for a depth camera.
        intrinsics: A depth camera's calibration.
    """

    name: str
    kind: str
    coordinate_frame: str
    pose: NDArray[Any]
    up: NDArray[Any]
    intrinsics: Intrinsics | None

    def __init__(
        self,
        *,
        name: str = "",
        kind: str = "unknown",
        coordinate_frame: str = "sensor",
        pose: ArrayLike | None = None,
        up: ArrayLike | None = None,
        intrinsics: Intrinsics | None = None,
    ) -> None:
        pose = options.affine("pose", np.eye(4) if pose is None else pose)
        if up is None:
            up = -pose[:3, 1] if kind == "depth" else pose[:3, 2]
        if not isinstance(intrinsics, Intrinsics | None):
            raise InputError(f"intrinsics must be an sg.Intrinsics, not {intrinsics!r}.")
        vars(self).update(
            name=options.text("name", name),
            kind=options.choice("kind", kind, KINDS),
            coordinate_frame=options.text("coordinate_frame", coordinate_frame),
            pose=pose,
            up=_direction(up),
            intrinsics=intrinsics,
        )

    @property
    def viewpoint(self) -> NDArray[Any]:
        """(3,) where the sensor is, in the points' coordinates."""
        return self.pose[:3, 3]

    def transformed(
        self, matrix: NDArray[Any], coordinate_frame: str | None = None, up: ArrayLike | None = None
    ) -> "Sensor":
        """Move the sensor by the (4, 4) `matrix` that its points went through; set any new `up`."""
        # Not through the constructor, whose checks would take longer than moving a small cloud.
        sensor, pose = object.__new__(Sensor), matrix.dot(self.pose)
        pose.flags.writeable = False
        vars(sensor).update(
            vars(self),
            pose=pose,
            up=_direction(matrix[:3, :3].dot(self.up) if up is None else up),
            coordinate_frame=options.text(
                "coordinate_frame", coordinate_frame or self.coordinate_frame
            ),
        )
        return sensor

    def __repr__(self) -> str:
        place, up = ((np.round(vector, 3) + 0).tolist() for vector in (self.viewpoint, self.up))
        image = self.intrinsics and f", {self.intrinsics.width}x{self.intrinsics.height}"
        return (
            f"Sensor({self.name!r}, {self.kind}{image or ''}, at {place} in "
            f"{self.coordinate_frame!r}, up={up})"
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sensor) and all(
            np.array_equal(mine, vars(other)[name]) for name, mine in vars(self).items()
        )


def _direction(up: ArrayLike) -> NDArray[Any]:
    up = options.array("up", up, (3,))
    length = math.hypot(*up.tolist())
    if length == 0:
        raise InputError("up must be a direction, such as (0, 0, 1), not a zero vector.")
    # A unit vector is kept to the bit, so that a saved sensor comes back equal.
    return options.array("up", up / length, (3,)) if abs(length - 1) > 1e-12 else up
