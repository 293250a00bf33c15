"""Boxes of the parts on a table: standing on it or tilted, and measured to their faces."""

from collections.abc import Iterable

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from streamgeo import kernels
from streamgeo.core.obstacles import Box, Members
from streamgeo.core.tensors import Array
from streamgeo.geometry.splitting.levelled import Levelled
from streamgeo.kernels.outlines import group_samples

# Smaller and later objects keep the upright box around their points.
_MIN_POINTS, _MAX_PARTS = 100, 64
_SAMPLES, _NORMALS, _NEIGHBORS = 1024, 128, 20
# The cosine within which a normal is a face's, and the least fraction of them that makes a face.
_ON_FACE, _LEAST_FACE = 0.95, 0.06
# A carton has this fraction of its normals on its faces, and a rod is this much longer than wide.
_CARTON, _ROD = 0.55, 2.5
# The cosine within which an axis is taken to be upright, and the fraction of outliers on a side.
_UPRIGHT, _OUTLIERS = np.cos(np.radians(8)), 0.004
# The fraction of its height, from the foot, that says nothing of a carton's length and width.
_SKIRT = 0.3
# The fraction of each size within which a point may belong to the face at that end.
_RIM = 0.15


def measure_parts(view: Levelled, members: Members, upright: Box, table: float, cut: float) -> Box:
    """Refine the `upright` boxes of the objects that `members` gives, largest first.

    Args:
        table: The table's height in `view`.
        cut: Metres above the table, up to which the points were removed with it.
    """
    boxes = Box(upright.center.clone(), upright.size.clone(), upright.rotation.clone())
    indices, counts = group_samples(*members, _SAMPLES), members.sizes
    measured = (counts >= _MIN_POINTS).nonzero()[:_MAX_PARTS, 0].tolist()
    parts = [view.points[indices[number].unique()].cpu().double().numpy() for number in measured]
    for number, points, facets in zip(measured, parts, _facets(parts), strict=True):
        start = view.axes @ upright.rotation[number].numpy()
        axes, low, high = _measure(points, *facets, start, is_scan=view.is_scan)
        if axes[2, 2] == 1 and low[2] < table + 2.5 * cut:
            low[2] = min(table, high[2])
        order = [0, 1, 2] if high[0] - low[0] >= high[1] - low[1] else [1, 0, 2]
        rotation = view.axes.T @ axes
        boxes.center[number] = torch.from_numpy(view.origin + rotation @ (low + high) / 2)
        rotation = rotation[:, order]
        rotation[:, 1] = np.cross(rotation[:, 2], rotation[:, 0])
        boxes.size[number] = torch.from_numpy((high - low)[order])
        boxes.rotation[number] = torch.from_numpy(rotation)
    return boxes


def _measure(
    points: Array, places: Array, normals: Array, upright: Array, *, is_scan: bool
) -> tuple[Array, Array, Array]:
    """Find the (3, 3) axes as columns of (N, 3) `points`, and their bounds along those."""
    axes = _face_axes(normals, points)
    is_carton = (abs(normals @ axes).max(axis=1) > _ON_FACE).mean() > _CARTON
    if not is_carton:
        axes = _rod_axes(points, upright)
    axes = _levelled(axes)
    local = points @ axes
    if is_carton and is_scan:
        for _ in range(2):
            axes = _levelled(axes @ _Faces(places @ axes, normals @ axes).turn(points @ axes))
        local = _Faces(places @ axes, normals @ axes).project(points @ axes)
    low, high = np.quantile(local, [_OUTLIERS, 1 - _OUTLIERS], axis=0)
    if is_carton and axes[2, 2] == 1:
        # A stereo camera draws a skirt from the foot of a carton out over the table.
        upper = local[local[:, 2] >= low[2] + _SKIRT * (high[2] - low[2]), :2]
        low[:2], high[:2] = np.quantile(upper, [_OUTLIERS, 1 - _OUTLIERS], axis=0)
        high[2] = _lid_height(local, low, high)
    return axes, low - _OUTLIERS * (high - low), high + _OUTLIERS * (high - low)


def _lid_height(local: Array, low: Array, high: Array) -> float:
    """Find the median height of a standing carton's top, which bulges when seen at a slant."""
    fractions = (local - low) / np.maximum(high - low, 1e-9)
    inner = fractions[(abs(fractions[:, :2] - 0.5) < 0.5 - _RIM).all(axis=1), 2]
    # An open carton shows its inside there.
    if len(inner) < _NEIGHBORS or np.quantile(inner, 0.1) < 1 - _RIM:
        return high[2]
    return low[2] + np.median(inner) * (high[2] - low[2])


class _Faces:
    """The faces of a carton that a sensor at the origin sees, in the carton's axes."""

    def __init__(self, places: Array, normals: Array) -> None:
        on_faces = abs(normals) > _ON_FACE
        self.axes = np.flatnonzero(on_faces.mean(axis=0) > _LEAST_FACE)
        self.levels = np.array([np.median(places[on_faces[:, k], k]) for k in self.axes])

    def project(self, points: Array) -> Array:
        """Move (N, 3) `points` along their rays onto the faces, which takes out their noise."""
        if len(self.axes) == 0:
            return points
        scales = self._scales(points).max(axis=1, keepdims=True)
        is_near = abs(scales - 1) <= 5 * np.median(abs(scales - 1))
        # A few points far from every face are outliers. Many are on a face that was not found.
        if len(self.axes) > 1 and is_near.mean() > 0.9:
            return (points * scales)[is_near[:, 0]]
        return points * np.where(is_near, scales, 1)

    def turn(self, points: Array) -> Array:
        """Find the small (3, 3) rotation that best lays the faces on (N, 3) `points`."""
        if len(self.axes) < 2:
            return np.eye(3)
        faces = self._scales(points).argmax(axis=1)
        gaps = points[np.arange(len(points)), self.axes[faces]] - self.levels[faces]
        levers = np.cross(points - points.mean(axis=0), np.eye(3)[self.axes[faces]])
        weights = 1 / (1 + (gaps / (3 * np.median(abs(gaps)) + 1e-12)) ** 2)
        rows = np.c_[levers, np.eye(len(self.axes))[faces]] * weights[:, None]
        return Rotation.from_rotvec(np.linalg.lstsq(rows, gaps * weights)[0][:3]).as_matrix()

    def _scales(self, points: Array) -> Array:
        """Give (N, F) factors from each point to each face's plane. A ray enters by the last."""
        along = points[:, self.axes]
        return np.divide(self.levels, along, np.zeros_like(along), where=along * self.levels > 0)


def _facets(parts: list[Array]) -> Iterable[tuple[Array, Array]]:
    """Give the means of some neighbourhoods in each (N, 3) part, and normals of either sign."""
    if not parts:
        return []
    points, counts = np.concatenate(parts), np.array([len(part) for part in parts])
    picks = np.linspace(counts.cumsum() - counts, counts.cumsum() - 1, _NORMALS, axis=1, dtype=int)
    # One search serves all the parts, once they are set too far apart to be neighbours.
    shifts = np.repeat(np.arange(len(parts)), counts) * 4 * np.ptp(points)
    apart, rows = torch.from_numpy(points + shifts[:, None]), torch.from_numpy(picks.ravel())
    near = kernels.nearest_neighbors(apart, _NEIGHBORS - 1, rows=rows)[0]
    normals = kernels.fit_planes(apart, near, (0.0, 0.0, 0.0), rows).normals.double().numpy()
    places = (points[rows] + np.einsum("nkj->nj", points.take(near, axis=0))) / _NEIGHBORS
    return zip(*(both.reshape(len(parts), -1, 3) for both in (places, normals)), strict=True)


def _face_axes(normals: Array, points: Array) -> Array:
    """Find (3, 3) axes from the two commonest normals, or from one and the outline across it."""
    first = _commonest(normals)
    others = normals[abs(normals @ first) < 0.3]
    if len(others) > 2 * _LEAST_FACE * len(normals):
        second = np.cross(first, _commonest(others))
    else:
        across = np.linalg.svd(first[None])[2][1:]
        angles = np.radians(np.arange(0, 180, 1.0))
        directions = np.c_[np.cos(angles), np.sin(angles)] @ across
        widths = np.ptp(directions @ points.T, axis=1)
        second = directions[(widths[:90] * widths[90:]).argmin()]
    second = second / np.linalg.norm(second)
    return np.c_[first, second, np.cross(first, second)]


def _commonest(normals: Array) -> Array:
    cosines = normals @ normals.T
    is_alike = abs(cosines) > _ON_FACE
    best = is_alike.sum(axis=1).argmax()
    mean = (is_alike[best] * np.sign(cosines[best])) @ normals
    return mean / np.linalg.norm(mean)


def _rod_axes(points: Array, upright: Array) -> Array:
    """Give the (3, 3) axes of a long part that leans; for any other, the `upright` ones."""
    variances, axes = np.linalg.eigh(np.cov(points.T))
    along = axes[:, 2]
    if variances[2] < _ROD**2 * variances[1] or not 0.2 < abs(along[2]) < 0.96:
        return upright
    across = np.cross((0, 0, 1), along)
    across /= np.linalg.norm(across)
    return np.c_[along, across, np.cross(along, across)]


def _levelled(axes: Array) -> Array:
    """Reorder (3, 3) `axes` so that the last is nearest to up, and exactly up if it is close."""
    first, _, last = axes[:, abs(axes[2]).argsort(kind="stable")].T
    last = np.array([0.0, 0, 1]) if abs(last[2]) > _UPRIGHT else last * np.sign(last[2])
    second = np.cross(last, first)
    second /= np.linalg.norm(second)
    return np.c_[np.cross(second, last), second, last]
