"""Jointed figures with named parts, meshed anew in each pose, and the truth of what is where."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation
from torch import Tensor

from streamgeo.core import options
from streamgeo.core.mesh import Mesh
from streamgeo.core.seeds import numpy_generator
from streamgeo.core.tensors import Array
from streamgeo.sim.solids import contour
from streamgeo.sim.surfaces import any_turn

FIGURE_PARTS = ("trunk", "head", "arm", "hand", "leg", "foot", "tail")

# A bone is its parent, its part, its span from the parent's end, its radius at its own end, and
# how far it turns, in radians. Bones off the plane x = 0 have a mirror image. y is forward, z up.
_BIPED = (
    (-1, "trunk", (0, 0, 0.2), 0.09, 0.0),
    (0, "trunk", (0, 0.01, 0.22), 0.11, 0.25),
    (1, "head", (0, 0, 0.17), 0.04, 0.15),
    (2, "head", (0, 0.03, 0.08), 0.07, 0.3),
    (1, "trunk", (0.15, -0.01, 0.05), 0.055, 0.1),
    (4, "arm", (0.23, -0.02, -0.06), 0.04, 0.6),
    (5, "arm", (0.21, 0.04, -0.03), 0.028, 0.6),
    (6, "hand", (0.1, 0, 0), 0.036, 0.3),
    (-1, "trunk", (0.08, -0.02, -0.06), 0.075, 0.0),
    (8, "leg", (0.07, 0.03, -0.32), 0.05, 0.45),
    (9, "leg", (0.03, -0.03, -0.33), 0.033, 0.5),
    (10, "foot", (0.01, 0.13, -0.03), 0.03, 0.2),
    (1, "trunk", (0.05, 0.07, -0.04), 0.05, 0.0),
    (8, "trunk", (-0.02, -0.05, 0), 0.05, 0.0),
    (3, "head", (0, 0.06, -0.04), 0.03, 0.0),
)
_QUADRUPED = (
    (-1, "trunk", (0, 0.25, 0), 0.12, 0.0),
    (0, "trunk", (0, 0.25, 0), 0.13, 0.25),
    (1, "head", (0, 0.17, 0.2), 0.07, 0.35),
    (2, "head", (0, 0.17, -0.04), 0.035, 0.3),
    (2, "head", (0.07, -0.01, 0.11), 0.022, 0.1),
    (1, "trunk", (0.08, 0, -0.08), 0.06, 0.1),
    (5, "arm", (0.02, -0.02, -0.2), 0.036, 0.45),
    (6, "arm", (0, 0.02, -0.2), 0.028, 0.5),
    (7, "hand", (0, 0.05, -0.03), 0.034, 0.3),
    (-1, "trunk", (0.08, -0.02, -0.06), 0.08, 0.0),
    (9, "leg", (0.02, -0.06, -0.22), 0.04, 0.4),
    (10, "leg", (0, 0.02, -0.21), 0.028, 0.5),
    (11, "foot", (0, 0.06, -0.03), 0.034, 0.3),
    (-1, "trunk", (0, -0.11, 0.06), 0.035, 0.0),
    (13, "tail", (0, -0.22, 0.02), 0.024, 0.6),
)
_BLEND = 0.015


class Figure(NamedTuple):
    """A posed body with its ground truth.

    Attributes:
        mesh: Closed, and about 1.5 m long.
        labels: (F,) the place of each face's part in `FIGURE_PARTS`.
        rest: (V, 3) where each vertex is at rest, which is the same in all poses of one figure.
    """

    mesh: Mesh
    labels: Tensor
    rest: Tensor


def figure(legs: int = 2, *, seed: int = 0, pose: int = 0, cells: int = 64) -> Figure:
    """Generate a left-right symmetric body on 2 or 4 `legs`, built by `seed` and bent by `pose`.

    `cells` is the grid that meshes it: 64 gives about 3,000 vertices, and twice that 12,000.
    """
    plan = _BIPED if options.choice("legs", legs, (2, 4)) == 2 else _QUADRUPED
    parents, parts, ends, radii, ranges = _skeleton(plan, numpy_generator(seed))
    rng = numpy_generator(seed, options.integer("pose", pose, least=0))
    starts, spans = ends[parents], ends[:-1] - ends[parents]

    def gaps(points: Array) -> Array:
        """Compute (N, B) distances from the skin of each bone."""
        along = points @ spans.T - np.vecdot(starts, spans)
        squared = cdist(points, starts, "sqeuclidean")
        t = (along / np.vecdot(spans, spans)).clip(0, 1)
        to_axis = np.sqrt(np.abs(squared - t * (2 * along - t * np.vecdot(spans, spans))))
        return to_axis - radii[parents] - t * (radii[:-1] - radii[parents])

    grid, centre = any_turn(rng), (ends.min(axis=0) + ends.max(axis=0)) / 2

    def field(points: Array) -> Array:
        pieces = np.array_split(points @ grid + centre, 1 + len(points) // 2048)
        return -np.log(np.concatenate([np.exp(-gaps(x) / _BLEND).sum(axis=1) for x in pieces]))

    reach = np.linalg.norm(ends - centre, axis=1).max() + 0.15
    vertices, faces = contour(field, options.integer("cells", cells, least=32, most=160), reach)
    rest = vertices @ grid + centre

    turns, moved = np.tile(np.eye(3), (len(ends), 1, 1)), ends.copy()
    for bone, parent in enumerate(parents):
        bend = Rotation.from_rotvec(ranges[bone] * rng.uniform(-1.3, 1.3, 3)).as_matrix()
        turns[bone] = turns[parent] @ bend
        moved[bone] = moved[parent] + turns[bone] @ spans[bone]
    pulls = np.exp(-gaps(rest) / _BLEND)
    placed = np.einsum("bij,nbj->nbi", turns[:-1], rest[:, None] - starts) + moved[parents]
    posed = np.einsum("nb,nbi->ni", pulls / pulls.sum(axis=1, keepdims=True), placed)
    # Bones share the ball at their joint, which goes to the trunk or else the first of them.
    handicaps = 0.01 * (parts > 0) + 5e-4 * np.arange(len(parts))
    labels = parts[(gaps(rest[faces].mean(axis=1)) + handicaps).argmin(axis=1)]
    mesh = Mesh(posed.astype(np.float32), faces)
    return Figure(mesh, torch.from_numpy(labels), torch.from_numpy(rest).float())


def _skeleton(plan: tuple, rng: Generator) -> tuple[Array, ...]:
    """Each bone's parent, part, end, radius and range. The root's end and radius come last."""
    bones: list[tuple] = []
    sides = {(-1, side): (-1, np.zeros(3)) for side in (1, -1)}
    girth = rng.uniform(0.9, 1.25)
    for number, (parent, part, span, radius, turn) in enumerate(plan):
        span = np.array(span) * rng.uniform(0.8, 1.2)
        radius = girth * radius * rng.uniform(0.9, 1.1)
        for side in (1, -1):
            above, start = sides[parent, side]
            end = start + span * (side, 1, 1)
            if side == 1 or end[0]:
                bones.append((above, FIGURE_PARTS.index(part), end, radius, turn))
            sides[number, side] = len(bones) - 1, end
    parents, parts, ends, radii, ranges = map(np.array, zip(*bones, strict=True))
    return parents, parts, np.vstack([ends, np.zeros(3)]), np.append(radii, 1.1 * radii[0]), ranges
