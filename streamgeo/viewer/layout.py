"""Where things go in a picture of a frame: the camera, the graph's edges and the objects' boxes."""

import math
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from scipy.spatial import KDTree

from streamgeo.core.frame import Frame
from streamgeo.graph.knn import knn_graph
from streamgeo.io.formats.columns import to_numpy
from streamgeo.viewer.colors import Array

MAX_EDGES = 100_000
MAX_LABELS = 100

_CORNERS = list(product((0, 1), repeat=3))
_BOX = np.array([ends for ends in combinations(_CORNERS, 2) if math.dist(*ends) == 1])


@dataclass(frozen=True)
class View:
    """A view of the bulk of a frame's points, from behind and above its sensor.

    Attributes:
        centre: (3,) float64, in the frame's coordinates.
        axes: (3, 3) rows: to the right, up in the picture, and towards the camera.
        extent: (3,) half the size of the bulk along `axes`.
    """

    centre: Array
    axes: Array
    extent: Array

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
        return cls((low + high) / 2 @ axes, axes, extent)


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


def boxes(frame: Frame) -> tuple[Array, list[tuple[Array, str]]]:
    """Build the (12 M, 2, 3) edges of M objects' boxes, and each label's position and text."""
    lines = [np.empty((0, 2, 3))]
    labels: list[tuple[Array, str]] = []
    for one in frame.objects:
        low, high = to_numpy(one.bounds).astype(np.float64)
        if one.box is None:
            lines.append(low + _BOX * (high - low))
        else:
            center, size, rotation = map(to_numpy, (one.box.center, one.box.size, one.box.rotation))
            lines.append(center + (_BOX - 0.5) * size @ rotation.T)
        if one.prediction is not None and len(labels) < MAX_LABELS:
            rise = np.abs(frame.sensor.up) @ (high - low) / 2
            text = f"{one.prediction} #{one.track.id}" if one.track else str(one.prediction)
            labels.append(((low + high) / 2 + rise * frame.sensor.up, text))
    return np.concatenate(lines), labels
