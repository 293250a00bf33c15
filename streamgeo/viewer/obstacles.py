"""A frame's objects as a picture needs them: boxes, velocities, colours and labels."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, combinations, product
from typing import NamedTuple

import numpy as np

from streamgeo.core.frame import Frame
from streamgeo.geometry.splitting.api import present_objects
from streamgeo.geometry.trajectory import to_quaternions
from streamgeo.io.formats.columns import to_numpy
from streamgeo.viewer.colors import Array, Rgb, class_colors
from streamgeo.viewer.layout import Camera

MAX_LABELS = 12
# Metres a second, from which a thing counts as moving.
_MOVING = 0.5
_CORNERS = list(product((-0.5, 0.5), repeat=3))
_EDGES = np.array([ends for ends in combinations(_CORNERS, 2) if math.dist(*ends) == 1])
# The pixels that a label's letter takes, with some room.
_LETTER = (8, 22)
_UNCLASSIFIED: Rgb = (70, 70, 70)


class Obstacle(NamedTuple):
    """One object.

    Attributes:
        number: In `attrs["object"]`.
        center, size, rotation: Its box, as in `sg.Box`.
        kind: Its class; "unknown", or "object" if nothing has classified it.
        track: Its id, if it has one.
        velocity: (3,) in metres a second; zeros without a track.
        range: Metres from the sensor to its centre.
        text: Its label. `is_named` tells whether that says enough to be worth showing.
    """

    number: int
    center: Array
    size: Array
    rotation: Array
    kind: str
    color: Rgb
    track: int | None
    velocity: Array
    range: float
    speed: float
    is_moving: bool
    text: str
    is_named: bool

    def top(self, up: Array) -> Array:
        """Find the (3,) point above its middle at its full height."""
        return _top(self.center, self.size, self.rotation, up)


@dataclass(frozen=True)
class ObstacleTable:
    """The fields of M `Obstacle`s as columns, for work on all of them at once."""

    numbers: list[int]
    centers: Array
    sizes: Array
    rotations: Array
    kinds: list[str]
    colors: list[Rgb]
    tracks: list[int | None]
    velocities: Array

    @classmethod
    def of(cls, frame: Frame) -> "ObstacleTable":
        """Tabulate the frame's objects."""
        numbers, *boxes = _boxes(frame)
        kinds, colors = ["object"] * len(numbers), [_UNCLASSIFIED] * len(numbers)
        if answers := frame.object_predictions:
            palette = class_colors(frame)
            kinds = [answers[number].label or "unknown" for number in numbers]
            colors = [palette[number] for number in numbers]
        ids, velocities = np.full(len(numbers), -1), np.zeros((len(numbers), 3))
        if (known := frame.object_tracks) is not None:
            ids = known.ids.numpy()[numbers]
            velocities = np.where(ids[:, None] >= 0, known.velocities.numpy()[numbers], 0)
        tracks = [None if track < 0 else track for track in ids.tolist()]
        return cls(numbers, boxes[0], boxes[1], boxes[2], kinds, colors, tracks, velocities)

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def speeds(self) -> Array:
        return np.linalg.norm(self.velocities, axis=1)

    @property
    def is_moving(self) -> Array:
        return self.speeds >= _MOVING

    @cached_property
    def texts(self) -> list[str]:
        pairs = zip(self.kinds, self.tracks, strict=True)
        texts = [kind if track is None else f"{kind} #{track}" for kind, track in pairs]
        for row in np.flatnonzero(self.is_moving).tolist():
            texts[row] += f", {self.speeds[row]:.1f} m/s"
        return texts

    @property
    def is_named(self) -> Array:
        pairs = zip(self.kinds, self.texts, strict=True)
        return np.array([kind != "unknown" and text != "object" for kind, text in pairs], bool)

    @cached_property
    def rgb(self) -> Array:
        """(M, 3) uint8."""
        return np.frombuffer(bytes(chain.from_iterable(self.colors)), np.uint8).reshape(-1, 3)

    @cached_property
    def quaternions(self) -> Array:
        """(M, 4) x, y, z and w."""
        return to_quaternions(self.rotations)

    def tops(self, up: Array) -> Array:
        """Find the (M, 3) points above their middles at their full heights."""
        return _top(self.centers, self.sizes, self.rotations, up)


def obstacles_of(frame: Frame) -> list[Obstacle]:
    """List the frame's objects with their boxes, classes, colours and tracks, as plain values."""
    table = ObstacleTable.of(frame)
    ranges = np.linalg.norm(table.centers - frame.sensor.viewpoint, axis=1).tolist()
    boxes = table.numbers, table.centers, table.sizes, table.rotations, table.kinds, table.colors
    motion = table.tracks, table.velocities, ranges, table.speeds.tolist(), table.is_moving.tolist()
    rows = zip(*boxes, *motion, table.texts, table.is_named.tolist(), strict=True)
    return list(map(Obstacle._make, rows))


def _boxes(frame: Frame) -> tuple[list[int], Array, Array, Array]:
    """Give the objects' numbers, centres, sizes and rotations; for want of boxes, their bounds."""
    if (boxes := frame.object_boxes) is not None:
        numbers, fields = present_objects(frame), (boxes.center, boxes.size, boxes.rotation)
        centers, sizes, rotations = (field.numpy()[numbers] for field in fields)
        return numbers, centers, sizes, rotations
    numbers, bounds = [], []
    if "object" in frame.attrs and frame.attrs["object"].ndim == 1:
        numbers = [n for n in frame.attrs["object"].long().unique().tolist() if n >= 0]
        bounds = [to_numpy(one.bounds) for one in frame.objects]
    low, high = np.array(bounds, np.float64).reshape(-1, 2, 3).swapaxes(0, 1)
    return numbers, (low + high) / 2, high - low, np.tile(np.eye(3), (len(numbers), 1, 1))


def _top(center: Array, size: Array, rotation: Array, up: Array) -> Array:
    return center + up * (abs(up @ rotation) * size).sum(axis=-1, keepdims=True) / 2


def lines(obstacles: Sequence[Obstacle], up: Array) -> tuple[Array, Array]:
    """Build the (L, 2, 3) ends and (L, 3) colours of boxes, and of arrows one second long."""
    if not obstacles:
        return np.empty((0, 2, 3)), np.empty((0, 3), np.uint8)
    centers, sizes, rotations, velocities, rgb, moving = (
        np.array([getattr(one, name) for one in obstacles])
        for name in ("center", "size", "rotation", "velocity", "color", "is_moving")
    )
    edges = centers[:, None] + _EDGES.reshape(-1, 3) * sizes[:, None] @ rotations.mT
    tails, steps = centers[moving], velocities[moving]
    tips, aside = tails + steps, 0.08 * np.cross(steps, up)
    barbs = tips - 0.2 * steps
    arrows = np.stack([tails, tips, barbs - aside, tips, barbs + aside, tips], axis=1)
    ends = np.concatenate([edges.reshape(-1, 2, 3), arrows.reshape(-1, 2, 3)])
    inks = np.concatenate([rgb.repeat(len(_EDGES), axis=0), rgb[moving].repeat(3, axis=0)])
    return ends, inks.astype(np.uint8)


def counts(obstacles: Sequence[Obstacle]) -> list[tuple[str, Rgb, int]]:
    """List each class with its colour and how many there are, in alphabetical order."""
    tally = Counter((one.kind, one.color) for one in obstacles)
    return sorted((kind, color, count) for (kind, color), count in tally.items())


def labelled(
    obstacles: Sequence[Obstacle],
    camera: Camera,
    width: int,
    height: int,
    chosen: Obstacle | None = None,
) -> list[Obstacle]:
    """Pick those whose labels fit in a picture without touching: `chosen`, then the near.

    What moves counts as nearer, and what is unknown gets no label.
    """
    known = [one for one in obstacles if one.is_named]
    known.sort(key=lambda one: one.range / (4 if one.is_moving else 1))
    wanted = [*filter(None, [chosen]), *known]
    tops = np.array([one.top(camera.up) for one in wanted]).reshape(-1, 3)
    placed: list[tuple[Obstacle, float, float, float]] = []
    for one, (x, y) in zip(wanted, camera.project(tops, width, height)[0].tolist(), strict=True):
        half = _LETTER[0] * (len(one.text) + 1) / 2
        is_clear = all(abs(x - u) > half + h or abs(y - v) > _LETTER[1] for _, u, v, h in placed)
        if (
            is_clear
            and half < x < width - half
            and _LETTER[1] < y < height
            and len(placed) < MAX_LABELS
        ):
            placed.append((one, x, y, half))
    return [one for one, *_ in placed]


def hit(obstacles: Sequence[Obstacle], origin: Array, direction: Array) -> Obstacle | None:
    """Find the smallest box that a ray passes through, since a large one may hold others."""

    def is_hit(one: Obstacle) -> bool:
        start, step = (origin - one.center) @ one.rotation, direction @ one.rotation
        times = (np.outer((-0.5, 0.5), one.size) - start) / np.where(step == 0, 1e-12, step)
        return max(times.min(axis=0).max(), 0) <= times.max(axis=0).min()

    return min(filter(is_hit, obstacles), key=lambda one: one.size.sum(), default=None)
