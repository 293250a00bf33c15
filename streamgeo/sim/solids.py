"""Unions and differences of solids, meshed by dual contouring so that their edges stay sharp."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from streamgeo.core.tensors import Array
from streamgeo.sim.surfaces import Surface, any_turn, log_uniform, triangles

# From (N, 3) points to (N,) values that are negative inside: about the distance to the surface.
Field = Callable[[Array], Array]


def union(rng: Generator) -> Surface:
    """Generate boxes, cylinders and ellipsoids, joined with creases or fillets, and drilled."""
    machined = rng.random() < 0.5
    solids = [_solid(rng, machined, 0.08, 0.55) for _ in range(rng.integers(2, 8))]
    drills = [_solid(rng, machined, 0.08, 0.25) for _ in range(rng.integers(3))]
    fillet = 1e-9 if rng.random() < 0.6 else rng.uniform(0.01, 0.06)

    def field(points: Array) -> Array:
        values = -fillet * np.logaddexp.reduce([-solid(points) / fillet for solid in solids])
        for drill in drills:
            values = np.maximum(values, -drill(points))
        # The first solid is never drilled away whole, so the result cannot be empty.
        return np.minimum(values, solids[0](points) + 0.04)

    return contour(field)


def _solid(rng: Generator, machined: bool, least: float, most: float) -> Field:
    axes = np.eye(3)[rng.permutation(3)] if machined else any_turn(rng)
    centre = rng.uniform(-0.25, 0.25, 3)
    half = np.array([log_uniform(rng, least, most), log_uniform(rng, least, most), 0.0])
    half[2] = rng.uniform(0.15, 0.6)
    round_axes = rng.choice([1, 2, 3])

    def field(points: Array) -> Array:
        local = np.abs((points - centre) @ axes)
        radial = np.linalg.norm(local[:, :round_axes] / half[:round_axes], axis=1)
        flat = (local - half).T[round_axes:]
        return np.max([(radial - 1) * half[:round_axes].min(), *flat], axis=0)

    return field


def contour(field: Field, cells: int = 64, reach: float = 1.4) -> Surface:
    """Mesh the surface where `field` is zero, which has to lie within `reach` of 0 on each axis."""
    step = 2 * reach / cells
    nodes = np.indices((cells + 1,) * 3).reshape(3, -1).T
    inside = (field(nodes * step - reach) < 0).reshape((cells + 1,) * 3)

    # Each grid edge that crosses the surface gives a quadrilateral of the four cells around it.
    ends, quads = [], []
    for axis in range(3):
        along, u, v = np.roll(np.eye(3, dtype=int), -axis, axis=0)
        starts = np.argwhere(np.diff(inside, axis=axis))
        outward = inside[tuple(starts.T)][:, None, None]
        edge = np.stack([starts, starts + along], axis=1)
        around = np.stack([starts - u - v, starts - v, starts, starts - u], axis=1)
        ends.append(np.where(outward, edge, edge[:, ::-1]))
        quads.append(np.where(outward, around, around[:, ::-1]))
    inner, outer = np.concatenate(ends).transpose(1, 0, 2) * step - reach
    for _ in range(10):
        crossings = (inner + outer) / 2
        within = field(crossings)[:, None] < 0
        inner, outer = np.where(within, crossings, inner), np.where(within, outer, crossings)
    normals = np.stack([field(crossings + d) - field(crossings - d) for d in np.eye(3) * 1e-5], 1)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12

    # A cell's vertex is the point nearest to the tangent planes at its crossings, pulled a
    # little towards the crossings themselves where the planes leave it free.
    keys = np.concatenate(quads) @ [cells**2, cells, 1]
    occupied, corners = np.unique(keys, return_inverse=True)
    forms = normals[:, :, None] * normals[:, None] + 0.01 * np.eye(3)
    matrices, targets = np.zeros((len(occupied), 3, 3)), np.zeros((len(occupied), 3, 1))
    np.add.at(matrices, corners, forms[:, None])
    np.add.at(targets, corners, (forms @ crossings[..., None])[:, None])
    return Surface(np.linalg.solve(matrices, targets)[..., 0], triangles(corners))
