"""Simulated streets and halls, and what the obstacle chain cuts out of their scans."""

from collections import defaultdict
from typing import ClassVar, NamedTuple

import numpy as np

import streamgeo as sg
from streamgeo import geometry, sim
from streamgeo import objects as obstacles
from streamgeo.sim import objects, surfaces
from streamgeo.sim.surfaces import Surface, box, log_uniform, merge, turn
from training import street_things as things
from training.scans import seed
from training.street_things import LEAF, MATTE, PAINT, SIDES

REACH = 55
MOBILE = ("car", "truck", "person", "cyclist")
# Kind: its label, its material, and the functions that make one.
KINDS = {
    "car": ("car", PAINT, [things.car] * 9 + [objects.car]),
    "truck": ("truck", MATTE, [objects.truck]),
    "person": ("person", MATTE, [things.walker] * 5 + [objects.person]),
    "cyclist": ("cyclist", MATTE, [things.rider] * 3 + [objects.cyclist]),
    "bicycle": (None, MATTE, [things.bicycle]),
    "bollard": ("pole", MATTE, [things.bollard]),
    "pole": ("pole", MATTE, [things.sign, objects.pole]),
    "pillar": (None, MATTE, [things.pillar]),
    "furniture": (None, MATTE, [things.furniture]),
    "outbuilding": (None, MATTE, [things.outbuilding]),
    "mound": (None, LEAF, [things.mound]),
    "shrub": ("bush or tree", LEAF, [things.shrub] * 4 + [things.thicket] * 3 + [objects.bush]),
    "tree": ("bush or tree", LEAF, [things.sapling, objects.tree]),
    **{kind: (kind, MATTE, [objects.MAKERS[kind]]) for kind in ("box", "chair", "table", "wall")},
}


class Thing(NamedTuple):
    """A placed thing's label, and its centre, heading, and length, width and height."""

    label: str | None
    at: np.ndarray
    heading: float
    size: np.ndarray


class Layout:
    """Things placed so that they do not overlap. The first is the ground."""

    # Making a thing takes longer than placing it, so most are used again at another scale.
    made: ClassVar = defaultdict(list)

    def __init__(self, rng):
        self.rng, self.things, self.parts = rng, [], []
        self.taken = np.zeros((1200, 1200), bool)

    def add(self, label, pieces, at=(0, 0, 0), heading=0.0, size=(0, 0, 0)):
        for material, surface in pieces:
            self.parts.append((4 * len(self.things) + material, surface.placed(at, heading)))
        self.things.append(Thing(label, np.array(at, float), heading, np.array(size)))

    def claim(self, at, heading, size):
        """Reserve the ground under a rectangle; False if some of it is taken."""
        spots = np.add.outer(
            *(np.linspace(-0.5, 0.5, int(size[a] * 8) + 2) * size[a] * 1j**a for a in (0, 1))
        )
        spots = spots * np.exp(1j * heading) + complex(*at[:2])
        cells = tuple(
            (5 * part + 600).astype(int).clip(0, 1199) for part in (spots.real, spots.imag)
        )
        is_free = not self.taken[cells].any()
        self.taken[cells] |= is_free
        return is_free

    def place(self, kind, at, heading=None, *, force=False):
        rng, (label, material, makers) = self.rng, KINDS[kind]
        pool = self.made[kind]
        if len(pool) < 8 or rng.random() < 0.2:
            made = makers[rng.integers(len(makers))](rng)
            if isinstance(made, Surface):
                made = [(material, made)], np.ptp(made.vertices, axis=0)
            pool[:] = [*pool[-60:], made]
        pieces, size = pool[rng.integers(len(pool))]
        scale = rng.normal(1, 0.015 if label in MOBILE else 0.08, 3)
        heading = rng.uniform(0, 2 * np.pi) if heading is None else heading
        base = {"tree": (0.4, 0.4), "pole": (0.2, 0.2)}.get(kind, size * scale)
        if self.claim(at, heading, base) or force:
            self.add(label, [(m, s.scaled(scale)) for m, s in pieces], at, heading, size * scale)

    def scene(self):
        numbers = np.repeat([n for n, _ in self.parts], [len(s.faces) for _, s in self.parts])
        return sim.Scene(
            merge(s for _, s in self.parts).mesh(), face_labels=numbers, pose=np.eye(4)
        )


def street(rng):
    """Lay out a street along x, and give a function that draws a place for the sensor."""
    layout, half = Layout(rng), log_uniform(rng, 3, 10)
    kerb, walk = rng.uniform(0.03, 0.17), rng.uniform(1.5, 5, 2)
    bank = rng.normal(0.1, 0.3, 2) * (rng.random(2) < 0.35)

    def spot(x, y):
        side, beyond = int(y > 0), abs(y) - half
        return x, y, kerb * (beyond > 0) + bank[side] * np.clip(beyond - walk[side], 0, 8)

    offsets = [np.array([0, 0.03, wide, wide + 2, wide + 8, 100]) + half for wide in walk]
    xs, ys = np.arange(-100, 101, 4), [*-offsets[0][::-1], *offsets[1]]
    terrain = np.array([[spot(x, y) for x in xs] for y in ys])
    terrain[..., 2] += rng.normal(0, 0.012, terrain.shape[:2])
    layout.add("ground", [(MATTE, surfaces.sheet(terrain))])
    stops = [spot(x, rng.uniform(-1, 1) * (half - 2.9)) for x in rng.uniform(-20, 20, 4)]
    for stop in stops:
        layout.claim(stop, 0, (5, 2.2))

    def row(least, most):
        places = np.cumsum(rng.uniform(least, most, int(2 * REACH / least) + 1)) - REACH
        return places[places < REACH]

    for side, wide in zip(SIDES, walk, strict=True):
        edge, garden = half + wide, rng.choice([0, rng.uniform(2, 12)])
        if rng.random() < 0.65:
            angle = rng.choice([0, 0, 0, 0.8, np.pi / 2])
            spacing, full = (
                (rng.uniform(2.4, 3.3) if angle else rng.uniform(5, 6)),
                rng.uniform(0.3, 1),
            )
            y = half + (rng.uniform(1, 3) if angle else rng.uniform(-1, 0.8))
            for x in row(spacing, spacing * 1.15):
                if rng.random() < full:
                    heading = angle + rng.normal(0, 0.05) + np.pi * rng.integers(2)
                    layout.place("car", spot(x, side * (y + rng.normal(0, 0.15))), heading)
        x, is_town = -REACH, rng.random() < 0.7
        while x < REACH:
            length, is_built = rng.uniform(5, 20), rng.random() < 0.8
            at = spot(x + length / 2, side * (edge + garden * rng.uniform(1, 1.3)))
            heading = np.pi * (side < 0) + rng.normal(0, 0.03)
            if is_town and is_built:
                layout.claim(np.add(at, (0, side * 5, 0)), 0, (length, 10))
                layout.add("wall", things.house(rng, length), at, heading)
            if garden and rng.random() < 0.7:
                length = length * rng.uniform(0.2, 1)
                at, size = (
                    spot(at[0], side * edge),
                    np.array([length, *rng.uniform((0.5, 0.7), (1.8, 2.4))]),
                )
                is_hedge = rng.random() < 0.45
                if layout.claim(at, 0, (length, size[1] if is_hedge else 0.2)):
                    hedge = things.shrub if rng.random() < 0.5 else things.thicket
                    made = (
                        (LEAF, hedge(rng, size)) if is_hedge else (MATTE, things.fence(rng, length))
                    )
                    layout.add("bush or tree" if is_hedge else "wall", [made], at)
            if garden and rng.random() < 0.4:
                at = spot(x, side * (edge + garden / 2))
                if layout.claim(at, np.pi / 2, (garden - 0.6, 0.2)):
                    layout.add("wall", [(MATTE, things.fence(rng, garden))], at, np.pi / 2)
            x += length + rng.choice([0, rng.uniform(1, 8)])
        for kind, chance, least, most in (
            ("bollard", 0.4, 1.5, 5),
            ("tree", 0.5, 5, 15),
            ("pole", 0.9, 5, 25),
        ):
            y = half + rng.uniform(0.3, wide)
            for x in row(least, most) if rng.random() < chance else ():
                layout.place(kind, spot(x, side * y))
        beside = {
            "outbuilding": 4,
            "mound": 5,
            "furniture": 12,
            "pillar": 6,
            "bicycle": 4,
            "shrub": 22,
            "tree": 6,
            "pole": 5,
            "car": 2,
        }
        for kind, mean in beside.items():
            for x in rng.normal(0, 22, rng.poisson(mean * rng.uniform(0.3, 1.7))):
                y = half + rng.uniform(0.3, wide + (garden if is_town else 20))
                for n in range(rng.integers(1, 4) if kind == "bicycle" else 1):
                    layout.place(kind, spot(x + 0.7 * n, side * y))
        for x in rng.normal(0, 16, rng.poisson(3)):
            y, heading = side * rng.uniform(half - 2, edge - 0.3), rng.uniform(0, 2 * np.pi)
            step = rng.uniform(0.55, 1) * turn(2, heading)[:2, 1]
            for n in range(rng.choice([1, 1, 1, 2, 2, 3])):
                layout.place("person", spot(*(x, y) + n * step), heading, force=n > 0)
        for x in rng.normal(0, 20, rng.poisson(4)):
            tufts = rng.normal(0, (rng.uniform(0.3, 2), 0.4, 0.2), (120, 3))
            layout.add("ground", [(LEAF, surfaces.flakes(rng, tufts, 0.15))], spot(x, side * edge))
    for kind, mean in {"truck": 1.2, "car": half, "cyclist": 6}.items():
        for x in rng.normal(0, 22, rng.poisson(mean)):
            heading = rng.normal(0, 0.06) + np.pi * rng.integers(2) if rng.random() < 0.7 else None
            layout.place(kind, spot(x, rng.uniform(-1, 1) * half), heading)
    return layout, stops


def hall(rng):
    """Lay out a floor, perhaps walled, with furniture and people, or a yard with anything."""
    layout, half = Layout(rng), log_uniform(rng, 3.5, 22)
    layout.add("ground", [(MATTE, box((0, 0, -1), (150, 150, 1)))])
    stops = [(*rng.uniform(-0.4, 0.4, 2) * half, 0) for _ in range(4)]
    for stop in stops:
        layout.claim(stop, 0, (1.5, 1.5))
    for side in range(4 * (rng.random() < 0.5)):
        wall = box((half + 1, 0, 0), (0.2, 2 * half * rng.uniform(0.4, 1), 2.8))
        layout.add("wall", [(MATTE, wall)], heading=side * np.pi / 2)
    kinds = ["box", "chair", "table"] * 3 + ["person"] + list(KINDS) * (half > 12)
    for kind in rng.choice(kinds, int(10 + 3 * half)):
        layout.place(kind, (*rng.uniform(-half, half, 2), 0))
    return layout, stops


def lidar_scan(rng, scene, count, stop, lowest):
    """Scan with some common LiDAR, whose returns fade as the materials of `count` things say."""
    # Beams, lowest and highest elevation, columns.
    models = [(64, -24.5, 2.5, 2000), (32, -30.7, 10.7, 1100), (16, -15, 15, 1800)]
    models += [(64, -22, 22, 1024), (128, -22, 22, 1024), (48, -16, 7, 1500), (56, -16, 2.5, 2000)]
    beams, low, high, columns = models[rng.choice(7, p=[0.25, 0.14, 0.08, 0.08, 0.06, 0.06, 0.33])]
    eye = np.add(
        stop, (0, 0, rng.uniform(1.6, 2) if rng.random() < 0.7 else rng.uniform(lowest, 2.6))
    )
    pose = sim.look_at(eye, np.add(eye, (1, 0, rng.normal(0, 0.012))), roll=rng.normal(0, 0.7))
    shape = {"beams": beams, "columns": columns, "elevation": (low, high + rng.normal(0, 0.6))}
    lidar = sim.Lidar(**shape, max_range=REACH, noise=log_uniform(rng, 0.007, 0.025), dropout=0)
    frame = lidar.scan(scene, pose, seed=seed(rng), truth=True)
    points, (owners, materials) = frame.points.numpy(), np.divmod(frame.attrs["labels"].numpy(), 4)
    ranges, cosines = np.linalg.norm(points, axis=1), frame.attrs["intensity"].numpy()

    # The range at which half the returns are lost. Black paint is gone at a few metres' slant.
    limits = np.exp(rng.uniform(np.log([45, 14, 2, 50]), np.log([200, 160, 12, 120]), (count, 4)))
    limits = limits[owners, materials] * cosines ** np.array([0.3, 0.7, 1, 0.1])[materials]
    kept = rng.random(len(points)) * (1 + (ranges / (limits + 1e-3)) ** 4) < rng.uniform(0.88, 1)
    rings = frame.attrs["ring"].numpy()
    errors = rng.normal(0, rng.uniform(0, 0.035), beams)[rings]
    # A ray goes some way into leaves, and now and then into a grille or a lamp.
    depths = np.exp(rng.uniform(np.log(0.02), np.log(0.2), count))[owners]
    enters = (materials == LEAF) | ((materials == PAINT) & (rng.random(len(points)) < 0.1))
    errors += enters * depths * rng.exponential(size=len(points))
    # A beam that straddles an edge gives a range between the two sides.
    jumps = np.roll(ranges, rng.choice(SIDES)) - ranges
    errors += (
        (np.abs(jumps) < 1.5) * jumps * rng.random(len(points)) * (rng.random(len(points)) < 0.3)
    )
    points = points * (1 + errors / ranges)[:, None].astype(np.float32)
    # Each beam is a little off in bearing, and no land is level.
    turns = rng.normal(0, rng.uniform(0, 0.002), beams)[rings]
    points[:, :2] += turns[:, None] * points[:, 1::-1] * (-1, 1)
    swell = log_uniform(rng, 0.02, 0.4) * (rng.random() < 0.7)
    phases = points[:, :2] @ rng.normal(0, 0.05, (2, 3)) + rng.uniform(0, 7, 3)
    points[:, 2] += (
        np.sin(phases.astype(np.float32)) @ np.full(3, swell) * (ranges / 20).clip(max=1)
    )
    return sg.Frame(points[kept], {"owner": owners[kept]}, sensor=frame.sensor), pose


def camera_scan(rng, scene, stop):
    eye = np.add(stop, (0, 0, rng.uniform(0.4, 1.8)))
    pose = sim.look_at(eye, eye + turn(2, rng.uniform(0, 7))[:, 0] - (0, 0, rng.uniform(0, 0.35)))
    camera = sim.DepthCamera(width=160, height=120, fov=87, max_range=7, imu=rng.random() < 0.6)
    frame = camera.scan(scene, pose, seed=seed(rng), truth=True)
    return sg.Frame(frame.points, {"owner": frame.attrs["labels"] // 4}, sensor=frame.sensor), pose


def cut_outs(rng):
    """Yield the objects that the chain finds in a few scans of one layout.

    With each come its label and the thing that it shows, in the sensor's coordinates.
    """
    is_street = rng.random() < 0.62
    layout, stops = street(rng) if is_street else hall(rng)
    scene = layout.scene()
    for stop in stops:
        if is_street or rng.random() < 0.5:
            frame, pose = lidar_scan(
                rng, scene, len(layout.things), stop, 0.8 if is_street else 0.3
            )
            if rng.random() < 0.25:
                frame = geometry.voxel_downsample(
                    frame, rng.choice([0.1, 0.2, 0.2]) if is_street else 0.05
                )
        else:
            frame, pose = camera_scan(rng, scene, stop)
        by_plane = rng.random() < (0.05 if is_street else 0.3)
        rest = (
            geometry.remove_plane(frame, max_tilt=45)
            if by_plane
            else obstacles.remove_ground(frame)
        )
        totals = np.bincount(rest.attrs["owner"].numpy(), minlength=len(layout.things))
        for one in geometry.split_objects(rest).objects:
            label, thing = judged(one, layout.things, totals)
            if label != "unclear":
                at = (thing.at - pose[:3, 3]) @ pose[:3, :3]
                yield one, label, thing._replace(at=at)


def judged(one, placed, totals):
    """Label a cluster by the things whose points it has; None for a scrap or for clutter."""
    counts = np.bincount(one.attrs["owner"].numpy(), minlength=len(placed))
    owner = 1 + counts[1:].argmax()
    thing, standing = placed[owner], counts[1:].sum()
    if standing < 0.4 * len(one) or thing.label == "ground":
        return None, thing
    purity = (
        sum(counts[n] for n in counts.nonzero()[0] if placed[n].label == thing.label) / standing
    )
    if thing.label in ("wall", "bush or tree"):
        return thing.label, thing
    if purity < 0.65:
        return "unclear", thing
    whole = counts[owner] / totals[owner]
    if thing.label == "pole" or whole > 0.45:
        return thing.label, thing
    return (None if whole < 0.25 else "unclear"), thing
