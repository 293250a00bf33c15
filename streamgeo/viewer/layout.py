"""Where things go in a picture of a frame: the view, its camera and the graph's edges."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from streamgeo.core.frame import Frame
from streamgeo.core.sensor import Sensor
from streamgeo.graph.knn import knn_graph
from streamgeo.io.formats.columns import to_numpy
from streamgeo.viewer.colors import Array, along

MAX_EDGES = 100_000

# The tangent of half the usual vertical field of view, 45 degrees.
_SLOPE = math.tan(math.radians(22.5))


class Camera(NamedTuple):
    """A pinhole at (3,) `eye`. `slope` is the tangent of half its vertical field of view."""

    eye: Array
    target: Array
    up: Array
    slope: float

    @property
    def axes(self) -> Array:
        """(3, 3) rows: to the right, down, and ahead."""
        ahead = self.target - self.eye
        right = np.cross(ahead, self.up)
        axes = np.stack([right, np.cross(ahead, right), ahead])
        return axes / np.linalg.norm(axes, axis=1, keepdims=True).clip(1e-300)

    def project(self, points: Array, width: int, height: int) -> tuple[Array, Array]:
        """Find the (N, 2) pixels of (N, 3) `points`, NaN behind the camera, and (N,) depths."""
        offsets = points - self.eye
        right, down, depths = (along(offsets, axis) for axis in self.axes)
        zoom = height / 2 / self.slope / np.where(depths > 0, depths, np.nan)
        return np.stack([right * zoom + width / 2, down * zoom + height / 2], axis=1), depths


@dataclass(frozen=True)
class View:
    """A view of the bulk of a frame's points, from behind and above its sensor.

    Attributes:
        centre: (3,) float64, in the frame's coordinates.
        axes: (3, 3) rows: to the right, up in the picture, and towards the camera.
        extent: (3,) half the size of the bulk along `axes`.
        sample: (S, 3) float64, some of the points.
    """

    centre: Array
    axes: Array
    extent: Array
    sample: Array
    sensor: Sensor

    @classmethod
    def of(cls, frame: Frame, elevation: float = 30, azimuth: float = 0) -> "View":
        """Fit a view that looks down by `elevation` and turns by `azimuth` degrees."""
        sensor = frame.sensor
        sample = to_numpy(frame.points[:: len(frame) // 4096 + 1]).astype(np.float64)
        sample = sample if len(sample) else sensor.viewpoint[None]
        # The sensor's own axes, from the one that it faces: the first that is level serves.
        x, y, z = sensor.pose[:3, :3].T
        ahead = np.stack([z, -y, x] if sensor.kind == "depth" else [x, y, z])
        rights = np.cross(ahead / np.linalg.norm(ahead, axis=1, keepdims=True), sensor.up)
        right = next(r / length for r in rights if (length := np.linalg.norm(r)) > 0.3)
        tilt, turn = np.radians([elevation, azimuth])
        right = np.cos(turn) * right + np.sin(turn) * np.cross(sensor.up, right)
        back = np.cos(tilt) * np.cross(right, sensor.up) + np.sin(tilt) * sensor.up
        axes = np.stack([right, np.cross(back, right), back])
        low, high = np.percentile(sample @ axes.T, (2, 98), axis=0)
        extent = np.maximum((high - low) / 2, 1e-3 * (high - low).max() or 1)
        return cls((low + high) / 2 @ axes, axes, extent, sample, sensor)

    def serves(self, other: "View") -> bool:
        """Tell whether the points of `other` show well in this view too."""
        if not np.allclose(self.sensor.up, other.sensor.up, atol=0.5):
            return False
        if self.sensor.kind != "unknown" and self.sensor == other.sensor:
            return True
        size, other_size = np.linalg.norm(self.extent), np.linalg.norm(other.extent)
        is_near = np.linalg.norm(other.centre - self.centre) < size
        return bool(is_near and size / 4 < other_size < size * 2)

    def camera(self, aspect: float) -> Camera:
        """Place a camera so that the points fill a picture `aspect` times as wide as it is high.

        A depth camera's frame is seen from where it was taken, since only there is it whole.
        """
        if self.sensor.kind == "depth" and (camera := self._own_camera(aspect)):
            return camera
        right, up, back = ((self.sample - self.centre) @ self.axes.T).T
        needed = back + np.maximum(abs(right) / aspect, abs(up)) / _SLOPE
        # All of a compact thing, but not a scan's few far returns.
        most = np.percentile(needed, 90)
        distance = 1.08 * needed.max() if needed.max() < 2.2 * most else 1.3 * most
        eye = self.centre + max(distance, self.extent.max()) * self.axes[2]
        return Camera(eye, self.centre, self.sensor.up, _SLOPE)

    def _own_camera(self, aspect: float) -> Camera | None:
        eye, turn = self.sensor.viewpoint, self.sensor.pose[:3, :3]
        seen = np.linalg.solve(turn, (self.sample - eye).T).T
        seen = seen[seen[:, 2] > 0]
        if len(seen) < 3:
            return None
        low, high = np.percentile(seen[:, :2] / seen[:, 2:], (0.2, 99.8), axis=0)
        # The nudge keeps the image's top at the top for a camera that looks straight down.
        middle = np.median(seen[:, 2]) * np.array([*((low + high) / 2 - (0, 0.01)), 1])
        slope = 0.52 * max((high - low) / (aspect, 1))
        return Camera(eye, eye + turn @ middle, self.sensor.up, float(np.clip(slope, 0.02, 3)))


def spacing(frame: Frame) -> float:
    """Estimate the metres between neighbouring points; infinite if there are too few."""
    step = len(frame) // 4096 + 1
    sample = to_numpy(frame.points[::step])
    return float(np.median(KDTree(sample).query(sample, [3])[0]) / math.sqrt(step))


def edges(frame: Frame) -> Array:
    """Select (E, 2) point indices of graph edges; in a large frame, short ones near its middle."""
    graph = frame.graph or knn_graph(frame, k=4)
    each = min(graph.k, max(MAX_EDGES // max(len(frame), 1), 4))
    indices = np.arange(len(frame))
    if len(frame) * each > MAX_EDGES:
        points = to_numpy(frame.points)
        gaps = np.linalg.norm(points - np.median(points[:: len(points) // 4096], axis=0), axis=1)
        indices = np.argpartition(gaps, MAX_EDGES // each)[: MAX_EDGES // each]
    return np.stack([indices.repeat(each), to_numpy(graph.indices)[indices, :each].ravel()], axis=1)


def thinned(frame: Frame, most: int) -> Frame:
    """Keep at most so many points, evenly, and what they are coloured by."""
    if len(frame) <= most:
        return frame
    return frame.select(np.arange(0, len(frame), -(-len(frame) // most)))
