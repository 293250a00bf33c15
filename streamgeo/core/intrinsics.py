"""The calibration of a depth camera."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgeo.core import options


@dataclass(frozen=True, kw_only=True)
class Intrinsics:
    """Image size, focal lengths and principal point in pixels, and metres a depth step.

    `distortion` names the lens model that `coefficients` belong to.
    """

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    depth_unit: float = 0.001
    distortion: str = "none"
    coefficients: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        for check, names in (
            (options.integer, ("width", "height")),
            (options.positive, ("fx", "fy", "depth_unit")),
            (options.number, ("cx", "cy")),
        ):
            for name in names:
                object.__setattr__(self, name, check(name, getattr(self, name)))
        options.choice("distortion", self.distortion, ("none",))
        object.__setattr__(self, "coefficients", tuple(map(float, self.coefficients)))

    def rays(self) -> NDArray[Any]:
        """(height, width, 2) float64: x / z and y / z of the point seen at each pixel."""
        columns, rows = np.meshgrid(np.arange(self.width), np.arange(self.height))
        return np.stack([(columns - self.cx) / self.fx, (rows - self.cy) / self.fy], axis=-1)
