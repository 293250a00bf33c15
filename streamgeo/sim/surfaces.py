"""Pieces of triangle surface in NumPy, from which shapes, objects and scenes are put together.

A scene takes hundreds of pieces and training takes thousands of scenes, so nothing here checks
its input. Faces wind anticlockwise seen from outside.
"""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from streamgeo.core.mesh import Mesh
from streamgeo.core.tensors import Array


class Surface(NamedTuple):
    """An unchecked mesh of (V, 3) vertices and (F, 3) faces."""

    vertices: Array
    faces: Array

    def placed(self, at: ArrayLike = (0, 0, 0), heading: float = 0.0) -> "Surface":
        """Rotate by `heading` radians about z, then translate by `at`."""
        return Surface(self.vertices @ turn(2, heading).T + np.asarray(at), self.faces)

    def scaled(self, factors: ArrayLike) -> "Surface":
        """Scale by one factor, or by one for each axis."""
        return Surface(self.vertices * np.asarray(factors), self.faces)

    def mesh(self) -> Mesh:
        """Convert to a checked float32 mesh."""
        return Mesh(self.vertices.astype(np.float32), self.faces)


def log_uniform(rng: Generator, low: float, high: float) -> float:
    """Draw a number from `low` to `high` whose logarithm is uniform."""
    return float(low * (high / low) ** rng.random())


def turn(axis: int, angle: float) -> Array:
    """Build the (3, 3) right-handed rotation by `angle` radians about axis 0, 1 or 2."""
    i, j = (axis + 1) % 3, (axis + 2) % 3
    matrix = np.eye(3)
    matrix[i, i] = matrix[j, j] = np.cos(angle)
    matrix[j, i] = np.sin(angle)
    matrix[i, j] = -matrix[j, i]
    return matrix


def any_turn(rng: Generator) -> Array:
    """Draw a (3, 3) uniformly random rotation."""
    q, r = np.linalg.qr(rng.normal(size=(3, 3)))
    q *= np.sign(r.diagonal())
    return q * np.linalg.det(q)


def waves(rng: Generator, points: Array, frequency: float) -> Array:
    """Evaluate a smooth random field of about unit size at (..., D) points."""
    directions = rng.normal(0, frequency, (points.shape[-1], 8))
    return np.sin(points @ directions + rng.uniform(0, 2 * np.pi, 8)).sum(axis=-1) / 2


def merge(surfaces: Iterable[Surface]) -> Surface:
    """Concatenate surfaces into one."""
    vertices, faces = zip(*surfaces, strict=True)
    starts = np.cumsum([0, *map(len, vertices[:-1])])
    shifts = np.repeat(starts, list(map(len, faces)))
    return Surface(np.concatenate(vertices), np.concatenate(faces) + shifts[:, None])


def sheet(grid: Array) -> Surface:
    """Build the open surface through (R, C, 3) points."""
    return Surface(grid.reshape(-1, 3), _grid_faces(*grid.shape[:2], closed=False))


def loft(rings: Array) -> Surface:
    """Build the closed surface through (R, C, 3) rings, each anticlockwise seen from the next."""
    ends = rings[[0, -1]].mean(axis=1)
    vertices = np.concatenate([rings.reshape(-1, 3), ends])
    return Surface(vertices, _grid_faces(*rings.shape[:2], closed=True))


def lathe(radii: ArrayLike, heights: ArrayLike, sides: int = 12) -> Surface:
    """Build the solid about the z axis that has these radii at these rising heights."""
    rings = np.asarray(radii)[:, None, None] * circle(sides)
    rings[..., 2] = np.asarray(heights)[:, None]
    return loft(rings)


def box(at: ArrayLike, size: ArrayLike) -> Surface:
    """Build the box whose bottom face has its middle `at`."""
    return _unit_box().scaled(size).placed(at)


def ball(centre: ArrayLike, radii: ArrayLike, sides: int = 10) -> Surface:
    """Build an ellipsoid with one radius, or three."""
    return _unit_ball(sides).scaled(radii).placed(centre)


def rod(start: ArrayLike, end: ArrayLike, radius: float, taper: float = 1.0) -> Surface:
    """Build a round bar whose radius at `end` is `taper` times that at `start`."""
    x, y, z = np.subtract(end, start)
    aim = turn(2, np.arctan2(y, x)) @ turn(1, np.arctan2(np.hypot(x, y), z))
    ring = circle(8) @ aim.T * radius
    return loft(np.stack([ring + np.asarray(start), ring * taper + np.asarray(end)]))


def flakes(rng: Generator, centres: Array, size: float) -> Surface:
    """Put a random triangle at each of (N, 3) centres: leaves and grass, which rays partly pass."""
    corners = centres[:, None] + rng.normal(0, size / 2, (len(centres), 3, 3))
    return Surface(corners.reshape(-1, 3), np.arange(3 * len(centres)).reshape(-1, 3))


@cache
def circle(sides: int) -> Array:
    """Return (sides, 3) points of the unit circle about z."""
    angles = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    return np.stack([np.cos(angles), np.sin(angles), np.zeros(sides)], axis=1)


@cache
def _unit_box() -> Surface:
    corners = np.array([(x, y, z) for z in (0, 1) for y in (-0.5, 0.5) for x in (-0.5, 0.5)])
    quads = [(0, 2, 3, 1), (4, 5, 7, 6), (0, 1, 5, 4), (2, 6, 7, 3), (0, 4, 6, 2), (1, 3, 7, 5)]
    return Surface(corners, triangles(np.array(quads)))


@cache
def _unit_ball(sides: int) -> Surface:
    latitudes = (np.arange(sides // 2) + 0.5) * np.pi / (sides // 2)
    return lathe(np.sin(latitudes), -np.cos(latitudes), sides)


def triangles(quads: Array) -> Array:
    """Split (Q, 4) quadrilaterals into (2 Q, 3) faces."""
    return quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


@cache
def _grid_faces(rows: int, columns: int, *, closed: bool) -> Array:
    grid = np.arange(rows * columns).reshape(rows, columns)
    if closed:
        grid = np.concatenate([grid, grid[:, :1]], axis=1)
    quads = np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]], axis=-1)
    faces = [triangles(quads.reshape(-1, 4))]
    if closed:
        middle = np.full(columns, rows * columns)
        faces.append(np.stack([middle, grid[0, 1:], grid[0, :-1]], axis=1))
        faces.append(np.stack([middle + 1, grid[-1, :-1], grid[-1, 1:]], axis=1))
    return np.concatenate(faces)
