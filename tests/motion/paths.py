"""Simulated sensors on known paths."""

from functools import cache

import numpy as np

from streamgeo import sim
from streamgeo.motion.rigid import se3_exp, se3_log
from streamgeo.sim.surfaces import box
from streamgeo.sim.world import assemble

LIDAR = sim.Lidar(beams=32, columns=512, elevation=(-22.5, 10))
CAMERA = sim.DepthCamera(width=240, height=180, noise=0.65)
# From a camera's axes to its mount's.
OPTICAL = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
START_NS = 1_700_000_000 * 10**9


def boxes(*parts):
    """Build a scene of boxes, each as the middle of its bottom and its size."""
    return assemble([("wall", box(*part)) for part in parts], "room", np.eye(4))


def town_boxes():
    rng = np.random.default_rng(0)
    houses = [
        ((x + rng.uniform(-3, 3), side * rng.uniform(12, 20), 0), rng.uniform(3, 9, 3))
        for x in range(-50, 110, 11)
        for side in (-1, 1)
    ]
    return [((0, 0, -1), (400, 400, 1)), *houses]


def room_boxes():
    shell = [((0, 0, -1), (9, 9, 1)), ((4, 0, 0), (1, 9, 3)), ((0, 3, 0), (9, 1, 3))]
    things = [((2.5, 0.6, 0), (0.8, 0.7, 0.8)), ((3, -1, 0), (0.6, 0.9, 1.7))]
    return [*shell, ((0, -3, 0), (9, 1, 3)), *things, ((2, 1.8, 0), (0.5, 0.5, 1.2))]


town = cache(lambda: boxes(*town_boxes()))
room = cache(lambda: boxes(*room_boxes()))
IN_TOWN, IN_ROOM = sim.look_at((0, 0, 1.8), (1, 0, 1.8)), sim.look_at((0, -0.8, 1.4), (3, 0.5, 0.6))


def steady(start, step, count):
    """Make (count, 4, 4) poses that follow the twist `step` a frame."""
    return np.array([start @ se3_exp(np.array(step) * at) for at in range(count)])


def scans(scene, path, sensor=LIDAR):
    """Take an instant scan from each pose, 10 a second. `scene` may be a function of the count."""
    return [
        sensor.scan(
            scene(at) if callable(scene) else scene,
            pose,
            seed=at,
            sequence=at,
            timestamp_ns=START_NS + at * 10**8,
            clock="unix",
        ).replace(attrs={})
        for at, pose in enumerate(path)
    ]


def skewed(scan, velocity):
    """Show a scan as a LiDAR with this twist a second takes it over 0.1 s."""
    times = (scan.index.numpy() % LIDAR.columns) / LIDAR.columns * 0.1
    distinct, which = np.unique(times, return_inverse=True)
    back = np.array([se3_exp(-time * velocity) for time in distinct])[which]
    points = np.einsum("nij,nj->ni", back[:, :3, :3], scan.points) + back[:, :3, 3]
    return scan.with_points(np.float32(points)).with_attrs(time=np.float32(times))


def errors(frames, path):
    """Give the largest error of the frames' poses, in metres and in degrees."""
    path = path @ OPTICAL if frames[0].sensor.kind == "depth" else path
    found = np.array([frame.pose.numpy() for frame in frames])
    gaps = np.array([se3_log(gap) for gap in np.linalg.solve(path, path[0] @ found)])
    metres, radians = np.linalg.norm(gaps.reshape(-1, 2, 3), axis=2).max(axis=0)
    return metres, np.degrees(radians)
