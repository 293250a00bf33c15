"""Train the shipped object model on simulated scans: python -m training.objects

Most examples are what the obstacle chain cuts out of streets and halls. The others are lone
objects, with nothing known of their surroundings.
"""

import numpy as np

import streamgeo as sg
from streamgeo import geometry, models, sim
from streamgeo.sim.surfaces import log_uniform, turn
from training import streets
from training.scans import nonsense, seed, train

VIEWS = 3
INDOORS = ("box", "chair", "table")


def scan(rng, scene, label):
    """Scan the object as `split_objects` would leave it, in the coordinates of the scene."""
    corners = scene.mesh.vertices.numpy()
    radius, height = np.linalg.norm(corners[:, :2], axis=1).max(), corners[:, 2].max()
    camera = rng.random() < (0.6 if label in INDOORS else 0.25 if label == "person" else 0.04)
    gap = log_uniform(rng, 1, 5) if camera else log_uniform(rng, 2, 12 if label in INDOORS else 40)
    bearing = rng.uniform(0, 2 * np.pi)
    eye = np.array([*(turn(2, bearing)[:2, 0] * (radius + gap)), rng.uniform(0.6, 2.4)])
    half = np.degrees(np.arcsin(radius / (radius + gap)))
    low, high = np.degrees(np.arctan2([-eye[2], max(height - eye[2], 0)], gap))
    if camera:
        pose = sim.look_at(eye, (0, 0, min(height / 2, eye[2])), roll=rng.normal(0, 2))
        fov = np.clip(2.2 * max(half, (high - low) / 2), 10, 90)
        sensor = sim.DepthCamera(width=56, height=56, fov=fov, max_range=30, noise=rng.random() * 2)
        frame, axes = sensor.scan(scene, pose, seed=seed(rng)), [[0, -1, 0], [0, 0, -1], [1, 0, 0]]
    else:
        pose = sim.look_at(eye, (0, 0, eye[2] + rng.normal(0, 0.02) * gap), roll=rng.normal(0, 1.5))
        low, high = max(low, -rng.uniform(15, 45)), min(high, rng.choice([2, 11, 15, 22, 45]))
        pitch = rng.choice([0.35, 0.42, 0.7, 1, 1.33, 1.33, 2])
        sensor = sim.Lidar(
            beams=int(np.clip((high - low) / pitch + 2, 2, 64)),
            columns=int(np.clip(2 * half / log_uniform(rng, 0.08, 0.4) + 2, 2, 110)),
            elevation=(low - pitch * rng.random(), high + pitch * rng.random()),
            azimuth=(-half, half),
            max_range=150,
            noise=log_uniform(rng, 0.005, 0.04),
            dropout=log_uniform(rng, 0.01, 0.3),
        )
        frame, axes = sensor.scan(scene, pose, seed=seed(rng)), np.eye(3)
    seen = frame.points.numpy() @ axes
    points = spoiled(rng, seen @ pose[:3, :3].T + eye, seen, height)
    if camera and rng.random() < 0.5:
        # Without an IMU, a camera's frames are level with the camera.
        points = points @ pose[:3, :3]
    frame = sg.Frame(points.astype(np.float32))
    if rng.random() < 0.35:
        frame = geometry.voxel_downsample(frame, log_uniform(rng, 0.02, min(0.2, height / 8)))
    return frame


def spoiled(rng, points, seen, height):
    """Remove the object's foot and occluded parts, and add outliers and scraps of ground."""
    kept = points[:, 2] > rng.uniform(0, min(0.35, height / 4))
    if len(points) and rng.random() < 0.25:
        across = seen[:, 1] / seen[:, 0] * rng.choice([-1, 1])
        kept &= across <= np.quantile(across, rng.uniform(0.55, 1))
    if rng.random() < 0.1:
        kept &= points[:, 2] > rng.uniform(0.1, 0.4) * height
    points = points[kept]
    if len(points) and rng.random() < 0.3:
        outliers = rng.choice(points, 1 + int(len(points) * rng.uniform(0, 0.03)))
        points = np.concatenate([points, outliers + rng.normal(0, 0.1, outliers.shape)])
    if len(points) and rng.random() < 0.25:
        ground = rng.choice(points, 1 + int(len(points) * rng.uniform(0, 0.12))) * (1, 1, 0)
        spread = log_uniform(rng, 0.08, 0.4)
        points = np.concatenate(
            [points, ground + rng.normal(0, (spread, spread, 0.02), ground.shape)]
        )
    return points


def not_an_object(rng):
    """Generate nonsense, or a patch of ground that plane removal left."""
    if rng.random() < 0.6:
        return nonsense(rng, log_uniform(rng, 0.1, 15), least=150)
    rings, size = int(rng.integers(1, 8)), log_uniform(rng, 0.5, 12)
    ranges = rng.uniform(4, 30) + rng.integers(rings, size=400) * size * rng.uniform(0.02, 0.15)
    spots = ranges * np.exp(1j * rng.uniform(0, size, 400) / ranges)
    points = np.stack([spots.real, spots.imag, spots.real * rng.normal(0, 0.05)], axis=1)
    points += rng.normal(0, log_uniform(rng, 0.004, 0.03), points.shape)
    return sg.Frame(points[: int(log_uniform(rng, 15, 400))].astype(np.float32))


def scans(rng, label):
    """Simulate `VIEWS` scans of one generated object."""
    if label is None:
        return [not_an_object(rng) for _ in range(VIEWS)]
    scene = sim.Scene(sim.object_mesh(label, seed=seed(rng)))
    return [scan(rng, scene, label) for _ in range(VIEWS)]


def examples(rng, count):
    """Yield frames with their labels and groups: lone objects, then those of `count` layouts."""
    for group, label in enumerate([*sim.OBJECTS, None] * (1 + count // 3)):
        yield from ((frame, label, -1 - group) for frame in scans(rng, label))
    for group in range(count):
        yield from ((one, label, group) for one, label, _ in streets.cut_outs(rng))


if __name__ == "__main__":
    train(
        "objects",
        examples,
        count=1200,
        steps=22000,
        batch=128,
        # The simulated streets are crowded, and the batches favour rare classes.
        odds={"person": 1 / 3, "cyclist": 1 / 6},
        preprocessing=models.Preprocessing(
            points=128, candidates=512, min_points=16, signature=False, surroundings=True
        ),
        augmentation=models.Augmentation(stretch=0.05, warp=0.12, noise=0.05),
        settings={"width": 80, "radii": (0.25, 0.5, 1.0, 2.5), "levels": 0, "centres": 32},
    )
