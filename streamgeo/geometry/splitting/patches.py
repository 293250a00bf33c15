"""Cutting the things on a table into patches that have no concave crease."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core.frame import Frame
from streamgeo.core.tensors import take_indices
from streamgeo.geometry.placement import from_sensor
from streamgeo.kernels.formulas import add_scaled, at_least, dot, where
from streamgeo.kernels.pointwise import pointwise
from streamgeo.kernels.sampling import stratified_indices

# A voxel is this fraction of the range, and at least this many times the points' spacing.
_ANGLE, _SPACINGS = 0.0045, 1.3
_NEIGHBORS, _LINKS = 24, 8
# In voxels: the longest link within a patch, and the longest by which a patch grows back.
_LINK, _REACH = 1.9, 4.0
# Radians for each voxel by which normals turn towards each other at a crease.
_CREASE = 0.16
# A patch of fewer voxels is a scrap.
MIN_PATCH = 25
_GROWTH_ROUNDS = 6


class Voxels(NamedTuple):
    """A frame thinned to M voxels, with lengths in voxels and the sensor at the origin.

    Attributes:
        of_points: (N,) each point's voxel.
        points, normals: (M, 3) float32. The normals face the sensor, or as the frame's own do.
        neighbors, distances: (M, k), nearest first.
        size: In metres.
    """

    of_points: Tensor
    points: Tensor
    normals: Tensor
    neighbors: Tensor
    distances: Tensor
    size: float


def voxelize(frame: Frame, size: float) -> Voxels:
    """Average a frame's points in voxels of `size` metres, and fit their normals."""
    views = from_sensor(frame) / size
    of_points, firsts = kernels.voxel_groups(views, 1.0)
    points = kernels.group_means(views, of_points, len(firsts))
    neighbors, distances = kernels.nearest_neighbors(points, _NEIGHBORS)
    normals = kernels.fit_planes(points, neighbors, (0, 0, 0)).normals
    if frame.sensor.kind == "unknown" and "normals" in frame.attrs:
        is_turned = (normals * frame.attrs["normals"][firsts]).sum(dim=1, keepdim=True) < 0
        normals = normals.where(~is_turned, -normals)
    return Voxels(of_points, points.float(), normals, neighbors, distances, size)


def voxel_size(frame: Frame) -> float:
    """Choose metres in which a sensor's noise averages out, and small parts still show."""
    if len(frame) < 2:
        return 1.0
    sample = stratified_indices(len(frame), 256, frame.device)
    sample_range = float(from_sensor(frame.select(sample)).norm(dim=1).median())
    spacing = float(kernels.nearest_neighbors(frame.points, 4, rows=sample)[1][:, -1].median())
    by_range = 0.0 if frame.sensor.kind == "unknown" else _ANGLE * sample_range
    return max(by_range, _SPACINGS * spacing, 1e-9)


def convex_patches(voxels: Voxels, usable: Tensor) -> Tensor:
    """Number the (M,) patch of each `usable` voxel that is in one, from 0; -1 for the others."""
    is_core = usable & (_concavity(voxels) < _CREASE)
    near = voxels.neighbors[:, :_LINKS].contiguous()
    linked = (voxels.distances[:, :_LINKS] < _LINK) & is_core[near] & is_core[:, None]
    roots = kernels.connected_components(near, linked)
    is_large = torch.bincount(roots, minlength=len(roots)) >= MIN_PATCH
    return (is_large.cumsum(dim=0) - 1).where(is_large, -1)[roots]


def grow(voxels: Voxels, labels: Tensor, usable: Tensor) -> Tensor:
    """Give each `usable` voxel with an (M,) label of -1 that of the surface which it continues."""
    labels = labels.clone()
    waiting = (usable & (labels < 0)).nonzero()[:, 0]
    near, distances = voxels.neighbors[waiting].long(), voxels.distances[waiting]
    points, normals = (
        take_indices(values, near.flatten()).view(*near.shape, 3)
        for values in (voxels.points, voxels.normals)
    )
    heights = ((voxels.points[waiting, None] - points) * normals) @ points.new_ones(3)
    costs = (distances + 3 * heights.abs()).where(distances < _REACH, torch.inf)
    for _ in range(_GROWTH_ROUNDS):
        theirs = labels[near]
        cost, best = costs.where(theirs >= 0, torch.inf).min(dim=1)
        is_left = cost.isinf()
        labels[waiting] = theirs.gather(1, best[:, None])[:, 0].where(~is_left, -1)
        waiting, near, costs = waiting[is_left], near[is_left], costs[is_left]
    return labels


def _concavity(voxels: Voxels) -> Tensor:
    """Measure (M,) how fast the normals turn towards each other, where they most do."""
    first = second = voxels.points.new_full((len(voxels.points),), -torch.inf)
    for near in voxels.neighbors[:, _LINKS::2].T.contiguous():
        theirs = (take_indices(values, near) for values in (voxels.points, voxels.normals))
        first, second = _two_fastest(voxels.points, voxels.normals, *theirs, first, second)
    return (first + second) / 2


@pointwise
def _two_fastest(
    point: Any, normal: Any, other: Any, other_normal: Any, first: Any, second: Any
) -> tuple[Any, ...]:
    """Keep the two highest of `first`, `second` and the rate of the turn to another voxel."""
    offset = add_scaled(other, point, -1.0)
    rate = dot(add_scaled(normal, other_normal, -1.0), offset) / at_least(dot(offset, offset), 1.0)
    is_first = rate > first
    return where(is_first, rate, first), where(is_first, first, where(rate > second, rate, second))
