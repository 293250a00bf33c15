"""Generated shapes with sharp, smooth and thin parts."""

import numpy as np
from numpy.random import Generator

from streamgeo.core import options
from streamgeo.core.mesh import Mesh
from streamgeo.core.seeds import numpy_generator
from streamgeo.core.tensors import Array
from streamgeo.sim import surfaces
from streamgeo.sim.solids import contour, union
from streamgeo.sim.surfaces import Surface, log_uniform, waves


def shape(kind: str | None = None, *, seed: int = 0) -> Mesh:
    """Generate a random shape of one of `SHAPES`, or of any, that just fits the unit ball.

    Faces wind outwards. All but "sheet" are closed, and none has faces hidden inside it.
    """
    rng = numpy_generator(seed)
    kind = SHAPES[rng.integers(len(SHAPES))] if kind is None else kind
    vertices, faces = _MAKERS[options.choice("kind", kind, SHAPES)](rng)
    vertices = vertices - (vertices.min(axis=0) + vertices.max(axis=0)) / 2
    return Surface(vertices / np.linalg.norm(vertices, axis=1).max(), faces).mesh()


def _sphere(_: Generator) -> Surface:
    return surfaces.ball((0, 0, 0), 1.0, sides=128)


def _box(rng: Generator) -> Surface:
    return surfaces.box((0, 0, 0), [log_uniform(rng, 0.2, 1) for _ in range(3)])


def _cylinder(rng: Generator) -> Surface:
    return surfaces.lathe([1, 1], [0, log_uniform(rng, 0.3, 8)], sides=96)


def _cone(rng: Generator) -> Surface:
    return surfaces.lathe([1, log_uniform(rng, 0.01, 0.7)], [0, rng.uniform(0.7, 3)], sides=96)


def _prism(rng: Generator) -> Surface:
    """An extruded star or polygon, like a gear or a nut."""
    ring = surfaces.circle(2 * int(rng.integers(2, 13))).copy()
    ring[::2] *= rng.uniform(0.5, 1)
    return surfaces.loft(np.stack([ring, np.add(ring, (0, 0, log_uniform(rng, 0.1, 3)))]))


def _vase(rng: Generator) -> Surface:
    """A turned profile, smooth or in steps."""
    heights = np.linspace(0, rng.uniform(1.5, 5), 128)
    radii = np.exp(0.4 * waves(rng, heights[:, None], 2.0))
    return surfaces.lathe(np.ceil(radii * 4) / 4 if rng.random() < 0.4 else radii, heights, 64)


def _torus(rng: Generator) -> Surface:
    path, section = surfaces.circle(128), surfaces.circle(48) * log_uniform(rng, 0.08, 0.6)
    rings = path[:, None] * (1 + section[:, :1]) - section[:, 1:2] * (0, 0, 1)
    # The last ring of a tube is its first, and the two caps go.
    faces = surfaces.loft(np.concatenate([rings, rings[:1]])).faces[: -2 * len(section)]
    return Surface(rings.reshape(-1, 3), faces % (len(path) * len(section)))


def _blob(rng: Generator) -> Surface:
    """A lumpy ellipsoid with fine bumps."""
    vertices, faces = _sphere(rng)
    lumps = rng.uniform(0.05, 0.3) * waves(rng, vertices, rng.uniform(1, 3))
    bumps = rng.uniform(0, 0.03) * waves(rng, vertices, rng.uniform(5, 10))
    return Surface(vertices * np.exp(lumps + bumps)[:, None] * rng.uniform(0.4, 1, 3), faces)


def _tube(rng: Generator) -> Surface:
    """A winding hose of changing thickness."""
    along = np.linspace(-1, 1, 200)[:, None]
    path = np.stack([0.3 * waves(rng, along, 2.5), 0.3 * waves(rng, along, 2.5), along[:, 0]], 1)
    tangents = _unit(np.gradient(path, axis=0))
    across = _unit(np.cross((0, 1, 0), tangents))
    ring = surfaces.circle(24) @ np.stack([across, np.cross(tangents, across), tangents], axis=1)
    radii = log_uniform(rng, 0.02, 0.1) * np.exp(0.25 * waves(rng, along, 3.0))
    return surfaces.loft(path[:, None] + ring * radii[:, None, None])


def _sheet(rng: Generator) -> Surface:
    """An open wavy sheet, with creases half of the time."""
    x, y = np.meshgrid(np.linspace(-1, 1, 96), np.linspace(-1, 1, 96) * rng.uniform(0.4, 1))
    z = log_uniform(rng, 0.02, 0.25) * waves(rng, np.stack([x, y], -1), rng.uniform(1, 5))
    if rng.random() < 0.5:
        z += rng.uniform(-1, 1) * np.abs(x - x[0, rng.integers(20, 76)])
    return surfaces.sheet(np.stack([x, y, z], axis=-1))


def _creature(rng: Generator) -> Surface:
    """A smooth body with jointed limbs that grow thinner."""
    joints, limbs = [(np.zeros(3), rng.uniform(0.15, 0.3))], []
    for _ in range(rng.integers(4, 12)):
        start, radius = joints[rng.integers(len(joints))]
        end = np.clip(start + _unit(rng.normal(size=3)) * rng.uniform(0.3, 0.7), -0.95, 0.95)
        joints.append((end, max(radius * rng.uniform(0.4, 0.9), 0.045)))
        limbs.append((start, end - start, radius, joints[-1][1]))

    def field(points: Array) -> Array:
        total = np.zeros(len(points))
        for start, span, first, last in limbs:
            t = np.clip((points - start) @ span / (span @ span + 1e-9), 0, 1)
            gap = np.linalg.norm(points - start - t[:, None] * span, axis=1)
            total += np.exp((first + t * (last - first) - gap) / 0.02)
        return -0.02 * np.log(total)

    return contour(field)


def _unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


_MAKERS = {
    "sphere": _sphere,
    "box": _box,
    "cylinder": _cylinder,
    "cone": _cone,
    "prism": _prism,
    "vase": _vase,
    "torus": _torus,
    "blob": _blob,
    "tube": _tube,
    "sheet": _sheet,
    "creature": _creature,
    "union": union,
}
SHAPES = tuple(_MAKERS)
