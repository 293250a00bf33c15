import numpy as np

import streamgeo as sg
from streamgeo import models, sim

TINY = {
    "preprocessing": models.Preprocessing(points=64, candidates=256, signature=False),
    "settings": {"centres": 16, "width": 16, "levels": 1},
}
KINDS = ["torus", "cone", "sheet"]


def shapes(seeds, kinds=KINDS):
    pairs = [(sim.sample_surface(sim.shape(k, seed=s), 200), k) for s in seeds for k in kinds]
    return [list(column) for column in zip(*pairs, strict=True)]


def lidar_object(kind, seed):
    """An object 8 m from a 32-beam LiDAR, in the object's coordinates."""
    pose = sim.look_at((6, -5.3, 1.7), (0, 0, 1.7))
    lidar = sim.Lidar(beams=32, columns=300, elevation=(-20, 20), azimuth=(-30, 30))
    points = lidar.scan(sim.object_mesh(kind, seed=seed), pose).points.numpy()
    return sg.Frame((points @ pose[:3, :3].T + pose[:3, 3]).astype(np.float32))
