"""The calibration of a depth camera."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgeo.core import options
from streamgeo.core.errors import InputError

DISTORTIONS = (
    "none",
    "brown_conrady",
    "inverse_brown_conrady",
    "modified_brown_conrady",
    "kannala_brandt4",
    "ftheta",
)
_MOST_COEFFICIENTS = 8
_ITERATIONS = 20


@dataclass(frozen=True, kw_only=True)
class Intrinsics:
    """Image size, focal lengths and principal point in pixels, and metres a depth step.

    `distortion` names the lens model, as the RealSense SDK does, and `coefficients` are:

    - k1, k2, p1, p2, k3 for "brown_conrady" (OpenCV's model, which may go on with k4, k5, k6),
      "inverse_brown_conrady" and "modified_brown_conrady";
    - k1 to k4 for "kannala_brandt4";
    - the field of view in radians for "ftheta".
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
        options.choice("distortion", self.distortion, DISTORTIONS)
        values = tuple(options.number("coefficients", value) for value in self.coefficients)
        if len(values) > _MOST_COEFFICIENTS:
            raise InputError(f"coefficients can be 8 numbers at most, not {len(values)}.")
        object.__setattr__(self, "coefficients", values)

    @classmethod
    def of(cls, given: Any, shape: tuple[int, ...], depth_unit: float = 0.001) -> "Intrinsics":
        """Make those of an (H, W) image from (fx, fy, cx, cy) or a 3x3 camera matrix.

        An `Intrinsics` is returned as it is.
        """
        if isinstance(given, Intrinsics):
            return given
        try:
            values = np.asarray(given, np.float64)
        except (TypeError, ValueError):
            values = np.empty(0)
        if values.shape == (3, 3) and values[2].tolist() == [0, 0, 1]:
            values = values.ravel()[[0, 4, 2, 5]]
        if values.shape != (4,):
            raise InputError(
                "intrinsics must be an sg.Intrinsics, (fx, fy, cx, cy), or a 3x3 camera matrix "
                f"whose last row is 0 0 1, not {given!r}."
            )
        fx, fy, cx, cy = values.tolist()
        height, width = shape
        return cls(width=width, height=height, fx=fx, fy=fy, cx=cx, cy=cy, depth_unit=depth_unit)

    def rays(self, pixels: NDArray[Any] | None = None) -> NDArray[Any]:
        """Compute (height, width, 2) float64 x / z and y / z of the point seen at each pixel.

        Given (M,) `pixels`, each row * width + column, the result is (M, 2).
        """
        shape = self.height, self.width
        rows, columns = np.indices(shape) if pixels is None else np.divmod(pixels, self.width)
        x, y = (columns - self.cx) / self.fx, (rows - self.cy) / self.fy
        k = self.coefficients + (0.0,) * (_MOST_COEFFICIENTS - len(self.coefficients))
        if self.distortion == "kannala_brandt4" or (self.distortion == "ftheta" and k[0]):
            radius = np.maximum(np.hypot(x, y), 1e-12)
            undo = _undo_ftheta if self.distortion == "ftheta" else _undo_kannala_brandt
            scale = undo(radius, k) / radius
            x, y = x * scale, y * scale
        elif self.distortion.endswith("brown_conrady") and any(k):
            x, y = _undo_brown_conrady(x, y, k, radial_first=self.distortion != "brown_conrady")
        return np.stack([x, y], axis=-1)


def _undo_brown_conrady(
    seen_x: NDArray[Any], seen_y: NDArray[Any], k: tuple[float, ...], *, radial_first: bool
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Fixed-point iteration. With `radial_first`, the tangential terms act on scaled x and y."""
    k1, k2, p1, p2, k3, k4, k5, k6 = k
    x, y = seen_x, seen_y
    for _ in range(_ITERATIONS):
        r2 = x * x + y * y
        radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
        u, v = (x * radial, y * radial) if radial_first else (x, y)
        x = (seen_x - 2 * p1 * u * v - p2 * (r2 + 2 * u * u)) / radial
        y = (seen_y - 2 * p2 * u * v - p1 * (r2 + 2 * v * v)) / radial
    return x, y


def _undo_kannala_brandt(radius: NDArray[Any], k: tuple[float, ...]) -> NDArray[Any]:
    """Newton's method for the angle from the axis, of which `radius` is an odd polynomial."""
    seen = np.polynomial.Polynomial([0, 1, 0, k[0], 0, k[1], 0, k[2], 0, k[3]])
    angle = radius
    for _ in range(_ITERATIONS):
        angle = angle - (seen(angle) - radius) / seen.deriv()(angle)
    return np.tan(angle)


def _undo_ftheta(radius: NDArray[Any], k: tuple[float, ...]) -> NDArray[Any]:
    # As the SDK deprojects. Its own projection would invert to this without the arctangent.
    return np.tan(k[0] * radius) / np.arctan(2 * np.tan(k[0] / 2))
