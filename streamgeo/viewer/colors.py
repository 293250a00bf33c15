"""A colour for each point."""

import colorsys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgeo.core import options
from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.graph.normals import with_normals
from streamgeo.io.formats.columns import byte_colors, to_numpy

Array = NDArray[Any]

GEOMETRIC = ("height", "range", "shading")

_GREY = (150, 150, 150)
_MEASURES = ("intensity", "reflectivity", "near_ir", "signal")
# From dark violet through teal to yellow, which brightens steadily and suits colour-blind eyes.
_STOPS = np.array([(62, 24, 110), (48, 100, 160), (24, 160, 140), (120, 200, 70), (245, 215, 40)])
RAMP = np.stack([np.interp(np.linspace(0, 4, 256), range(5), c) for c in _STOPS.T], axis=1)
_SCALE = np.vstack([RAMP, _GREY]).astype(np.uint8)
# Hues a golden angle apart, so that neighbouring numbers differ most.
_HUES = [colorsys.hsv_to_rgb((0.58 + 0.382 * n) % 1, 0.75, 0.9 - 0.15 * (n % 2)) for n in range(64)]
_PALETTE = np.vstack([255 * np.array(_HUES), _GREY]).astype(np.uint8)


def choices(frame: Frame) -> list[str]:
    """List what the frame can be coloured by, the most informative first."""
    preferred = [name for name in ("object", "labels", "colors") if name in frame.attrs]
    return list(dict.fromkeys([*preferred, *GEOMETRIC, *frame.attrs]))


def colorize(frame: Cloud, by: str | None = None) -> Array:
    """Compute (N, 3) uint8 RGB from an attribute, "height", "range" or "shading".

    Whole numbers are categories, grey if negative. Measures run from violet to yellow between
    their 2nd and 98th percentiles, and are grey if NaN. A vector counts by its length.
    """
    return colors_and_span(as_frame(frame), by)[0]


def colors_and_span(frame: Frame, by: str | None) -> tuple[Array, tuple[float, float] | None]:
    """Return what `colorize` does, and the values at the ends of `RAMP` if it was used."""
    by = choices(frame)[0] if by is None else options.choice("color", by, choices(frame))
    if len(frame) == 0:
        return np.empty((0, 3), np.uint8), None
    if by == "shading" and by not in frame.attrs:
        return _shaded(frame), None
    values = to_numpy(frame.attrs[by]) if by in frame.attrs else _geometric(frame, by)
    values = values.reshape(len(frame), -1)
    if by == "colors" and values.shape[1] >= 3:
        return byte_colors(values[:, :3]), None
    if by == "normals":
        return (127.5 * (1 + np.nan_to_num(values).clip(-1, 1))).astype(np.uint8), None
    values = values[:, 0] if values.shape[1] == 1 else np.linalg.norm(values, axis=1)
    if values.dtype.kind in "biu" and by not in _MEASURES:
        return _PALETTE.take(np.where(values < 0, -1, values.astype(np.int64) % 64), axis=0), None
    sample = values[:: len(values) // 4096 + 1].astype(np.float64)
    sample = sample[np.isfinite(sample)]
    low, high = np.percentile(sample, (2, 98)).tolist() if len(sample) else (0.0, 0.0)
    levels = ((values - low) * (255 / (high - low or 1))).clip(0, 255)
    levels[np.isnan(levels)] = 256
    return _SCALE.take(levels.astype(np.intp), axis=0), (low, high)


def _geometric(frame: Frame, name: str) -> Array:
    points = to_numpy(frame.points)
    if name == "height":
        return _along(points, frame.sensor.up)
    return np.linalg.norm(points - frame.sensor.viewpoint.astype(points.dtype), axis=1)


def _shaded(frame: Frame) -> Array:
    """Shade by normals, lit from above and from two sides so that noise shows."""
    normals = to_numpy(
        (frame if "normals" in frame.attrs else with_normals(frame)).attrs["normals"]
    )
    lights = np.array([[0.22, 0.08, -0.12], [-0.12, 0.16, 0.24], [-0.1, -0.1, -0.1]])
    levels = np.stack([_along(normals, light + 0.25 * frame.sensor.up) for light in lights.T], 1)
    return (255 * np.nan_to_num(0.6 + levels).clip(0, 1)).astype(np.uint8)


def _along(vectors: Array, direction: Array) -> Array:
    # Not a matrix product: BLAS would wake its threads, which spin on the chain's cores long after.
    x, y, z = direction.tolist()
    return x * vectors[:, 0] + y * vectors[:, 1] + z * vectors[:, 2]
