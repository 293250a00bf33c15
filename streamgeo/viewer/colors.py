"""A colour for each point, and the key that explains it."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamgeo.core import options
from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.graph.normals import with_normals
from streamgeo.io.formats.columns import byte_colors, to_numpy

Array = NDArray[Any]
Rgb = tuple[int, int, int]

GEOMETRIC = ("height", "range", "shading")
GREY: Rgb = (165, 165, 165)

_UNITS = {"height": "m", "range": "m", "moved": "mm", "time": "s"}
_MEASURES = ("intensity", "reflectivity", "near_ir", "signal")
_CATEGORIES = ("object", "labels", "classification")
_LONGEST_KEY = 18
# The directions of a red, a green and a blue light, as columns: in any axes, and in a camera's.
_LIGHTS = np.array([[0.22, 0.08, -0.12], [-0.12, 0.16, 0.24], [-0.1, -0.1, -0.1]])
_CAMERA_LIGHTS = np.array([[0.24, 0.08, -0.14], [-0.26, -0.26, -0.22], [-0.28, -0.33, -0.38]])
# From dark violet through teal to yellow, which brightens steadily and suits colour-blind eyes.
_STOPS = np.array([(62, 24, 110), (48, 100, 160), (24, 160, 140), (120, 200, 70), (245, 215, 40)])
RAMP = np.stack([np.interp(np.linspace(0, 4, 256), range(5), c) for c in _STOPS.T], axis=1)
_SCALE = np.vstack([RAMP, GREY]).astype(np.uint8)
# Okabe and Ito's colours for colour-blind eyes, less their pale yellow, and two dark ones.
_PALETTE: tuple[Rgb, ...] = (
    (0, 114, 178),
    (213, 94, 0),
    (0, 158, 115),
    (204, 121, 167),
    (230, 159, 0),
    (86, 180, 233),
    (51, 34, 136),
    (136, 34, 85),
    (30, 30, 30),
)


class Key(NamedTuple):
    """What colours mean.

    Attributes:
        title: With the unit, if it is known.
        span: The values at the ends of `RAMP`, if that was used.
        swatches: The name and colour of each category.
    """

    title: str
    span: tuple[float, float] | None = None
    swatches: tuple[tuple[str, Rgb], ...] = ()

    @property
    def ticks(self) -> list[str]:
        """The span's start, middle and end, with enough digits to tell them apart."""
        low, high = self.span or (0, 0)
        if not 1e-6 < high - low < 1e12:
            return [f"{value:.12g}" for value in (low, (low + high) / 2, high)]
        decimals = max(2 - math.floor(math.log10(high - low)), 0)
        return [f"{value:z,.{decimals}f}" for value in (low, (low + high) / 2, high)]


def choices(frame: Frame) -> list[str]:
    """List what the frame can be coloured by, the most informative first."""
    preferred = ["class"] * (frame.object_predictions is not None)
    preferred += [name for name in ("object", "labels", "colors") if _varies(frame, name)]
    preferred += ["range"] * (frame.sensor.kind == "depth")
    return list(dict.fromkeys([*preferred, *GEOMETRIC, *frame.attrs]))


def _varies(frame: Frame, name: str) -> bool:
    # Many survey files have a colour and a label for each point, and leave them all zero.
    sample = frame.attrs.get(name, frame.points[:0])[:: len(frame) // 4096 + 1]
    return bool(to_numpy(sample).any())


def colorize(frame: Cloud, by: str | None = None) -> Array:
    """Compute (N, 3) uint8 RGB from an attribute, "height", "range", "shading" or "class".

    Labels, object numbers and a few different whole numbers are categories, grey for -1. Measures
    run from violet to yellow between their 2nd and 98th percentiles, and are grey if NaN. A vector
    counts by its length.
    """
    return colors_and_key(as_frame(frame), by)[0]


def colors_and_key(
    frame: Frame, by: str | None, span: tuple[float, float] | None = None
) -> tuple[Array, Key]:
    """Return what `colorize` does, and its key. A `span` replaces a measure's percentiles."""
    by = choices(frame)[0] if by is None else options.choice("color", by, choices(frame))
    if len(frame) == 0:
        return np.empty((0, 3), np.uint8), Key(by)
    if by == "shading" and by not in frame.attrs:
        return _shaded(frame), Key("shading: lit by each point's normal, so noise shows")
    if by == "class" and by not in frame.attrs:
        table = np.array([*class_colors(frame), GREY], np.uint8)
        numbers = to_numpy(frame.attrs["object"]).astype(np.intp).clip(-1)
        return table.take(numbers, axis=0), Key("class: as the boxes; grey is none or unknown")
    values = to_numpy(frame.attrs[by]) if by in frame.attrs else _geometric(frame, by)
    values = values.reshape(len(frame), -1)
    if by == "colors" and values.shape[1] >= 3:
        note = "the points' own" if values[:, :3].any() else "every point is black"
        return byte_colors(values[:, :3]), Key(f"colors: {note}")
    if by == "normals":
        rgb = (127.5 * (1 + np.nan_to_num(values).clip(-1, 1))).astype(np.uint8)
        return rgb, Key("normals: red, green and blue are x, y and z, from -1 to 1")
    values = values[:, 0] if values.shape[1] == 1 else np.linalg.norm(values, axis=1)
    if values.dtype.kind in "biu" and by not in _MEASURES and span is None:
        present = np.unique(values)
        if by in _CATEGORIES or len(present) <= len(_PALETTE):
            return _categories(values, present, by)
    return _measure(values, by, span)


def class_colors(frame: Frame) -> list[Rgb]:
    """Give each of the frame's `object_predictions` the colour of its class; grey if unknown."""
    numbers = [
        one.classes.index(one.label) if one.label in one.classes else -1
        for one in frame.object_predictions or ()
    ]
    palette = _assigned(sorted(set(numbers)))
    return [palette[number] for number in numbers]


def _assigned(numbers: Iterable[int]) -> dict[int, Rgb]:
    """Give rising `numbers` colours that last from frame to frame, and differ while they can."""
    colors: dict[int, Rgb] = {}
    taken: set[int] = set()
    for number in numbers:
        slot = number % len(_PALETTE)
        while slot in taken and len(taken) < len(_PALETTE):
            slot = (slot + 1) % len(_PALETTE)
        colors[number] = GREY if number == -1 else _PALETTE[slot]
        taken.update([slot] * (number != -1))
    return colors


def _categories(values: Array, present: Array, name: str) -> tuple[Array, Key]:
    palette = _assigned(map(int, present))
    rgb = np.array(list(palette.values()), np.uint8).take(np.searchsorted(present, values), axis=0)
    swatches = tuple(zip(map(str, present.tolist()), palette.values(), strict=True))
    repeats = len(palette.keys() - {-1}) > len(_PALETTE)
    title = f"{name}: {len(present):,} values, so colours repeat" if repeats else name
    return rgb, Key(title, swatches=swatches if len(swatches) <= _LONGEST_KEY else ())


def _measure(values: Array, name: str, span: tuple[float, float] | None) -> tuple[Array, Key]:
    values = values if values.dtype == np.float32 else values.astype(np.float64)
    if span is None:
        sample = values[:: len(values) // 4096 + 1]
        sample = sample[np.isfinite(sample)]
        span = tuple(np.percentile(sample, (2, 98)).tolist()) if len(sample) else (0.0, 0.0)
        if span[0] == span[1] and len(finite := values[np.isfinite(values)]):
            span = float(finite.min()), float(finite.max())
    levels = ((values - span[0]) * (255 / (span[1] - span[0] or 1))).clip(0, 255)
    levels[np.isnan(levels)] = 256
    title = f"{name} ({_UNITS[name]})" if name in _UNITS else name
    return _SCALE.take(levels.astype(np.intp), axis=0), Key(title, span)


def _geometric(frame: Frame, name: str) -> Array:
    points = to_numpy(frame.points)
    if name == "height":
        return along(points, frame.sensor.up)
    return np.linalg.norm(points - frame.sensor.viewpoint.astype(points.dtype), axis=1)


def _shaded(frame: Frame) -> Array:
    """Shade by normals, lit from above and from two sides so that noise shows."""
    normals = to_numpy(
        (frame if "normals" in frame.attrs else with_normals(frame)).attrs["normals"]
    )
    sensor = frame.sensor
    if sensor.kind == "depth":
        lights = sensor.pose[:3, :3] @ _CAMERA_LIGHTS / np.linalg.norm(sensor.pose[:3, 0])
        # What is farther is darker, which sets a face apart from a parallel one behind it.
        ranges = _geometric(frame, "range")[:, None].clip(1e-9)
        ambient, nearness = 0.36, (np.median(ranges[:: len(frame) // 4096 + 1]) / ranges) ** 0.6
    else:
        lights, ambient, nearness = _LIGHTS + 0.25 * sensor.up[:, None], 0.6, 1
    levels = np.stack([along(normals, light) for light in lights.T], axis=1)
    return (255 * np.nan_to_num((ambient + levels) * nearness).clip(0, 1)).astype(np.uint8)


def along(vectors: Array, direction: Array) -> Array:
    """Compute the (N,) dot products of (N, 3) `vectors` with a (3,) `direction`."""
    # Not a matrix product: BLAS would wake its threads, which spin on the chain's cores long after.
    x, y, z = direction.tolist()
    return x * vectors[:, 0] + y * vectors[:, 1] + z * vectors[:, 2]
