"""Layouts of rooms, tabletops and corridors."""

import numpy as np
from numpy.random import Generator

from streamgeo.core.tensors import Array
from streamgeo.sim import objects
from streamgeo.sim.surfaces import Surface, box, log_uniform, merge
from streamgeo.sim.world import look_at

Parts = list[tuple[str, Surface]]


def room(rng: Generator) -> tuple[Parts, Array]:
    """Lay out anything from a box room to an open office, and a pose that looks across it."""
    size = log_uniform(rng, 3.2, 11) * rng.uniform(0.85, 1.35, 2)
    low = -size * rng.uniform((0.12, 0.2), (0.45, 0.8))
    parts = _furnished(rng, low, low + size, clear=0.8)
    if rng.random() < 0.5:
        at = (rng.uniform(0.45, 0.85) * min(low[0] + size[0], 5) + 0.3, rng.normal(0, 0.4), 0)
        parts += _furniture(rng, at, rng.uniform(0, 2 * np.pi))
    eye = np.array([0, 0, rng.uniform(0.4, 1.9)])
    target = rng.uniform(0.7, 1) * np.append(low + size * (1, rng.uniform(0.1, 0.9)), 0)
    target[2] = rng.uniform(0, 1.3)
    if rng.random() < 0.3:
        # A small robot's view, close to a wall and to what stands on the floor before it.
        gap = rng.uniform(1.4, min(size[0] - 0.3, 3))
        parts = _furnished(
            rng, np.array([gap - size[0], low[1]]), np.array([gap, low[1] + size[1]]), 0.5
        )
        for _ in range(rng.integers(1, 5)):
            at = (rng.uniform(1.1, gap - 0.2), rng.uniform(-1, 1), 0)
            parts += _furniture(rng, at, rng.uniform(0, 2 * np.pi))
        eye[2], target = (
            rng.uniform(0.2, 0.8),
            np.array([gap, rng.normal(0, 0.5), rng.uniform(0, 0.4)]),
        )
    return parts, look_at(eye, target)


def tabletop(rng: Generator) -> tuple[Parts, Array]:
    """Lay out things on a table, seen from within arm's reach or a little more."""
    size = rng.uniform((0.6, 0.8, 0.65), (1.4, 2.2, 0.95))
    distance, pitch = rng.uniform(0.4, 1.3), np.radians(rng.uniform(15, 60))
    pitch = np.radians(rng.uniform(60, 89)) if rng.random() < 0.2 else pitch
    target = np.array([distance * np.cos(pitch), 0, size[2]])
    middle = target[:2] + size[:2] * rng.uniform(-0.2, 0.2, 2)
    behind = size[0] / 2 + (0.02 if rng.random() < 0.45 else rng.uniform(0.3, 4))
    low = np.minimum(middle - size[:2] / 2, 0) - rng.uniform(0.3, 2.5, 2)
    high = middle + np.array([behind, size[1] / 2 + log_uniform(rng, 0.05, 3)])
    parts = _furnished(rng, low, high, clear=1.8)
    parts.append(("table", _laid_table(rng, size, rng.integers(1, 16)).placed((*middle, 0))))
    parts.append(("other", objects.clutter(rng, rng.uniform(0.06, 0.2)).placed(target)))
    heading = rng.normal(0, 0.5)
    eye = target - distance * np.array([np.cos(heading), np.sin(heading), 0]) * np.cos(pitch)
    shift = -eye * (1, 1, 0)
    pose = look_at((0, 0, size[2] + distance * np.sin(pitch)), target + shift)
    return [(name, part.placed(shift)) for name, part in parts], pose


def corridor(rng: Generator) -> tuple[Parts, Array]:
    """Lay out a long passage with doors and junctions, seen along its length."""
    width, height = rng.uniform(1.1, 3.2), rng.uniform(2.3, 3.6)
    low = np.array([-log_uniform(rng, 1, 25), -width * rng.uniform(0.3, 0.7)])
    high = np.array([width * log_uniform(rng, 4, 18), low[1] + width])
    parts = _shell(rng, low, high, height)
    for _ in range(rng.poisson((high[0] - low[0]) / 8)):
        x, side = rng.uniform(low[0], high[0]), rng.integers(2)
        kind = str(rng.choice(["person", "box", "chair"]))
        y = (low[1] + 0.3, high[1] - 0.3)[side]
        if abs(x) > 1.5:
            parts.append((kind, objects.MAKERS[kind](rng).placed((x, y, 0), side * np.pi)))
    eye = np.array([0, 0, rng.uniform(0.3, 1.8)])
    return parts, look_at(eye, eye + rng.normal((1, 0, -0.08), (0, 0.15, 0.1)))


def _shell(rng: Generator, low: Array, high: Array, height: float) -> Parts:
    """Floor, ceiling and four walls, with doorways and windows onto the spaces around."""
    middle, size = (low + high) / 2, high - low
    outer = size + 2 * rng.uniform(1.5, 5, 2)
    parts = [("ground", box((*middle, -0.1), (*outer, 0.1)))]
    parts.append(("ceiling", box((*middle, height), (*outer, 0.1))))
    openings = rng.uniform(0, 0.4)
    for side in range(4):
        depth, length = size[::-1] / (2, 1) if side % 2 else size / (2, 1)
        pieces = [box((outer[side % 2] / 2, 0, 0), (0.1, outer[1 - side % 2], height))]
        bays = max(1, round(length / rng.uniform(0.9, 1.8)))
        for y in (np.arange(bays) + 0.5 - bays / 2) * length / bays:
            bay, x = length / bays, depth + 0.1
            if rng.random() < openings:
                sill = rng.choice([0.001, 0.9])
                pieces.append(box((x, y, 2.05), (0.2, bay, height - 2.05)))
                pieces.append(box((x, y, 0), (0.2, bay, sill)))
                if rng.random() < 0.6:
                    pieces.append(box((x + 0.05, y, 0), (0.04, bay, 2.05)))
            else:
                jut = rng.uniform(0, 0.25) * (rng.random() < 0.1)
                pieces.append(box((x - jut / 2, y, 0), (0.2 + jut, bay, height)))
        parts.append(("wall", merge(pieces).placed((*middle, 0), side * np.pi / 2)))
    return parts


def _furnished(rng: Generator, low: Array, high: Array, clear: float) -> Parts:
    """A room with nothing standing within `clear` of the origin."""
    middle, size = (low + high) / 2, high - low
    parts = _shell(rng, low, high, rng.uniform(2.3, 2.8 + size.min() / 6))
    fullness = rng.uniform(0.1, 1)
    for _ in range(rng.poisson(fullness * size.sum())):
        side = rng.integers(4)
        depth, length = size[::-1] / 2 if side % 2 else size / 2
        piece = _wall_furniture(rng).placed((depth, rng.uniform(-0.8, 0.8) * length, 0))
        piece = piece.placed((*middle, 0), side * np.pi / 2)
        if np.linalg.norm(piece.vertices[:, :2].mean(axis=0)) > clear + 0.3:
            parts.append(("other", piece))
    for _ in range(min(rng.poisson(fullness * size.prod() / 3), 20)):
        at = rng.uniform(low + 0.3, high - 0.3)
        if np.linalg.norm(at) > clear + 0.4:
            heading = rng.integers(4) * np.pi / 2 if rng.random() < 0.6 else rng.uniform(0, 6.3)
            parts += _furniture(rng, (*at, 0), heading)
    return parts


def _furniture(rng: Generator, at: tuple[float, ...], heading: float) -> Parts:
    kind = str(rng.choice(["table", "chair", "person", "seat", "box", "other"]))
    if kind == "table":
        size = rng.uniform((0.6, 0.8, 0.45), (1, 1.8, 0.8))
        parts = [(kind, _laid_table(rng, size, rng.integers(6)))]
    elif kind == "seat":
        parts = [("chair", objects.chair(rng)), ("person", objects.seated_person(rng))]
    elif kind == "other":
        parts = [(kind, objects.clutter(rng, log_uniform(rng, 0.1, 0.7)))]
    else:
        parts = [(kind, objects.MAKERS[kind](rng))]
    return [(name, part.placed(at, heading)) for name, part in parts]


def _wall_furniture(rng: Generator) -> Surface:
    """A cupboard, shelves, a sofa or bed, or a desk, with its back on the plane x = 0."""
    style, width = rng.integers(4), rng.uniform(0.6, 2)
    depth, height = rng.uniform((0.3, 0.7), (0.65, 2.1))
    if style == 0:
        return box((-depth / 2, 0, rng.choice([0, 0, 1.3 * (height < 1)])), (depth, width, height))
    if style == 1:
        levels = np.arange(0.05, height, rng.uniform(0.3, 0.5))
        pieces = [box((0, 0, z), (depth, width, 0.03)) for z in levels]
        pieces += [box((0, y, 0), (depth, 0.03, height)) for y in (-width / 2, width / 2)]
        pieces += [box((0, rng.uniform(-0.3, 0.3) * width, z), (0.2, 0.4, 0.22)) for z in levels]
        return merge(pieces).placed((-depth / 2, 0, 0))
    if style == 2:
        depth = rng.choice([0.9, 0.9, 1.6])
        seat = box((-depth / 2, 0, 0), (depth, width, 0.45))
        return merge([seat, box((-0.12, 0, 0), (0.24, width, 0.9))])
    return _laid_table(rng, np.array([0.7, width, 0.74]), rng.integers(7)).placed((-0.35, 0, 0))


def _laid_table(rng: Generator, size: Array, things: int | np.integer) -> Surface:
    pieces = [objects.table(rng, size)]
    for x, y in rng.uniform(-0.42, 0.42, (things, 2)) * size[:2]:
        thing = objects.clutter(rng, log_uniform(rng, 0.05, 0.3))
        pieces.append(thing.placed((x, y, size[2]), rng.uniform(0, np.pi)))
    return merge(pieces)
