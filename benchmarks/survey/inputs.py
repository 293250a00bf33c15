"""Clouds of any size, from captures that nothing was tuned on, and awkward ones."""

import subprocess
import sys
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import open3d as o3d

import streamgeo as sg
from benchmarks import peers
from benchmarks.harness import DATA
from streamgeo import graph

SENSORS = DATA / "sensors"
DEPTH_IMAGE = SENSORS / "depth/realsense_848x480/depth_camera_image_200.png"
CAMERA = sg.Intrinsics(width=848, height=480, fx=425.773, fy=425.773, cx=427.202, cy=237.662)


@cache
def _captured(name):
    if name == "depth":
        return sg.read(DEPTH_IMAGE, intrinsics=CAMERA).points.numpy()
    if name == "map":
        return sg.read(SENSORS / "formats/las/laspy_autzen_trim.laz").points.numpy()
    return sg.read(min((SENSORS / "lidar/semantickitti/points").iterdir())).points.numpy()


def resized(name, count):
    """`count` points in the capture's own order: some of its own, or copies side by side."""
    points = _captured(name)
    copies = -(-count // len(points))
    shifts = np.stack([np.arange(copies) % 6, np.arange(copies) // 6, np.zeros(copies)], axis=1)
    tiled = points + (shifts * np.ptp(points, axis=0))[:, None].astype(points.dtype)
    rows = np.sort(np.random.default_rng(0).permutation(copies * len(points))[:count])
    return tiled.reshape(-1, 3)[rows]


def duplicates(count):
    half = resized("lidar", count // 2)
    return np.concatenate(
        [half, half[np.random.default_rng(0).integers(len(half), size=len(half))]]
    )


def outlier(count):
    points = resized("lidar", count)
    points[count // 3] = 1e6
    return points


def line(count):
    random = np.random.default_rng(0)
    along = random.uniform(0, 100, (count, 1)) * (0.6, 0.64, 0.48)
    return (along + random.normal(0, 1e-4, (count, 3))).astype(np.float32)


KINDS = {
    **{name: lambda count, name=name: resized(name, count) for name in ("lidar", "depth", "map")},
    **{maker.__name__: maker for maker in (duplicates, outlier, line)},
}


@dataclass
class Case:
    """One cloud in the form that each library takes, and a folder for files."""

    points: np.ndarray
    folder: Path

    @cached_property
    def frame(self):
        return sg.Frame(self.points)

    @cached_property
    def linked(self):
        return graph.with_graph(self.frame)

    @cached_property
    def radius(self):
        """The usual distance to the 16th neighbour."""
        return float(self.linked.graph.distances[:, -1].median())

    @cached_property
    def other(self):
        """The points with a little noise."""
        noise = np.random.default_rng(1).normal(0, self.radius / 8, self.points.shape)
        return (self.points + noise).astype(self.points.dtype)

    @cached_property
    def legacy(self):
        return peers.open3d_cloud(self.points)

    @cached_property
    def tensor(self):
        return o3d.t.geometry.PointCloud(o3d.core.Tensor(self.points))

    def open3d(self, call):
        """`call` on each of Open3D's two classes of cloud, by name."""
        return {"Open3D": lambda: call(self.legacy), "Open3D tensor": lambda: call(self.tensor)}

    def file(self, name, **options):
        path = self.folder / name
        if not path.exists():
            sg.write(path, self.frame, **options)
        return str(path)

    def command(self, *arguments):
        line = [sys.executable, "-m", "streamgeo", *map(str, arguments)]
        return lambda: subprocess.run(line, cwd=self.folder, check=True, capture_output=True)
