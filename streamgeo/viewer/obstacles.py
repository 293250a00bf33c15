"""A frame's objects as a picture needs them: boxes, velocities, colours and labels."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from streamgeo.core.frame import Frame
from streamgeo.io.formats.columns import to_numpy
from streamgeo.viewer.colors import GREY, Array, Rgb, class_colors
from streamgeo.viewer.layout import Camera

MAX_LABELS = 12
# Metres a second, from which a thing counts as moving.
_MOVING = 0.5
_CORNERS = list(product((-0.5, 0.5), repeat=3))
_EDGES = np.array([ends for ends in combinations(_CORNERS, 2) if math.dist(*ends) == 1])
# The pixels that a label's letter takes, with some room.
_LETTER = (8, 22)


class Obstacle(NamedTuple):
    """One object.

    Attributes:
        number: In `attrs["object"]`.
        center, size, rotation: Its box, as in `sg.Box`.
        kind: Its class; "unknown", or "object" if nothing has classified it.
        track: Its id, if it has one.
        velocity: (3,) in metres a second; zeros without a track.
        range: Metres from the sensor to its centre.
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

    @property
    def speed(self) -> float:
        return math.hypot(*self.velocity.tolist())

    @property
    def is_moving(self) -> bool:
        return self.speed >= _MOVING

    @property
    def is_named(self) -> bool:
        """Whether its `text` says enough to be worth a label."""
        return self.kind != "unknown" and self.text != "object"

    @property
    def text(self) -> str:
        name = self.kind if self.track is None else f"{self.kind} #{self.track}"
        return f"{name}, {self.speed:.1f} m/s" if self.is_moving else name

    def top(self, up: Array) -> Array:
        """Find the (3,) point above its middle at its full height."""
        return self.center + up * (abs(up @ self.rotation) @ self.size / 2)


def obstacles_of(frame: Frame) -> list[Obstacle]:
    """List the frame's objects with their boxes, classes, colours and tracks, as plain values."""
    if (boxes := frame.object_boxes) is not None:
        rows = zip(*map(to_numpy, (boxes.center, boxes.size, boxes.rotation)), strict=True)
        shapes = dict(enumerate(rows))
    elif "object" in frame.attrs and frame.attrs["object"].ndim == 1:
        numbers = [n for n in frame.attrs["object"].long().unique().tolist() if n >= 0]
        bounds = (to_numpy(one.bounds).astype(np.float64) for one in frame.objects)
        shapes = {
            number: ((low + high) / 2, high - low, np.eye(3))
            for number, (low, high) in zip(numbers, bounds, strict=True)
        }
    else:
        return []
    answers, colors = frame.object_predictions, class_colors(frame)
    tracks = frame.object_tracks and frame.object_tracks.rows()
    found, viewpoint = [], frame.sensor.viewpoint.tolist()
    for number, (center, size, rotation) in shapes.items():
        kind = (answers[number].label or "unknown") if answers else "object"
        color = colors[number] if answers else (70, 70, 70)
        track = tracks[number] if tracks else None
        name, velocity = (track.id, to_numpy(track.velocity)) if track else (None, np.zeros(3))
        reach = math.dist(center.tolist(), viewpoint)
        found.append(Obstacle(number, center, size, rotation, kind, color, name, velocity, reach))
    return found


def lines(obstacles: Sequence[Obstacle], up: Array) -> tuple[Array, Array]:
    """Build the (L, 2, 3) ends and (L, 3) colours of boxes, and of arrows one second long."""
    parts = [np.empty((0, 2, 3))]
    for one in obstacles:
        ends = one.center + _EDGES * one.size @ one.rotation.T
        if one.is_moving:
            tip, aside = one.center + one.velocity, np.cross(one.velocity, up)
            barbs = (tip - 0.2 * one.velocity + side * aside for side in (-0.08, 0.08))
            ends = np.concatenate([ends, [(start, tip) for start in (one.center, *barbs)]])
        parts.append(ends)
    colors = np.array([GREY, *(one.color for one in obstacles)], np.uint8)
    return np.concatenate(parts), colors.repeat(list(map(len, parts)), axis=0)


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
