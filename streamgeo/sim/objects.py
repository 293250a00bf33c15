"""Generated objects at their real sizes. Each stands on z = 0 about the origin and faces +x."""

import numpy as np
from numpy.random import Generator

from streamgeo.core import options
from streamgeo.core.mesh import Mesh
from streamgeo.core.seeds import numpy_generator
from streamgeo.core.tensors import Array
from streamgeo.sim import surfaces
from streamgeo.sim.surfaces import Surface, ball, box, log_uniform, merge, rod

_SIDES = (-1, 1)
_CORNERS = ((-1, -1), (-1, 1), (1, -1), (1, 1))


def object_mesh(kind: str, *, seed: int = 0) -> Mesh:
    """Generate one of `OBJECTS`, in metres. Its parts overlap, so it is only for scanning."""
    return MAKERS[options.choice("kind", kind, OBJECTS)](numpy_generator(seed)).mesh()


def person(rng: Generator) -> Surface:
    """Generate a person standing, walking or sitting, perhaps with a coat or a bag."""
    if rng.random() < 0.15:
        return seated_person(rng)
    stride = rng.uniform(-0.42, 0.42) * (rng.random() < 0.7)
    legs = [((side * stride * 0.7, 0.5), (side * stride - 0.04, 0.05)) for side in _SIDES]
    parts = [body(rng, 0.92, rng.normal(0.02, 0.05), legs, stride)]
    if rng.random() < 0.25:
        parts.append(ball((0, 0, 0.85), (0.19, 0.24, rng.uniform(0.3, 0.5))))
    if rng.random() < 0.35:
        at = (-0.2, 0, 1.2) if rng.random() < 0.6 else (0, 0.3, 0.7)
        parts.append(ball(at, rng.uniform((0.08, 0.08, 0.15), (0.18, 0.18, 0.27))))
    return merge(parts).scaled(rng.uniform(0.84, 1.1) if rng.random() < 0.92 else 0.7)


def seated_person(rng: Generator) -> Surface:
    """Generate a person who sits at the height of a chair."""
    legs = [((0.43, 0.52), (rng.uniform(0.25, 0.7), 0.05)) for _ in _SIDES]
    return body(rng, 0.52, rng.uniform(-0.12, 0.2), legs, 0.0)


def body(rng: Generator, hip: float, lean: float, legs: list, swing: float) -> Surface:
    """Generate a figure, 1.75 m tall if upright; `legs` has the (x, z) of each knee and foot."""
    girth, stance = rng.uniform(0.85, 1.35), rng.uniform(0.08, 0.17)
    torso = surfaces.lathe([0.16, 0.18, 0.17, 0.2, 0.18, 0.06], [-0.1, 0, 0.2, 0.42, 0.53, 0.6])
    torso = torso.scaled((0.7 * girth, girth**0.5, 1)).placed((0, 0, hip))
    torso.vertices[:, 0] += lean * (torso.vertices[:, 2] - hip) / 0.55
    parts = [torso, ball((1.2 * lean + 0.02, 0, hip + 0.71), (0.1, 0.085, 0.125))]
    for side, (knee, foot) in zip(_SIDES, legs, strict=True):
        knee, foot = (knee[0], side * stance, knee[1]), (foot[0], side * stance, foot[1])
        shoulder = np.array([lean, side * 0.21 * girth**0.5, hip + 0.5])
        elbow = shoulder + rng.normal((-side * swing * 0.3, side * 0.04, -0.29), 0.03)
        reach = rng.normal(size=3) if rng.random() < 0.3 else np.array([0.3 - side * swing, 0, -1])
        parts += [
            rod((0, side * 0.09, hip), knee, 0.09 * girth, 0.75),
            rod(knee, foot, 0.068 * girth, 0.7),
            box((foot[0] + 0.05, foot[1], foot[2] - 0.05), (0.26, 0.1, 0.08)),
            rod(shoulder, elbow, 0.055 * girth, 0.85),
            rod(elbow, elbow + 0.36 * reach / np.linalg.norm(reach), 0.045 * girth, 0.75),
        ]
    return merge(parts)


def cyclist(rng: Generator) -> Surface:
    """Generate a rider on a bicycle or a scooter."""
    tyre, hip = rng.choice([0.03, 0.04, 0.12]), rng.uniform(0.85, 1.0)
    legs = [((0.33 - 0.1 * s, 0.68 - 0.1 * s), (0.2, 0.3 - 0.15 * s)) for s in _SIDES]
    parts = [
        body(rng, hip, rng.uniform(0.1, 0.4), legs, 0.0),
        rod((0.6, -0.3, 1.02), (0.6, 0.3, 1.02), 0.02),
    ]
    frame = [(-0.35, 0, 0.33), (0, 0, hip - 0.1), (0.2, 0, 0.3), (0.6, 0, 1.0), (0.8, 0, 0.33)]
    parts += [rod(frame[i], frame[i + 1], tyre) for i in range(4)]
    rim = 0.32 * surfaces.circle(8)[:, [0, 2, 1]]
    wheel = merge(rod(rim[i - 1], rim[i], tyre) for i in range(8))
    parts += [wheel.placed(frame[0]), wheel.placed(frame[-1])]
    return merge(parts).placed((-0.2, 0, 0)).scaled(rng.uniform(0.9, 1.08))


def car(rng: Generator) -> Surface:
    """Generate a saloon, hatchback, estate or van, whose windows mostly return nothing."""
    tall = rng.random() < 0.35
    length, width = rng.uniform(3.5, 5.1), rng.uniform(1.6, 1.95)
    height = rng.uniform(1.6, 2.05) if tall else rng.uniform(1.35, 1.6)
    belt, floor = height * rng.uniform(0.56, 0.66), rng.uniform(0.17, 0.3)
    boot = rng.uniform(0.1, 0.2) if not tall and rng.random() < 0.6 else 0.02
    bonnet = rng.uniform(0.12 if tall else 0.22, 0.3)
    slope = rng.uniform(0.1, 0.17) if boot > 0.05 else rng.uniform(0.02, 0.13)
    # Horizontal sections with rounded corners: height, rear, front (as fractions of length), width.
    sections = [
        (floor, 0.04, 0.97, 0.95),
        (floor + 0.22, 0, 1, 1),
        (belt - 0.2, 0.01, 0.98, 1),
        (belt - 0.05, 0.02, 0.9, 0.97),
        (belt, boot, 1 - bonnet, 0.94),
        (height - 0.08, boot + slope, 0.86 - bonnet, 0.8),
        (height, boot + slope + 0.06, 0.79 - bonnet, 0.65),
    ]
    z, rear, front, wide = np.array(sections).T[..., None]
    outline = np.sign(surfaces.circle(20)) * np.abs(surfaces.circle(20)) ** rng.uniform(0.2, 0.45)
    x = (rear + front - 1 + outline[:, 0] * (front - rear)) * length / 2
    shell = surfaces.loft(np.stack([x, outline[:, 1] * wide * width / 2, z + 0 * x], axis=-1))
    quads = np.arange(len(shell.faces)) // 2
    glass = (quads // 20 == 4) & (quads % 5 != 2) & (rng.random(quads[-1] + 1)[quads] < 0.9)
    parts = [Surface(shell.vertices, shell.faces[~glass]) if rng.random() < 0.7 else shell]
    parts += [box((-0.2, s * 0.4, belt), (0.15, 0.4, 0.3)) for s in _SIDES]
    return merge(parts + wheels(0.3 * length, width, rng.uniform(0.29, 0.37)))


def truck(rng: Generator) -> Surface:
    """Generate a lorry or a bus."""
    length, width, height = rng.uniform((6, 2.1, 2.6), (13, 2.55, 3.9))
    parts = wheels(0.32 * length, width, 0.5)
    if rng.random() < 0.35:
        return merge([*parts, box((0, 0, 0.35), (length, width, min(height, 3.3) - 0.35))])
    parts.append(box((length / 2 - 0.9, 0, 0.45), (1.8, width - 0.1, rng.uniform(1.7, 2.4))))
    parts.append(box((-1, 0, 1.05), (length - 2, width, height - 1.05)))
    return merge([*parts, box((0, 0, 0.5), (length - 0.4, 1.2, 0.55))])


def wheels(axle: float, width: float, radius: float) -> list[Surface]:
    """Build four wheels, `axle` metres before and behind the origin."""
    hubs = [(x * axle, y * width / 2, radius) for x, y in _CORNERS]
    return [rod(hub, np.multiply(hub, (1, 0.75, 1)), radius) for hub in hubs]


def pole(rng: Generator) -> Surface:
    """Generate a post, lamp, sign or bare trunk."""
    height, radius = log_uniform(rng, 1.2, 10), log_uniform(rng, 0.035, 0.25)
    top = np.append(rng.normal(0, 0.025 * height, 2), height)
    parts = [rod((0, 0, 0), top, min(radius, height / 14), rng.uniform(0.6, 1))]
    style = rng.random() if height > 2.2 else 1.0
    if style < 0.2:
        end = np.add(top, (rng.uniform(0.2, 2), 0, rng.uniform(0, 0.5)))
        parts += [rod(top, end, 0.04), ball(end, (0.3, 0.15, 0.1))]
    elif style < 0.4:
        parts.append(box(top - (0, 0, 0.5), rng.uniform((0.03, 0.3, 0.4), (0.2, 0.9, 0.9))))
    elif style < 0.6:
        ends = top + rng.normal((0, 0, 0.7), 0.3, (rng.integers(1, 4), 3))
        parts += [rod(top * rng.uniform(0.8, 1), end, radius * 0.55, 0.5) for end in ends]
    return merge(parts)


def plant(rng: Generator) -> Surface:
    """Generate a bush or a tree."""
    return bush(rng) if rng.random() < 0.7 else tree(rng)


def bush(rng: Generator) -> Surface:
    """Generate a clipped ball, a hedge or a wild shrub."""
    height = rng.uniform(0.4, 3.2)
    radii = height * rng.uniform(0.35, 1) * rng.uniform(0.8, 1.2, 3)
    radii[2] = 0.55 * height
    if rng.random() < 0.25:
        radii[0] *= rng.uniform(1.3, 3)
    return _foliage(rng, np.array([0, 0, height * rng.uniform(0.3, 0.55)]), radii)


def tree(rng: Generator) -> Surface:
    """Generate a trunk with branches and a crown."""
    trunk, spread = rng.uniform(0.8, 4), log_uniform(rng, 0.8, 4.5)
    radii = spread * rng.uniform((0.8, 0.8, 0.7), (1.1, 1.1, 1.6))
    centre = np.array([*rng.normal(0, 0.2, 2), trunk + 0.9 * radii[2]])
    parts = [rod((0, 0, 0), centre, spread * rng.uniform(0.04, 0.1), 0.5)]
    parts += [rod((0, 0, trunk), centre + radii * rng.normal(0, 0.4, 3), 0.06) for _ in range(3)]
    return merge([*parts, _foliage(rng, centre, radii)])


def _foliage(rng: Generator, centre: Array, radii: Array) -> Surface:
    """Leaves in a lumpy shell: so dense that it is a rough solid, or loose enough to see into."""
    dense = rng.random() < 0.45
    core, leaves = ball((0, 0, 0), 1.0, sides=28 if dense else 10), 200 if dense else 900
    directions = np.concatenate([rng.normal(size=(leaves, 3)), core.vertices])
    directions /= np.linalg.norm(directions, ord=rng.choice([2, 2, 3]), axis=1, keepdims=True)
    wild = log_uniform(rng, 0.02, 0.3)
    shell = directions * np.exp(wild * surfaces.waves(rng, directions, 2.5))[:, None] * radii
    depths = 1 - np.abs(rng.normal(0, rng.uniform(0.02, 0.1) + wild * (not dense), (len(shell), 1)))
    size = np.prod(radii) ** (1 / 3) * rng.uniform(0.09, 0.2) * (0.5 if dense else 1)
    parts = [surfaces.flakes(rng, (shell * depths)[:leaves], size)]
    if dense or rng.random() < 0.5:
        inner = shell * (depths if dense else 0.95 - 1.5 * wild)
        parts.append(Surface(inner[leaves:], core.faces))
    return merge(parts).placed(centre)


def wall(rng: Generator) -> Surface:
    """Generate a free wall, a fence, or the corner of a building."""
    length, height = log_uniform(rng, 2, 25), log_uniform(rng, 1, 7)
    parts = [box((0, 0, 0), (rng.uniform(0.05, 0.4), length, height))]
    if rng.random() < 0.3:
        depth = log_uniform(rng, 1, 10)
        parts.append(box((-depth / 2, length / 2, 0), (depth, 0.2, height)))
    if rng.random() < 0.4:
        posts = np.arange(-length / 2, length / 2, rng.uniform(1.5, 4))
        parts += [box((0, y, 0), (0.5, 0.3, height + 0.1)) for y in posts]
    return merge(parts)


def crate(rng: Generator) -> Surface:
    """Generate a carton, crate or cabinet, closed or open at the top."""
    size = log_uniform(rng, 0.25, 1.1) * rng.uniform(0.65, 1.4, 3)
    vertices, faces = box((0, 0, 0), size)
    lid = (vertices[faces, 2] > 0).all(axis=1)
    return Surface(vertices, faces[~lid] if rng.random() < 0.2 else faces)


def chair(rng: Generator) -> Surface:
    """Generate a chair on legs or a swivel base, perhaps with armrests."""
    width, seat, back, pad = rng.uniform((0.4, 0.4, 0.3, 0.03), (0.6, 0.5, 0.65, 0.1))
    gap = rng.uniform(0, 0.5) * back
    parts = [box((0, 0, seat - pad), (width, width, pad))]
    parts.append(box((-width / 2, 0, seat + gap), (pad, width, back - gap)))
    parts += [box((-width / 2, s * width * 0.4, seat), (0.03, 0.03, gap + 0.01)) for s in _SIDES]
    if rng.random() < 0.4:
        parts += [box((0, s * width / 2, seat + 0.2), (width * 0.8, 0.05, 0.04)) for s in _SIDES]
    if rng.random() < 0.4:
        parts.append(rod((0, 0, 0.1), (0, 0, seat), 0.035))
        return merge(parts + [rod((0, 0, 0.12), 0.32 * foot, 0.025) for foot in surfaces.circle(5)])
    return merge(parts + _legs(width, width, seat, 0.035))


def table(rng: Generator, size: Array | None = None) -> Surface:
    """Generate a table whose top is (depth, width, height) `size`."""
    depth, width, height = (
        rng.uniform((0.55, 0.7, 0.45), (1.1, 2.2, 0.95)) if size is None else size
    )
    top = box((0, 0, height - 0.04), (depth, width, 0.04))
    if rng.random() < 0.25:
        return merge([top, *(box((0, s * width * 0.48, 0), (depth, 0.03, height)) for s in _SIDES)])
    return merge([top, *_legs(depth, width, height - 0.04, rng.uniform(0.03, 0.08))])


def _legs(depth: float, width: float, height: float, thickness: float) -> list[Surface]:
    size = (thickness, thickness, height)
    return [box((x * depth * 0.45, y * width * 0.45, 0), size) for x, y in _CORNERS]


def clutter(rng: Generator, size: float) -> Surface:
    """Generate a carton, bottle, bowl, screen or bag about `size` metres across."""
    extent, style = size * rng.uniform(0.4, 1.3, 3), rng.random()
    if style < 0.4:
        return box((0, 0, 0), extent * (1, 1, rng.choice([0.2, 1, 1])))
    if style < 0.7:
        radii = extent[0] * rng.uniform((0.25, 0.3, 0.1), 0.5)
        return surfaces.lathe(radii, extent[2] * np.array([0, 0.8, 1.3]))
    if style < 0.8:
        screen = box((0, 0, 0.3 * size), (0.03, 2 * size, 1.2 * size))
        return merge([screen, box((-0.03, 0, 0), (0.05, 0.3 * size, size))])
    vertices, faces = ball((0, 0, 0.4), 0.5)
    return Surface((vertices + rng.normal(0, 0.06, vertices.shape)) * extent, faces)


MAKERS = {
    "person": person,
    "cyclist": cyclist,
    "car": car,
    "truck": truck,
    "pole": pole,
    "bush or tree": plant,
    "wall": wall,
    "box": crate,
    "chair": chair,
    "table": table,
}
OBJECTS = tuple(MAKERS)
