"""Layouts of streets and open ground."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from streamgeo.core.seeds import numpy_generator
from streamgeo.core.tensors import Array
from streamgeo.sim import objects, surfaces
from streamgeo.sim.indoors import Parts
from streamgeo.sim.surfaces import Surface, box, log_uniform, merge
from streamgeo.sim.world import look_at


def street(rng: Generator) -> tuple[Parts, Array]:
    """Lay out a road along x, lined with buildings, fences, trees, parked cars and poles."""
    width = log_uniform(rng, 5.5, 22)
    middle = rng.uniform(-0.5, 0.5) * (width - 4)
    crossing = rng.uniform(-30, 30) if rng.random() < 0.4 else np.inf
    pool = _ObjectPool(rng)
    parts = [("ground", _terrain(rng, np.zeros_like))]
    town = rng.random() < 0.8
    for side in (-1, 1):
        kerb, setback = middle + side * width / 2, log_uniform(rng, 1.5, 14)
        slab = box((0, kerb + side * 1.5, -0.1), (10, 3, rng.uniform(0.1, 0.25)))
        parts.append(("ground", merge(slab.placed((x, 0, 0)) for x in range(-60, 61, 10))))
        # Kind, fraction of streets that have it, distance from the kerb, least and most spacing.
        rows = [
            ("building", 0.92 if town else 0.1, setback, 12, 30),
            ("fence", 0.5 if town else 0.8, rng.uniform(0.3, 1) * min(setback, 4), 8, 20),
            ("tree", 0.6 if town else 0.9, rng.uniform(1, 8), 6, 30),
            ("tree", 0.5, setback + rng.uniform(3, 20), 8, 30),
            ("bush", 0.6, rng.uniform(2, 6), 4, 25),
            ("car", 0.75 if town else 0.1, rng.uniform(-1, 1.5), 5.5, 25),
            ("pole", 0.9, 0.5, 12, 40),
            ("person", 0.4, 1.3, 8, 50),
        ]
        for kind, fraction, offset, least, most in rows:
            if rng.random() < fraction:
                gaps = log_uniform(rng, least, most) * rng.uniform(0.9, 1.5, 40)
                for x in np.cumsum(gaps) - 90:
                    at = (x, kerb + side * (offset + rng.normal(0, 0.06) * offset), 0)
                    if x < 80 and abs(x - crossing) > 10 and np.hypot(*at[:2]) > 3:
                        parts.append(pool.take(kind, at, 0 if side > 0 else np.pi))
    for _ in range(rng.poisson(width / 3)):
        at = (rng.uniform(-60, 60), middle + rng.uniform(-0.4, 0.4) * width, 0)
        kind = str(rng.choice(["car", "truck", "cyclist"], p=[0.75, 0.15, 0.1]))
        if abs(at[0]) > 9 or abs(at[1]) > 2.5:
            parts.append(pool.take(kind, at, rng.integers(2) * np.pi))
    # The road bends and climbs, and the land beside it slopes.
    bend, climb, bank = rng.normal(0, (0.002, 0.0002, 0.03))
    for _, (vertices, _) in parts:
        vertices[:, 2] += bank * np.clip(np.abs(vertices[:, 1] - middle) - width / 2, 0, 40)
        vertices[:, 1:] += np.minimum(vertices[:, :1] ** 2, 90**2) * (bend, climb)
    return parts, _mount(rng, heading=rng.normal(0, 0.15))


def open_ground(rng: Generator) -> tuple[Parts, Array]:
    """Lay out a field or an empty yard: flat or rolling, with a few things scattered or far off."""
    relief, frequency = log_uniform(rng, 0.02, 2.5), log_uniform(rng, 0.015, 0.06)
    hills = int(rng.integers(2**31))

    def height(xy: Array) -> Array:
        here = np.concatenate([xy.reshape(-1, 2), [(0, 0)]])
        field = relief * surfaces.waves(numpy_generator(hills), here, frequency)
        return (field[:-1] - field[-1]).reshape(*xy.shape[:-1], 1)

    def scattered(count: int, near: float, far: float) -> Array:
        spots = near * (far / near) ** rng.random(count) * np.exp(2j * np.pi * rng.random(count))
        xy = np.stack([spots.real, spots.imag], axis=1)
        return np.concatenate([xy, height(xy)], axis=1)

    pool = _ObjectPool(rng)
    parts = [("ground", _terrain(rng, height))]
    if rng.random() < 0.5:
        grass = surfaces.flakes(rng, scattered(2000, 1.5, 30), log_uniform(rng, 0.04, 0.25))
        parts.append(("ground", grass))
    kinds = ["bush", "bush", "tree", "tree", "pole", "person", "car"]
    for at in [*scattered(rng.poisson(2), 5, 40), *scattered(int(rng.integers(16)), 35, 100)]:
        parts.append(pool.take(str(rng.choice(kinds)), at, rng.uniform(0, 2 * np.pi)))
    parts += [pool.take("building", at, 0) for at in scattered(rng.poisson(0.5), 55, 100)]
    return parts, _mount(rng, heading=0)


def _mount(rng: Generator, heading: float) -> Array:
    eye = np.array([0, 0, rng.uniform(0.7, 2.3)])
    return look_at(eye, eye + np.array([np.cos(heading), np.sin(heading), -rng.uniform(0, 0.25)]))


def _terrain(rng: Generator, height: Callable[[Array], Array]) -> Surface:
    """Ground out to 200 m, finest at the origin."""
    ticks = np.sinh(np.linspace(-1, 1, 33) * np.arcsinh(100)) * 2
    xy = np.stack(np.meshgrid(ticks, ticks), axis=-1)
    z = height(xy)[..., :1] + rng.normal(0, log_uniform(rng, 0.002, 0.03), (33, 33, 1))
    return surfaces.sheet(np.concatenate([xy, z], axis=-1))


def _building(rng: Generator) -> Surface:
    """A house or block with its front on the plane y = 0."""
    length, depth, height = rng.uniform(8, 24), rng.uniform(7, 15), log_uniform(rng, 3, 22)
    pieces = [box((0, depth / 2, 0), (length, depth, height))]
    for x in rng.uniform(-0.4, 0.4, rng.integers(4)) * length:
        pieces.append(box((x, 0, rng.choice([0, 2.7])), rng.uniform((1, 0.3, 1), (5, 2.4, 3))))
    if height < 10:
        roof = surfaces.lathe([0.75, 0.2], [0, 1], sides=4).scaled((length, depth, 3))
        pieces.append(roof.placed((0, depth / 2, height)))
    return merge(pieces).placed(heading=rng.normal(0, 0.05))


def _fence(rng: Generator) -> Surface:
    """A garden wall, a hedge or a crash barrier, along x."""
    length, style = rng.uniform(6, 18), rng.random()
    if style < 0.25:
        return box((0, 0, 0.45), (length * 1.5, 0.1, 0.3))
    size = (length, rng.uniform(0.1, 0.8), rng.uniform(0.6, 2.2))
    pieces = [box((0, 0, 0), size)]
    if style < 0.6:
        leaves = rng.uniform((-0.5, -0.8, 0), (0.5, 0.8, 1.1), (400, 3)) * size
        pieces.append(surfaces.flakes(rng, leaves, 0.3))
    return merge(pieces)


_FIXTURES = {
    "building": ("wall", _building),
    "fence": ("wall", _fence),
    "tree": ("bush or tree", objects.tree),
    "bush": ("bush or tree", objects.bush),
}


class _ObjectPool:
    """A few objects of each kind, placed over and over, which is quicker than making each."""

    def __init__(self, rng: Generator) -> None:
        self._rng = rng
        self._made: dict[tuple[str, int], Surface] = {}

    def take(self, kind: str, at: Array | tuple[float, ...], heading: float) -> tuple[str, Surface]:
        """Place an object of this `kind`, and return its label with it."""
        label, make = _FIXTURES.get(kind) or (kind, objects.MAKERS[kind])
        key = kind, int(self._rng.integers(3))
        if key not in self._made:
            self._made[key] = make(self._rng)
        return label, self._made[key].placed(at, heading)
