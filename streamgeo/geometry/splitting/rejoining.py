"""Joining the patches of one thing: behind an occluder, round a hollow, or as its handle.

Lengths are in voxels, about the sensor, with z up.
"""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from torch import Tensor

from streamgeo import kernels
from streamgeo.core.tensors import Array

_SAMPLES = 48
# Patches further apart than this are never joined.
_WIDEST_GAP = 45.0
# Of the smaller patch: the fraction that must continue a face of the other, and the most that
# may stand in front of one.
_CONTINUED, _PROTRUDING = 0.45, 0.08
# Radians by which the normals converge across a hollow patch.
_HOLLOW = 0.2
# The deviation across a patch that is a single line of voxels.
_STRIP = 0.7
# A handle has at most this fraction of its body's area, and this many voxels.
_HANDLE, _LARGEST_HANDLE = 0.15, 300


class Patch:
    """Some voxels of a patch that has `area` of them, over a table at the height `floor`."""

    def __init__(self, points: Array, normals: Array, floor: float) -> None:
        picks = np.linspace(0, len(points) - 1, _SAMPLES).astype(int)
        self.area, self.points, self.normals = len(points), points[picks], normals[picks]
        self.levels = np.vecdot(self.points, self.normals)
        self.low, self.high = (extreme(points.T.copy(), axis=1) for extreme in (np.min, np.max))
        self.bottom, self.top = self.low[2] - floor, self.high[2] - floor
        self.rise = float(np.sort(self.points[:, 2])[_SAMPLES * 3 // 4]) - floor
        self.range = float(np.linalg.norm(self.points[_SAMPLES // 2]))
        offsets = self.points - self.points.mean(axis=0)
        self.is_strip = bool(
            np.linalg.eigvalsh(offsets.T @ offsets)[1] < _STRIP**2 * (_SAMPLES - 1)
        )

    @cached_property
    def hollow(self) -> tuple[Array, float] | None:
        """The (2,) place of the upright axis and the radius, if this is the inside of a vessel."""
        offsets, normals = self.points[:, :2], self.normals[:, :2]
        offsets, turns = offsets - offsets.mean(axis=0), normals - normals.mean(axis=0)
        spread = np.sqrt((offsets**2).sum(axis=1).mean())
        if -(offsets * turns).sum(axis=1).mean() < _HOLLOW * spread:
            return None
        across = normals[:, ::-1] * (1, -1)
        axis = np.linalg.lstsq(across, (across * self.points[:, :2]).sum(axis=1))[0]
        radius = np.quantile(np.linalg.norm(self.points[:, :2] - axis, axis=1), 0.9)
        return axis, float(radius)


def rejoin(patches: list[Patch], touching: set[tuple[int, int]], everything: Array) -> Array:
    """Number the (P,) object of each patch.

    Args:
        touching: The ordered pairs of patches that have voxels side by side.
        everything: (M, 3) all the voxels, which may hide others.
    """
    view, claims = _View(everything), np.zeros((len(patches), len(patches)))
    lows, highs = (np.array([getattr(p, side) for p in patches]) for side in ("low", "high"))
    is_near = (lows[:, None] - highs).max(axis=2) < _WIDEST_GAP
    np.fill_diagonal(is_near, False)
    for first, second in np.argwhere(is_near & is_near.T).tolist():
        body, part, pair = patches[first], patches[second], (first, second)
        if _is_same_vessel(body, part) or (
            part.area <= body.area and _continues_behind(body, part, view)
        ):
            claims[pair] = body.area
        elif pair in touching and _is_handle(body, part):
            claims[pair] = 1 - 1 / body.area
    # A scrap between two things goes to one of them, and does not unite them.
    is_small = np.array([patch.area < _LARGEST_HANDLE for patch in patches])
    claims[(claims < claims.max(axis=0)) & is_small] = 0
    return connected_components(claims, directed=False)[1]


class _View:
    def __init__(self, points: Array) -> None:
        self._points = points

    @cached_property
    def _rays(self) -> tuple[Tensor, Any, Array]:
        ranges = np.sqrt(np.vecdot(self._points, self._points)) + 1e-9
        rays = torch.from_numpy(self._points / ranges[:, None])
        return rays, kernels.search_tree(rays), ranges

    def hides(self, places: Array) -> Array:
        """Tell for each of (K, 3) `places` whether a voxel lies well in front of it."""
        (rays, tree, ranges), reach = self._rays, np.linalg.norm(places, axis=1) + 1e-9
        queries = torch.from_numpy(places / reach[:, None])
        found = kernels.nearest_neighbors(rays, 1, queries, tree=tree)
        nearest, angles = (column.numpy()[:, 0] for column in found)
        return (angles * reach < 2.5) & (ranges[nearest] < reach - 1.5)


def _continues_behind(body: Patch, part: Patch, view: _View) -> bool:
    """Tell whether two patches make one convex thing, whose middle is hidden."""
    is_parallel = body.normals @ part.normals.T > 0.95
    if np.count_nonzero(is_parallel.sum(axis=0) >= 2) < _CONTINUED * _SAMPLES:
        return False
    lengths = cdist(body.points, part.points)
    over_body = body.normals @ part.points.T - body.levels[:, None]
    over_part = body.points @ part.normals.T - part.levels
    is_level = abs(over_body - over_part) / 2 < 1 + 0.04 * lengths
    is_continued = (is_level & is_parallel).sum(axis=0) >= 2
    if np.count_nonzero(is_continued) < _CONTINUED * _SAMPLES:
        return False
    protrudes = np.maximum(over_body, over_part) > 1.5 + 0.3 * lengths
    if np.count_nonzero(protrudes) > _PROTRUDING * protrudes.size:
        return False
    nearest = lengths.argmin(axis=0)
    ends = np.argsort(lengths.min(axis=0))[: _SAMPLES // 3]
    return bool(view.hides((body.points[nearest[ends]] + part.points[ends]) / 2).mean() > 0.6)


def _is_same_vessel(inside: Patch, part: Patch) -> bool:
    """Tell whether `part` is the outer wall, the floor or more of the inside of a vessel."""
    if part.top > inside.top + 3 or inside.hollow is None:
        return False
    axis, radius = inside.hollow
    offsets = part.points[:, :2] - axis
    distances, reach = np.hypot(*offsets.T), 1.3 * radius + 2
    # The minimum only saves time.
    if distances.min() > reach or np.quantile(distances, 0.8) > reach:
        return False
    is_wall = part.top > inside.top - 4 and np.median(distances) > 0.6 * radius
    is_floor = part.top < inside.bottom + 4 and part.top - part.bottom < 4
    return bool(is_wall or is_floor or part.hollow)


def _is_handle(body: Patch, part: Patch) -> bool:
    """Tell whether a small `part` hangs from the side of `body`."""
    is_beside = part.bottom > 2 and part.bottom < body.top - 2 and part.top < body.top + 2
    return bool(part.area < min(_HANDLE * body.area, _LARGEST_HANDLE) and is_beside)
