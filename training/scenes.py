"""Train the shipped scene model on simulated scans: python -m training.scenes"""

import numpy as np

import streamgeo as sg
from streamgeo import geometry, models, sim
from streamgeo.sim.surfaces import any_turn, log_uniform, turn
from training.scans import nonsense, seed, train

VIEWS = 2
OUTDOORS = ("street", "open ground")


def camera_scan(rng, scene):
    outdoors = scene.label in OUTDOORS
    camera = sim.DepthCamera(
        width=104,
        height=int(rng.choice([58, 78])),
        fov=rng.uniform(52, 95),
        max_range=rng.uniform(20, 50) if outdoors else log_uniform(rng, 6, 40),
        noise=log_uniform(rng, 0.05, 0.8) if outdoors else log_uniform(rng, 0.1, 3),
        imu=rng.random() < 0.25,
    )
    pose = scene.pose.copy()
    pose[:3, :3] = turn(2, rng.normal(0, 0.12)) @ pose[:3, :3] @ wobble(rng, 0.06)
    frame = camera.scan(scene, pose, seed=seed(rng))
    # A camera's cloud that was read from a plain file has lost its up axis, and gets +z.
    return frame.replace(sensor=sg.Sensor()) if rng.random() < 0.15 else frame


def lidar_scan(rng, scene):
    """Scan with 8 to 128 beams and few columns: the model draws only some thousands of points."""
    outdoors = scene.label in OUTDOORS
    beams = int(rng.choice([8, 16, 16, 32, 32, 64, 64, 128]))
    usual = [(-15, 15), (-24.8, 2), (-30.7, 10.7), (-22.5, 22.5), (-45, 45), (-25, 15), (-11, 11)]
    half = 180 if rng.random() < 0.8 or not outdoors else rng.uniform(40, 110)
    lidar = sim.Lidar(
        beams=beams,
        columns=int(rng.choice([5000, 7000, 10000, 24000]) / beams),
        elevation=tuple(usual[rng.integers(len(usual))] + rng.normal(0, 1.5, 2)),
        azimuth=(-half, half),
        max_range=log_uniform(rng, 50, 220),
        noise=log_uniform(rng, 0.003, 0.04),
        dropout=log_uniform(rng, 0.01, 0.3),
        imu=rng.random() < 0.2,
    )
    pose = np.eye(4)
    pose[:3, :3] = turn(2, rng.normal(0, 0.3)) @ wobble(rng, rng.choice([0.01, 0.03, 0.1]))
    pose[:3, 3] = scene.pose[:3, 3] + (0, 0, rng.uniform(0, 0.4))
    frame = lidar.scan(scene, pose, seed=seed(rng))
    if rng.random() < 0.15:
        # Whoever carries the sensor blocks part of its view.
        around = np.angle((frame.points.numpy() @ (1, 1j, 0)) * np.exp(2j * np.pi * rng.random()))
        frame = frame.select(np.abs(around) > rng.uniform(0.2, 1.2))
    return frame


def wobble(rng, angle):
    return turn(0, rng.normal(0, angle)) @ turn(1, rng.normal(0, angle))


def processed(rng, frame, label):
    """Crop and downsample the frame at random, and add ghost returns."""
    ghosts = 0.02
    if label in OUTDOORS and rng.random() < 0.2:
        frame = frame.select(frame.points.norm(dim=1) < rng.uniform(25, 70))
    if rng.random() < 0.6:
        most = {"tabletop": 0.22, "room": 0.35, "corridor": 0.35}.get(label, 0.8)
        frame = geometry.voxel_downsample(frame, log_uniform(rng, most / 12, most))
        # Each ghost keeps a voxel to itself, so downsampling raises their fraction.
        ghosts = 0.05 if label in OUTDOORS else 0.3
    points = frame.points.numpy()
    if len(points) and rng.random() < 0.5:
        count = 1 + int(len(points) * log_uniform(rng, ghosts / 40, ghosts))
        # Scattered all over, or streaking away from one spot that confuses the sensor.
        spot = np.linalg.norm(points - rng.choice(points), axis=1).argsort()
        indices = rng.choice(spot[: 1 + int(len(spot) * log_uniform(rng, 0.01, 1))], count)
        reach = rng.normal(0.5, 1, (count, 1)) * log_uniform(
            rng, 0.1, 0.5 if label in OUTDOORS else 2
        )
        points = np.concatenate([points, points[indices] * np.exp(reach.clip(-1, 4))])
    return sg.Frame(points.astype(np.float32), sensor=frame.sensor)


def not_a_scene(rng):
    style = rng.random()
    if style < 0.55:
        return nonsense(rng, log_uniform(rng, 0.3, 100), least=60)
    if style < 0.75:
        mesh = sim.object_mesh(
            rng.choice(["person", "car", "pole", "bush or tree"]), seed=seed(rng)
        )
        return sim.sample_surface(mesh, int(log_uniform(rng, 100, 5000)))
    if style < 0.9:
        mesh = sim.shape(rng.choice(sim.SHAPES[:9]), seed=seed(rng))
        frame = sim.DepthCamera(width=80, height=60, fov=45, noise=0.1).scan(mesh)
        return sg.Frame(frame.points.numpy() @ any_turn(rng) * log_uniform(rng, 0.1, 3))
    scene = sim.scene(rng.choice(["room", "corridor", "street"]), seed=seed(rng))
    return sim.Lidar(beams=1, columns=720, elevation=(0, 0)).scan(scene)


def scans(rng, label):
    """Simulate `VIEWS` scans of one generated scene."""
    if label is None:
        return [not_a_scene(rng) for _ in range(VIEWS)]
    scene = sim.scene(label, seed=seed(rng))
    # A LiDAR that stands by a table sees a room.
    lidar = {"tabletop": 0, "room": 0.4, "corridor": 0.5}.get(label, 0.85)
    views = [lidar_scan if rng.random() < lidar else camera_scan for _ in range(VIEWS)]
    return [processed(rng, view(rng, scene), label) for view in views]


def examples(rng, count):
    for group, label in enumerate([*sim.SCENES, None] * count):
        yield from ((frame, label, group) for frame in scans(rng, label))


if __name__ == "__main__":
    train(
        "scenes",
        examples,
        count=1600,
        steps=7000,
        preprocessing=models.Preprocessing(min_points=32),
        # It runs on every frame of a live sensor, so it is smaller than the default.
        settings={"width": 64, "radii": (0.2, 0.4, 0.8, 2.5), "levels": 0},
    )
