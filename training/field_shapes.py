"""Generated clouds and scans for the field to train on."""

import heapq

import numba
import numpy as np
import torch
from scipy.spatial import ConvexHull, KDTree

import streamgeo as sg
from streamgeo import sim
from streamgeo.denoise.field import examples
from streamgeo.sim import surfaces
from streamgeo.sim.solids import contour
from streamgeo.sim.surfaces import Surface, any_turn, log_uniform, waves


def polyhedron(rng):
    """Generate flat faces at all angles, half of the time with a spike on each."""
    corners = rng.normal(size=(int(log_uniform(rng, 5, 40)), 3))
    corners /= np.linalg.norm(corners, axis=1, keepdims=True)
    hull = ConvexHull(corners)
    if len(corners) > 16 or rng.random() < 0.4:
        return Surface(corners, hull.simplices)
    tips = corners[hull.simplices].mean(axis=1) + hull.equations[:, :3] * rng.uniform(0.1, 1)
    apex = len(corners) + np.arange(len(tips))
    faces = [np.c_[hull.simplices[:, [i, i - 1]], apex] for i in range(3)]
    return Surface(np.concatenate([corners, tips]), np.concatenate(faces))


def plate(rng):
    """Generate a thin slab with two faces: flat or bent, with a blunt or a tapering rim."""
    x, y = np.meshgrid(np.linspace(-1, 1, 48), np.linspace(-1, 1, 48))
    half = log_uniform(rng, 0.008, 0.08) * np.ones_like(x)
    if rng.random() < 0.4:
        half *= 1.5 * np.sqrt(1.02 - y**2) * np.exp(0.3 * waves(rng, np.dstack([x, y]), 1.5))
    z = rng.choice([0, 0.1, 0.3]) * waves(rng, np.dstack([x, y]), 1.5)
    z += rng.choice([0, 0, 1]) * np.abs(x - x[0, 24])
    y *= rng.uniform(0.3, 1)
    top, bottom = np.dstack([x, y, z + half]), np.dstack([x, y, z - half])[:, ::-1]
    rings = np.concatenate([top, bottom], axis=1)
    seam = (rings[[0, -1]] + rings[[0, -1], ::-1]) / 2
    # The seams close the ends, so the loft's own caps go.
    vertices, faces = surfaces.loft(np.concatenate([seam[:1], rings, seam[1:]]))
    return Surface(vertices[:-2], faces[: -2 * rings.shape[1]])


def cup(rng):
    """Generate a turned vessel with a thin wall."""
    heights, wall = np.linspace(0, rng.uniform(0.4, 2.5), 40), log_uniform(rng, 0.03, 0.2)
    radii = np.exp(rng.choice([0, 0.25]) * waves(rng, heights[:, None], 1.5))
    inner = heights > wall
    return surfaces.lathe(
        np.r_[radii, (radii * (1 - wall))[inner][::-1]], np.r_[heights, heights[inner][::-1]], 64
    )


def fins(rng):
    """Generate plates that cross or stand close, as in a propeller or a bracket."""
    plates = [plate(rng) for _ in range(rng.integers(2, 5))]
    return surfaces.merge(
        Surface(vertices @ any_turn(rng) + rng.normal(0, 0.15, 3), faces)
        for vertices, faces in plates
    )


def wheel(rng):
    """Generate a turned part with a thin web, smooth or in steps, like a pulley or a housing."""
    turns = rng.choice([0, 1, 1, 2], 8) * rng.choice([-1, 1], 8) * np.pi / 4
    if rng.random() < 0.5:
        headings = 0.8 * waves(rng, np.linspace(0, 1, 48)[:, None], 4.0) + rng.uniform(-1, 1)
    else:
        headings = np.repeat(np.cumsum(turns).clip(-np.pi / 2, np.pi / 2), 6)
    along = np.c_[np.cos(headings), np.sin(headings)]
    middle = np.cumsum(along, axis=0) / 48
    half = log_uniform(rng, 0.015, 0.09) * np.exp(0.25 * waves(rng, middle, 3.0))
    across = np.c_[-along[:, 1], along[:, 0]] * half[:, None]
    profile = np.concatenate([middle - across, (middle + across)[::-1], (middle - across)[:1]])
    radii = profile[:, 0] - profile[:, 0].min() + rng.uniform(0.05, 0.6)
    vertices, faces = surfaces.lathe(radii, profile[:, 1], 96)
    return Surface(vertices[:-2], faces[: -2 * 96])


def casting(rng):
    """Generate slabs, ribs and bosses at right angles, with holes through them."""
    slabs = [(rng.uniform(-0.35, 0.35, 3), rng.uniform(0.15, 0.6, 3)) for _ in range(5)]
    for _, half in slabs[: rng.integers(2, 6)]:
        half[rng.integers(3)] = rng.uniform(0.03, 0.1)
    bores = [
        (rng.uniform(-0.4, 0.4, 2), rng.integers(3), rng.uniform(0.06, 0.25), rng.uniform(0, 0.5))
        for _ in range(rng.integers(1, 5))
    ]
    slabs, wall = slabs[: rng.integers(2, 6)], rng.uniform(0.06, 0.14)

    def field(points):
        solid = np.min([(np.abs(points - at) - half).max(axis=1) for at, half in slabs], axis=0)
        for at, axis, radius, length in bores:
            gap = np.linalg.norm(np.delete(points, axis, axis=1) - at, axis=1) - radius
            boss = np.maximum(gap - wall, np.abs(points[:, axis]) - length)
            solid = np.maximum(np.minimum(solid, boss) if length > 0.2 else solid, -gap)
        return solid

    return contour(field)


def sculpture(rng):
    """Generate a smooth mass with folds, handles and hollows."""
    seed, frequency, depth = rng.integers(2**31), rng.uniform(1.5, 4.5), rng.uniform(0.15, 0.4)

    def field(points):
        lumps = np.tanh(waves(np.random.default_rng(seed), points, frequency))
        return np.linalg.norm(points, axis=1) - 0.6 + 1.4 * depth * lumps

    return contour(field, cells=56)


def figure(rng):
    """Generate ellipsoids and limbs that blend like muscles, with flat parts like ears and fins."""
    joints, parts = [(np.zeros(3), rng.uniform(0.2, 0.35))], []
    for _ in range(rng.integers(6, 16)):
        start, radius = joints[rng.integers(len(joints))]
        axes, length = any_turn(rng), rng.uniform(0.15, 0.4)
        end = np.clip(start + 1.4 * length * axes[:, 0], -0.8, 0.8)
        joints.append((end, max(radius * rng.uniform(0.4, 0.9), 0.05)))
        half = np.array([length, radius, max(radius * rng.choice([1, 1, 0.7, 0.25]), 0.035)])
        parts.append(((start + end) / 2, axes / half, half.min()))
    blend = log_uniform(rng, 0.004, 0.03)

    def field(points):
        gaps = [
            (np.linalg.norm((points - at) @ axes, axis=1) - 1) * least for at, axes, least in parts
        ]
        return -blend * np.log(np.exp(-np.array(gaps) / blend).sum(axis=0) + 1e-300)

    return contour(field)


OWN = {
    "polyhedron": polyhedron,
    "plate": plate,
    "cup": cup,
    "fins": fins,
    "wheel": wheel,
    "casting": casting,
    "sculpture": sculpture,
    "figure": figure,
}
KINDS = [
    *sim.SHAPES,
    *["union"] * 6,
    *["figure"] * 7,
    *["creature", "sculpture", "plate", "polyhedron"] * 3,
    *["fins", "wheel", "casting"] * 4,
    *["cup", "cup", "plate", "plate", "blob", "prism"],
]


def mesh_of(rng):
    """Generate a shape in the unit ball, perhaps stretched, bent and embossed."""
    kind = rng.choice(KINDS)
    if kind in OWN:
        vertices, faces = OWN[kind](rng)
    else:
        mesh = sim.shape(kind, seed=seed_from(rng))
        vertices, faces = mesh.vertices.numpy(), mesh.faces.numpy()
    vertices = _fitted(vertices * (rng.uniform(0.55, 1, 3) if rng.random() < 0.4 else 1))
    organic = kind in ("figure", "creature", "sculpture", "blob")
    for frequency, generator in (
        (2, 0.4 if organic else 0.15),
        (7, 0.5 * organic),
        (18, 0.3 * organic),
    ):
        if len(vertices) > 1000 and rng.random() < generator:
            bends = np.stack([waves(rng, vertices, frequency) for _ in range(3)], axis=1)
            vertices = vertices + bends * rng.uniform(0.03, 0.16) / frequency
    return Surface(_fitted(vertices), faces).mesh()


def _fitted(vertices):
    vertices = vertices - (vertices.min(axis=0) + vertices.max(axis=0)) / 2
    return vertices / np.linalg.norm(vertices, axis=1).max()


def seed_from(rng):
    return int(rng.integers(2**31))


def poisson_disk(rng, mesh, count):
    """Sample `count` points by sample elimination, one at a time.

    `sample_surface(even=True)` removes many at once, and is less regular than the samplers of
    other tools. The field learns how regular a clean cloud can be, so here that matters.
    """
    candidates = sim.sample_surface(mesh, int(count * rng.uniform(4, 7)), seed=seed_from(rng))
    a, b, c = mesh.vertices[mesh.faces].unbind(dim=1)
    spacing = float(torch.linalg.cross(b - a, c - a).norm(dim=1).sum() / 3**0.5 / count) ** 0.5
    tree = KDTree(candidates.points.numpy())
    pairs = tree.sparse_distance_matrix(tree, spacing, output_type="coo_matrix").tocsr()
    weights = (1 - np.maximum(pairs.data / spacing, rng.uniform(0.55, 0.64))) ** 8
    return candidates.select(_least_crowded(pairs.indptr, pairs.indices, weights, count))


@numba.njit(cache=True)
def _least_crowded(starts, others, weights, count):
    crowding = np.array([weights[starts[i] : starts[i + 1]].sum() for i in range(len(starts) - 1)])
    heap, alive = (
        [(-value, i) for i, value in enumerate(crowding)],
        np.ones(len(crowding), np.bool_),
    )
    heapq.heapify(heap)
    while len(heap) > count:
        value, i = heapq.heappop(heap)
        if -value > crowding[i]:
            heapq.heappush(heap, (-crowding[i], i))
        else:
            alive[i] = False
            for edge in range(starts[i], starts[i + 1]):
                crowding[others[edge]] -= weights[edge]
    return alive


def shape_patches(rng, generator):
    """Cut patches of one shape: evenly sampled, randomly sampled, and upsampled."""
    sizes = [(150, 5000), (7000, 14000), (14000, 35000), (35000, 60000)]
    count = int(log_uniform(rng, *sizes[rng.choice(4, p=[0.2, 0.55, 0.06, 0.19])]))
    mesh, patches = mesh_of(rng), 2 + count // 2500
    clean = poisson_disk(rng, mesh, count)
    yield examples.of_clean(clean, patches, generator)
    scattered = sim.sample_surface(mesh, count, seed=seed_from(rng)).points
    yield examples.of_clean(clean, 3 if count < 5000 else 1, generator, start=scattered)
    if count < 14000:
        sparse = (clean.points if rng.random() < 0.6 else scattered)[
            torch.randperm(count, generator=generator)
        ]
        sparse = sparse[: int(count / rng.choice([2, 4, 4, 4, 8]))]
        noise = (
            rng.choice([0, 0, 0.015])
            * rng.random()
            * torch.randn(sparse.shape, generator=generator)
        )
        yield examples.of_sparse(clean, sparse + noise, 2, generator)


def scan_patches(rng, generator):
    """Cut patches of one simulated scan, thinned or not, with its sensor known or not."""
    if rng.random() < 0.5:
        width = int(rng.choice([320, 480, 640]))
        sensor = sim.DepthCamera(width=width, height=width * 3 // 4, noise=log_uniform(rng, 0.3, 2))
        kind = rng.choice(["room", "tabletop", "corridor"])
    else:
        beams, columns = int(rng.choice([16, 32, 64, 64, 128])), int(rng.choice([1024, 2048]))
        noise = log_uniform(rng, 0.004, 0.04) * (rng.random() < 0.93)
        sensor = sim.Lidar(
            beams=beams,
            columns=columns,
            elevation=(-rng.uniform(15, 25), rng.uniform(2, 22)),
            noise=noise,
        )
        kind = rng.choice(["street", "street", "street", "open ground", "room"])
    scan = sensor.scan(sim.scene(kind, seed=seed_from(rng)), seed=seed_from(rng), truth=True)
    for known in (True, True, False):
        fraction = 1 if rng.random() < 0.6 else log_uniform(rng, 0.03, 0.5)
        frame = scan.select(rng.random(len(scan)) < fraction)
        frame = frame if known else frame.replace(sensor=sg.Sensor())
        if len(frame) >= examples.PATCH:
            yield examples.of_pair(frame, frame.attrs["true_points"], 3, generator)


def generated(seed):
    """Generate one shape's or scan's patches, as arrays, which pass between processes cheaply."""
    torch.set_num_threads(1)
    rng, generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
    maker = scan_patches if seed % 8 == 7 else shape_patches
    return [[part.numpy() for part in patches] for patches in maker(rng, generator)]
