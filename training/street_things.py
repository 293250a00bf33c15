"""Generated things of a street, with materials. Each stands on z = 0 and has its length along x."""

import numpy as np

from streamgeo.sim import objects, surfaces
from streamgeo.sim.surfaces import Surface, ball, box, log_uniform, merge, rod

# Matte surfaces return most rays, paint few at a slant, and glass nearly none.
MATTE, PAINT, GLASS, LEAF = range(4)
SIDES = (-1, 1)


def car(rng):
    """Generate a saloon, hatchback, estate, SUV, pickup or van, with its windows and seats."""
    # Length, width, height; then as fractions of length: boot, rear window, bonnet, windscreen.
    styles = np.array(
        [
            (4.45, 1.76, 1.44, 0.14, 0.15, 0.26, 0.16),
            (3.95, 1.70, 1.47, 0.02, 0.12, 0.23, 0.19),
            (3.45, 1.60, 1.50, 0.01, 0.07, 0.19, 0.19),
            (4.50, 1.76, 1.48, 0.02, 0.09, 0.25, 0.16),
            (4.40, 1.82, 1.70, 0.01, 0.06, 0.22, 0.16),
            (4.90, 1.88, 1.95, 0.00, 0.02, 0.15, 0.14),
            (5.90, 2.02, 2.50, 0.00, 0.01, 0.13, 0.13),
            (5.20, 1.88, 1.80, 0.32, 0.02, 0.25, 0.11),
            (2.75, 1.56, 1.54, 0.01, 0.06, 0.14, 0.22),
        ]
    )
    style = rng.choice(len(styles), p=[0.19, 0.26, 0.1, 0.14, 0.12, 0.095, 0.06, 0.02, 0.015])
    spread = 0.05, 0.025, 0.035, 0.15, 0.25, 0.12, 0.15
    length, width, height, boot, back, bonnet, screen = styles[style] * rng.normal(1, spread)
    belt, floor = min(height * rng.uniform(0.6, 0.7), 1.3), rng.uniform(0.17, 0.32)
    nose, eaves = belt - rng.uniform(0.15, 0.3), min(height - 0.07, belt + 0.65)
    tuck, lean = rng.uniform(0, 0.045), 0.9 if height > 1.85 else rng.uniform(0.72, 0.84)
    # Level sections: height, rear, front (as fractions of length), width.
    sections = [
        (floor, rng.uniform(0.02, 0.13), rng.uniform(0.93, 0.99), 0.94),
        (floor + 0.12, rng.uniform(0, 0.025), 1, 0.99),
        (0.55, 0, 1, 1),
        (max(nose, 0.6), tuck, 1 - tuck - 0.01, 1),
        (belt - 0.08, tuck + 0.008, 1 - bonnet * rng.uniform(0.3, 0.6), 0.97),
        (belt - 0.02, tuck + 0.02, 1 - bonnet * 0.85, 0.95),
        (belt, tuck + boot + 0.02, 1 - bonnet, 0.93),
        (eaves, boot + back + 0.02, 1 - bonnet - screen * 0.9, lean),
        (height - 0.025, boot + back + 0.05, 0.98 - bonnet - screen, lean - 0.07),
        (height, boot + back + 0.12, 0.9 - bonnet - screen, lean - 0.3),
    ]
    z, rear, front, wide = np.array(sections).T[..., None]
    # Each end bows, and meets the sides in a round corner.
    across = np.array([0.15, 0.5, 0.75, 0.92, 1])
    bows = rng.uniform((0.2, 0.08), (0.7, 0.5))[:, None] * across ** rng.uniform(2, 5)
    posts = np.array([0.3, 0.47, 0.53, 0.75])
    ahead, behind = front * length - bows[0], rear * length + bows[1, ::-1]
    x = np.hstack([ahead, ahead[:, -1:] + posts * (behind[:, :1] - ahead[:, -1:]), behind])
    y = np.concatenate([across, np.ones(4), across[::-1]]) * wide * width / 2
    x, y = np.hstack([x, x[:, ::-1]]) - length / 2, np.hstack([y, -y[:, ::-1]])
    # Grilles, plates and lamps dent the ends.
    x += rng.normal(0, rng.uniform(0, 0.04), x.shape)
    shell = surfaces.loft(np.stack([x, y, z + 0 * x], axis=-1))
    row, column = np.divmod(np.arange(len(shell.faces)) // 2, 28)
    column = np.where(column == 27, -1, np.minimum(column, 26 - column))
    is_panelled = height > 1.85 and rng.random() < 0.6
    pillars = range(5, 14) if is_panelled else (6, 9, 8 if rng.random() < 0.3 else 9)
    glass = (row == 6) & ~np.isin(column, [3, *pillars])
    bright = (row >= 1) & (row <= 3) & np.isin(column, [-1, 2, 10, 13])
    is_clear = rng.random(15)[column] < rng.choice([0.2, 0.9, 1])
    glass &= rng.random(15)[column] < rng.choice([0.3, 1, 1, 1])  # Dirt and tinted film reflect.
    seats = [(x, side * 0.38) for x in (0.1 - 0.06 * length, -0.24 * length) for side in SIDES]
    inside = [box((x, y, 0.4), (0.2, 0.5, belt - 0.35)) for x, y in seats]
    inside += [box((x - 0.05, y, belt), (0.12, 0.25, 0.28)) for x, y in seats[: rng.choice([2, 4])]]
    at = length * (0.45 - bonnet)
    inside += [box((at, s * (width / 2 + 0.04), belt), (0.1, 0.18, 0.13)) for s in SIDES]
    inside += objects.wheels(0.3 * length, width - 0.04, rng.uniform(0.28, 0.36))
    pieces = (PAINT, ~glass & ~bright), (MATTE, bright), (GLASS, glass & ~is_clear)
    found = [(material, Surface(shell.vertices, shell.faces[mask])) for material, mask in pieces]
    return [*found, (MATTE, merge(inside))], (length, width, height)


def walker(rng):
    """Generate someone upright, in loose clothes, who may carry something."""
    stride = rng.uniform(-0.45, 0.45) * (rng.random() < 0.75)
    legs = [((s * stride * 0.6 + 0.04, 0.5), (s * stride - 0.05, 0.06)) for s in SIDES]
    parts = [objects.body(rng, 0.9, rng.normal(0.03, 0.05), legs, stride)]
    if rng.random() < 0.5:
        hem, girth = rng.uniform(0.45, 0.9), rng.uniform(0.2, 0.27)
        coat = surfaces.lathe(girth * np.array([1, 1, 0.95, 0.4]), [hem, 1.1, 1.38, 1.52])
        parts.append(coat.scaled((rng.uniform(0.65, 0.9), 1, 1)))
    if rng.random() < 0.4:
        parts.append(ball((0, 0, 1.58), rng.uniform((0.1, 0.1, 0.13), (0.14, 0.13, 0.19))))
    if rng.random() < 0.4:
        at = [(-0.22, 0, 1.2), (0, 0.3, 0.55), (-0.05, -0.27, 0.95)][rng.integers(3)]
        parts.append(ball(at, rng.uniform((0.1, 0.07, 0.14), (0.2, 0.17, 0.27))))
    size = rng.normal(0.99, 0.055) if rng.random() < 0.96 else rng.uniform(0.65, 0.85)
    return merge(parts).scaled(size * np.array([rng.uniform(1, 1.2), rng.uniform(0.92, 1.1), 1]))


def bicycle(rng):
    """Generate a bicycle with no rider, or a motorcycle."""
    tyre = rng.uniform(0.02, 0.04) if rng.random() < 0.8 else 0.09
    joints = [(-0.55, 0, 0.34), (-0.22, 0, 0.92), (-0.08, 0, 0.3), (0.4, 0, 0.98), (0.56, 0, 0.34)]
    rim = 0.33 * surfaces.circle(10)[:, [0, 2, 1]]
    wheel = merge(rod(rim[i - 1], rim[i], tyre) for i in range(10))
    parts = [rod(joints[i], joints[i + 1], tyre) for i in range(4)]
    parts += [
        wheel.placed(joints[0]),
        wheel.placed(joints[-1]),
        ball(joints[1], (0.14, 0.09, 0.04)),
    ]
    parts.append(rod((0.38, -0.3, 1.02), (0.38, 0.3, 1.02), 0.025))
    if tyre > 0.05:
        parts.append(ball((0, 0, 0.6), (0.75, 0.22, 0.28)))
    elif rng.random() < 0.4:
        parts.append(box((-0.6, 0, rng.uniform(0.4, 0.75)), rng.uniform(0.15, 0.42, 3)))
    return merge(parts)


def rider(rng):
    """Generate a cyclist, upright or bent over."""
    crank = rng.uniform(0, 2 * np.pi)
    ahead, up = 0.16 * np.cos(crank), 0.16 * np.sin(crank)
    legs = [((0.3 + s * up * 0.6, 0.7 + s * up), (0.14 + s * ahead, 0.33 + s * up)) for s in SIDES]
    hip, lean = rng.uniform(0.9, 1.03), rng.uniform(0.05, 0.45)
    body = objects.body(rng, hip, lean, legs, 0.0)
    body.vertices[:, 2] -= np.maximum(body.vertices[:, 2] - hip, 0) * 0.8 * lean**2
    arms = [rod((lean, s * 0.2, hip + 0.42), (0.6, s * 0.27, 1.03), 0.05) for s in SIDES]
    if rng.random() < 0.4:
        arms.append(ball((lean / 2 - 0.18, 0, hip + 0.35), (0.14, 0.17, 0.23)))
    body = merge([body, *arms]).scaled((1, rng.uniform(0.95, 1.15), 1))
    return merge([body.placed((-0.22, 0, 0)), bicycle(rng)]).scaled(rng.uniform(0.92, 1.06))


def bollard(rng):
    height, radius = rng.uniform(0.5, 1.35), log_uniform(rng, 0.04, 0.2)
    radii = radius * rng.uniform((1, 0.9, 0.6, 0.7, 0.3), (1.4, 1, 1, 1.3, 0.8))
    return surfaces.lathe(radii, height * np.array([0, 0.2, 0.8, 0.92, 1]), sides=8)


def sign(rng):
    """Generate a post with plates, a signal, a meter or a bin on it."""
    height = rng.uniform(1.2, 2.2) if rng.random() < 0.35 else rng.uniform(2.2, 4.5)
    parts = [rod((0, 0, 0), (0, 0, height), rng.uniform(0.03, 0.09))]
    for top in (height, rng.uniform(0.9, height))[: rng.integers(1, 3)]:
        size = rng.uniform((0.02, 0.2, 0.25), (0.35 if rng.random() < 0.4 else 0.04, 0.8, 0.9))
        parts.append(box((size[0] / 2, rng.normal(0, 0.08), top - size[2]), size))
    return merge(parts)


def pillar(rng):
    """Generate a gatepost, a ticket machine or a column of about a person's size."""
    size = rng.uniform((0.2, 0.25, 1.1), (0.6, 0.75, 2.5))
    if rng.random() < 0.3:
        return surfaces.lathe(size[1] * np.array([0.6, 0.6, 0.3]), size[2] * np.array([0, 0.93, 1]))
    cap = box((0, 0, size[2]), (*size[:2] * rng.uniform(0.5, 1.3), rng.uniform(0.03, 0.25)))
    return merge([box((0, 0, 0), size), cap])


def furniture(rng):
    """Generate a bin, cabinet, bench, board, planter, shelter, skip, trailer, parasol or heap."""
    style, uniform = rng.integers(10), rng.uniform
    if style == 0:
        bin_ = surfaces.lathe([0.3, 0.4, 0.42, 0.3], [0, 0.95, 1, 1.07], sides=rng.choice([4, 10]))
        return merge(bin_.placed((0.7 * n, 0, 0)) for n in range(rng.integers(1, 4)))
    if style == 1:
        return box((0, 0, 0), uniform((0.5, 0.3, 0.7), (2, 1.1, 1.8)))
    if style == 2:
        return objects.chair(rng).scaled((1, uniform(1, 4), 1))
    if style == 3:
        width, low, high = uniform((0.5, 0.1, 0.6), (3, 1.3, 1.6))
        legs = [rod((s * width / 2, 0, 0), (s * width / 2, 0, low + high), 0.04) for s in SIDES]
        return merge([*legs, box((0, 0, low), (width, 0.06, high))])
    if style == 4:
        pot = uniform((0.4, 0.4, 0.3), (1.6, 0.8, 0.8))
        leaves = rng.normal((0, 0, pot[2] + 0.35), (pot[0] / 4, 0.15, 0.22), (150, 3))
        return merge([box((0, 0, 0), pot), surfaces.flakes(rng, leaves, 0.14)])
    if style == 5:
        size = uniform((2.5, 1.3, 2.1), (6, 3, 2.7))
        posts = [
            box((x * size[0] / 2, y * size[1] / 2, 0), (0.1, 0.1, size[2]))
            for x in SIDES
            for y in SIDES
        ]
        back = box((0, size[1] / 2, 0.2), (size[0] * uniform(0.3, 1), 0.05, 1.8))
        return merge([*posts, back, box((0, 0, size[2]), (*size[:2], 0.12))])
    if style == 6:
        skip = surfaces.lathe([uniform(0.5, 0.71), 0.71], [0, 1], sides=4)
        return skip.scaled(uniform((1.3, 1, 0.9), (5.5, 2.3, 2.4)))
    if style == 7:
        size = uniform((1.8, 1.2, 0.35), (3, 1.7, 0.7))
        return merge([box((0, 0, 0.45), size), *objects.wheels(0.01, size[1] + 0.3, 0.28)])
    if style == 8:
        radius = uniform(0.12, 0.25) if rng.random() < 0.5 else uniform(0.9, 1.6)
        shade = surfaces.lathe([radius, 0.03], [1 if radius < 0.3 else 2, uniform(2.2, 2.7)])
        return merge([shade, rod((0, 0, 0), (0, 0, 2.2), 0.03)])
    size = log_uniform(rng, 0.3, 1.3)
    return merge(
        objects.clutter(rng, size).placed(np.abs(rng.normal(0, size / 2, 3)), uniform(0, 3))
        for _ in range(rng.integers(1, 6))
    )


def shrub(rng, size=None):
    """Generate leaves of any outline, from a tuft or a slim conifer to a hedge of this `size`."""
    if size is None:
        height = log_uniform(rng, 0.5, 3)
        size = np.array([*height * log_uniform(rng, 0.25, 1.5) * rng.uniform(0.8, 1.25, 2), height])
    count = int(np.clip(110 * (size[0] + size[1]) * size[2], 80, 900))
    spots = rng.normal(size=(count, 3))
    spots /= np.linalg.norm(spots, ord=rng.choice([2, 3, 8]), axis=1, keepdims=True)
    spots[:, :2] *= 1 - rng.uniform(-0.2, 0.8) * (rng.random() < 0.5) * (spots[:, 2:] + 1) / 2
    wild = log_uniform(rng, 0.03, 0.3)
    spots *= np.exp(wild * surfaces.waves(rng, spots * size, 2))[:, None]
    spots *= 1 - np.abs(rng.normal(0, wild, (count, 1)))
    parts = [surfaces.flakes(rng, (np.add(spots, (0, 0, 0.85))) * size / 2, rng.uniform(0.06, 0.2))]
    if rng.random() < 0.6:
        core = ball((0, 0, 0.36), 0.4) if size[0] < 2 * size[1] else box((0, 0, 0), (0.9, 0.7, 0.8))
        parts.append(core.scaled(size * (1 - wild)))
    return merge(parts)


def thicket(rng, size=None):
    """Generate a bush or hedge so dense that it has a surface: lumpy, and uneven in height."""
    size = rng.uniform((1, 0.8, 0.7), (5.5, 2.6, 2.4)) if size is None else size
    levels = np.linspace(0, 1, 8)[:, None, None]
    ring = surfaces.circle(24)
    ring = np.sign(ring) * np.abs(ring) ** rng.uniform(0.3, 1)
    bulge = (1 - (0.97 * levels) ** rng.uniform(2, 8)) * (
        1 - rng.uniform(0, 0.5) * (1 - levels) ** 2
    )
    skin = (ring * bulge / 2 + levels * (0, 0, 1)) * size
    skin[..., 2] *= 1 + rng.uniform(0, 0.22) * surfaces.waves(rng, skin[..., :2], 0.8)
    lumps = np.stack([surfaces.waves(rng, skin, 2.5) for _ in range(3)], axis=-1)
    shell = surfaces.loft(skin + log_uniform(rng, 0.02, 0.15) * lumps)
    twigs = rng.choice(shell.vertices, rng.integers(5, 150))
    return merge([shell, surfaces.flakes(rng, rng.normal(twigs, 0.12), 0.1)])


def outbuilding(rng):
    """Generate a shed, tent, ramp, stack or corner of walls that is about as large as a car."""
    size = rng.uniform((1.4, 1.2, 0.9), (6, 3, 2.6))
    if rng.random() < 0.35:
        ends = 0.5 - rng.uniform(0, 0.5, 2) * (rng.random(2) < 0.4)
        back = box((0, size[1] / 2, 0), (size[0], 0.2, size[2]))
        sides = [
            box((s * size[0] * end, 0, 0), (0.2, size[1], size[2] * rng.uniform(0.6, 1.1)))
            for s, end in zip(SIDES, ends, strict=True)
        ]
        return merge([back, *sides[: rng.integers(1, 3)]])
    eaves, ring = rng.uniform(0.05, 0.9), surfaces.circle(4) * 0.5**0.5
    scales = np.array([(*rng.uniform(0.7, 1, 2), 1), (1, 1, 1), (*rng.uniform(0.02, 1, 2) ** 2, 1)])
    rings = ring * scales[:, None] + np.array([0, eaves, 1])[:, None, None] * (0, 0, 1)
    rings[2, :, :2] += (1 - scales[2, :2]) * rng.uniform(-0.5, 0.5, 2)
    return surfaces.loft(rings).scaled(size)


def mound(rng):
    """Generate a heap, a raised bed or a grassy bank, too steep to count as ground."""
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 13)] * 2), axis=-1)
    rise = (rng.uniform(1, 3) * (1 - np.linalg.norm(grid, rng.choice([2, 8]), axis=2))).clip(0, 1)
    rise *= 1 + rng.uniform(0, 0.2) * surfaces.waves(rng, grid, 3)
    return surfaces.sheet(np.dstack([grid, rise - 0.02])).scaled(
        rng.uniform((1, 0.6, 0.5), (6, 2.2, 2.2))
    )


def sapling(rng):
    """Generate a young tree, perhaps staked, whose crown starts at about head height."""
    trunk = rng.uniform(0.7, 2.4)
    crown = shrub(rng, rng.uniform(0.7, 2.4) * np.array([1, 1, rng.uniform(0.9, 1.8)]))
    stakes = [rod(0.3 * at, 0.3 * at + (0, 0, trunk), 0.035) for at in surfaces.circle(3)]
    stem = rod((0, 0, 0), (*rng.normal(0, 0.1, 2), trunk + 0.5), rng.uniform(0.04, 0.14))
    return merge([stem, crown.placed((0, 0, trunk)), *stakes[: rng.choice([0, 0, 3])]])


def fence(rng, length):
    """Generate a garden wall, railings or a crash barrier."""
    style, height = rng.random(), rng.uniform(0.7, 2.1)
    step, thick = rng.uniform(1.5, 3), log_uniform(rng, 0.06, 0.45)
    posts = np.arange(-length / 2, length / 2, step)
    if style < 0.15:
        parts = [box((x, 0.1, 0), (0.1, 0.1, 0.7)) for x in posts]
        return merge([*parts, box((0, 0, 0.45), (length, 0.08, 0.3))])
    parts = [box((x, 0, 0), (thick, thick, height + 0.1)) for x in posts]
    if style < 0.55:
        return merge([*parts, box((0, 0, 0), (length, thick * 0.7, height))])
    parts += [box((0, 0, z), (length, 0.04, 0.06)) for z in (0.4 * height, 0.9 * height)]
    parts.append(box((0, 0, 0), (length, thick, rng.uniform(0.05, 0.6))))
    pitch, width = rng.uniform(0.12, 0.3), log_uniform(rng, 0.015, 0.09)
    slat = surfaces.sheet(np.array([[(x, 0, z) for x in (0, width)] for z in (0, height)]))
    return merge(
        parts + [slat.placed((x, 0, 0)) for x in np.arange(-length / 2, length / 2, pitch)]
    )


def house(rng, length):
    """Generate a house with its front on y = 0, with windows, shop fronts, bays and steps."""
    depth, height = rng.uniform(6, 12), log_uniform(rng, 2.4, 16)
    pitch, recess = rng.uniform(1.8, 4), log_uniform(rng, 0.1, 1.5)
    pier, sill = pitch * rng.uniform(0.12, 0.65), rng.choice([0.05, 0.4, 0.9, 1.5])
    walls = [box((0, 3 + depth / 2, 0), (length, depth, height))]
    walls += [box((s * length / 2, 1.5, 0), (0.3, 3, height)) for s in SIDES]
    for x in np.arange(-length / 2, length / 2, pitch):
        walls.append(box((x, recess / 2, 0), (pier, recess, height)))
        if rng.random() < 0.2:
            size = rng.uniform((0.8, 0.4, 0.3), (3, 2.4, 2.4))
            walls.append(box((x, 0, rng.choice([0, 0, 2.6])), size))
    walls.append(box((0, recess / 2, 0), (length, recess, sill)))
    walls += [box((0, 0.2, z), (length, 0.4, 1.5)) for z in np.arange(2.3, height, 2.9)]
    panes = box((0, recess, 0), (length, 0.02, height))
    return [(MATTE, merge(walls)), *[(rng.choice([MATTE, GLASS]), panes)] * (rng.random() < 0.75)]
