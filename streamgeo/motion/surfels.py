"""A frame reduced to a few thousand small planes."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from streamgeo import kernels
from streamgeo.core.tensors import Array, take_indices, true_indices
from streamgeo.kernels.formulas import at_least, dot, scaled, sqrt
from streamgeo.kernels.placement import affine_map
from streamgeo.kernels.pointwise import pointwise

_LEAST_SURFELS = 30
_ENOUGH_CELLS = 1500
_NEIGHBORS = 7
# A neighbourhood this narrow, in variance, is one beam's ring, which travels with the sensor.
_LINE = 0.08
# If over this fraction are lines, they take the planes of cells so many times wider, where flat.
_MOST_LINES, _WIDER, _FLAT = 0.2, 5, 0.02
# Sines. Whatever one beam draws lies in a plane with its rays, so such a plane shows no surface.
_GRAZING = 0.05
# A beam this far off level may be drawing a ring on the ground or on a ceiling.
_OFF_LEVEL = 0.03
# Seen from above, a ring faces the sensor: the cosine between its normal and the ray is over this.
_RING = 0.9
# A beam that is nearly level mostly draws walls, which face the sensor so exactly in one spot only.
_LEVEL_RING = 0.999
_LINE_NEIGHBORS = 5
# The variance of a 2D scanner's rays across their plane is under this: about a third of a degree.
_ONE_PLANE = 3e-5
# Metres. A sensor that looks far ahead still needs cells that show a bush or a car.
_LONGEST_MEDIAN = 15.0
# However near a surface is, its variance stays above this fraction of that at the median range.
_NEAR = 0.002


class SensorModel(NamedTuple):
    """What odometry assumes of a kind of sensor. Lengths are in median ranges of the frame.

    Attributes:
        is_camera: Whether cells widen with the range to the power 3/4, nearly as pixels do, or 1/4.
        most_points: Larger frames are thinned to this many first.
        reach: Metres. A median range beyond this is no such sensor's.
        cell: A cell's width at the median range.
        error: How far a surface at the median range may be out of place, as by poor calibration.
        error_growth: The power of the range with which that grows.
        overlap: What to expect of a frame that fits, until frames have shown it.
        keyframes: How many the local map holds.
        keyframe_step: How far the points move from one keyframe to the next.
    """

    is_camera: bool
    most_points: int
    reach: float
    cell: float
    error: float
    error_growth: float
    overlap: float
    keyframes: int
    keyframe_step: float


# Depth from disparity errs with the square of the range. A LiDAR's hardly depends on it.
CAMERA = SensorModel(
    is_camera=True,
    most_points=48_000,
    reach=40.0,
    cell=0.02,
    error=0.01,
    error_growth=2,
    overlap=0.8,
    keyframes=1,
    keyframe_step=0.05,
)
LIDAR = SensorModel(
    is_camera=False,
    most_points=150_000,
    reach=200.0,
    cell=0.05,
    error=0.002,
    error_growth=0,
    overlap=0.5,
    keyframes=6,
    keyframe_step=0.3,
)


class Surfels(NamedTuple):
    """Small planes, all float32.

    Attributes:
        points: (N, 3) the mean of each cell's points.
        normals: (N, 3) unit vectors, facing the sensor that saw them.
        variances: (N,) of a point's error along its normal.
        widths: (N,) of the neighbourhoods that gave the normals, as standard deviations.
    """

    points: Tensor
    normals: Tensor
    variances: Tensor
    widths: Tensor

    def moved(self, pose: Array) -> "Surfels":
        """Apply a rigid (4, 4) `pose`."""
        normals = affine_map(self.normals, pose * (1, 1, 1, 0))
        return Surfels(affine_map(self.points, pose), normals, self.variances, self.widths)

    def take(self, indices: Tensor) -> "Surfels":
        """Keep the surfels at (M,) `indices`."""
        return Surfels(*(take_indices(part, indices) for part in self))


class Scan(NamedTuple):
    """A frame's surfels about the sensor, any (N,) times of theirs, and its capped median range."""

    surfels: Surfels
    times: Tensor | None
    median_range: float


def median_range(points: Tensor) -> float:
    """Estimate it for (N, 3) `points` about the sensor; NaN if there are none."""
    ranges = points[:: len(points) // 500 | 1].norm(dim=1)
    return float(ranges[ranges > 0].nanmedian())


def extract_surfels(points: Tensor, times: Tensor | None, model: SensorModel) -> Scan | None:
    """Fit surfels to (N, 3) float32 `points` about the sensor; None if they give too few."""
    median = median_range(points)
    if not median > 0:
        return None
    median = min(median, _LONGEST_MEDIAN)
    groups, count = _cells(points, median, model)
    if count < _LEAST_SURFELS:
        return None
    means = kernels.group_means(points, groups, count)
    rays = normalize(means, dim=1)
    if not model.is_camera and torch.linalg.eigvalsh(rays.T @ rays / count)[0] < _ONE_PLANE:
        return None
    planes = _planes(means)
    normals, spreads = planes.normals, planes.spreads
    if float(_is_line(spreads).float().mean()) > _MOST_LINES:
        normals, spreads = _sparse_planes(planes, rays, median, model)
    thickness, _, wide = spreads.unbind(dim=1)
    growth = (means.norm(dim=1) / median).pow_(2 * model.error_growth)
    variances = thickness + (growth + _NEAR) * (model.error * median) ** 2
    kept = true_indices(~_is_line(spreads))
    if len(kept) < _LEAST_SURFELS:
        return None
    if times is not None:
        times = take_indices(kernels.group_means(times[:, None], groups, count)[:, 0], kept)
    surfels = Surfels(means, normals, variances, wide.sqrt())
    return Scan(surfels.take(kept), times, median)


class _Planes(NamedTuple):
    """(N, 3) normals and ascending variances, fitted to each point and its (N, k) neighbours."""

    points: Tensor
    neighbors: Tensor
    normals: Tensor
    spreads: Tensor


def _planes(points: Tensor) -> _Planes:
    neighbors, _ = kernels.nearest_neighbors(points, _NEIGHBORS)
    return _Planes(points, neighbors, *kernels.fit_planes(points, neighbors, (0.0, 0.0, 0.0))[:2])


def _sparse_planes(
    own: _Planes, rays: Tensor, median: float, model: SensorModel
) -> tuple[Tensor, Tensor]:
    """Mend the planes of points whose beams are far apart; where there is none, variances are 0.

    A point keeps its `own` plane, or takes that of cells about as wide as the gaps between beams,
    or else an upright one.
    """
    points, grazing = own.points, 0.0 if model.is_camera else _GRAZING

    def is_surface(normals: Tensor, spreads: Tensor) -> Tensor:
        return ~_is_line(spreads) & ((normals * rays).sum(dim=1).abs() >= grazing)

    coarse, firsts = kernels.voxel_groups(_compress(points, median, model), _WIDER * model.cell)
    near, wide = (
        (planes.normals, planes.spreads) if model.is_camera else _solid(planes)
        for planes in (own, _planes(kernels.group_means(points, coarse, len(firsts))))
    )
    wider_normals, wider = (take_indices(values, coarse.long()) for values in wide)
    is_flat = is_surface(wider_normals, wider) & (wider[:, 0] < _FLAT * wider[:, 1])
    choices = [(wider_normals, wider, is_flat), (*near, is_surface(*near))]
    normals, spreads = torch.zeros_like(points), torch.zeros_like(points)
    for better_normals, better, is_usable in (
        choices if model.is_camera else [_upright_planes(points, rays), *choices]
    ):
        normals = better_normals.where(is_usable[:, None], normals)
        spreads = better.where(is_usable[:, None], spreads)
    return normals, spreads


def _solid(planes: _Planes) -> tuple[Tensor, Tensor]:
    """Give normals and variances, with 0 for a plane of air from a floor's ring to a ceiling's."""
    points, neighbors, normals, spreads = planes
    heights = torch.cat([points[:, 2:], points[neighbors.long(), 2]], dim=1)
    low, high = heights.amin(dim=1, keepdim=True), heights.amax(dim=1, keepdim=True)
    is_hollow = (2 * heights - low - high).abs().amin(dim=1, keepdim=True) > 0.8 * (high - low)
    is_air = is_hollow & (low * high < 0) & (_facing(normals, points)[:, None] > _RING)
    return normals, spreads * ~is_air


def _facing(normals: Tensor, points: Tensor) -> Tensor:
    """Give the (N,) cosines, seen from above, between `normals` and the ways to their `points`."""
    normals, rays = (normalize(vectors[:, :2], dim=1) for vectors in (normals, points))
    return (normals * rays).sum(dim=1).abs()


def _upright_planes(points: Tensor, rays: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Take the lines that beams draw through (N, 3) `points` for walls; mark the (N,) likely."""
    neighbors, _ = kernels.nearest_neighbors(points, _LINE_NEIGHBORS)
    near = points[neighbors.long(), :2]
    near = near - near.mean(dim=1, keepdim=True)
    spreads, axes = torch.linalg.eigh(near.mT @ near / _LINE_NEIGHBORS)
    normals = pad(axes[:, :, 0], (0, 1))
    facing = (normals * rays).sum(dim=1)
    is_wall = _is_line(pad(spreads, (1, 0))) & (facing.abs() > 2 * _GRAZING)
    # The ground is seldom as flat as a ceiling, so its rings may have any shape.
    is_wall &= rays[:, 2] > -_OFF_LEVEL
    is_wall &= _facing(normals, rays) < torch.where(rays[:, 2] > _OFF_LEVEL, _RING, _LEVEL_RING)
    return normals * -facing.sign()[:, None], spreads.clamp(min=0)[:, [0, 1, 1]], is_wall


def _is_line(spreads: Tensor) -> Tensor:
    return spreads[:, 1] <= _LINE * spreads[:, 2]


def _compress(points: Tensor, median: float, model: SensorModel) -> Tensor:
    """Shorten the ranges of (N, 3) `points`, so that equal cubes of them widen with range."""
    return _compress_ranges(points, 1 / median, float(model.is_camera))[0]


def _cells(points: Tensor, median: float, model: SensorModel) -> tuple[Tensor, int]:
    """Number the cells of (N, 3) `points`, which widen with range; also count them."""
    compressed = _compress(points, median, model)
    groups, firsts = kernels.voxel_groups(compressed, model.cell)
    # A narrow or cropped view fills few cells, and has the points for finer ones.
    filled = len(firsts) / max(1, min(_ENOUGH_CELLS, len(points) // 8))
    if filled < 0.5:
        groups, firsts = kernels.voxel_groups(compressed, model.cell * max(0.25, filled**0.5))
    return groups, len(firsts)


@pointwise
def _compress_ranges(point: Any, unit: Any, is_camera: Any) -> tuple[Any]:
    point = scaled(point, unit)
    length = sqrt(at_least(dot(point, point), 1e-12))
    root = sqrt(sqrt(length))
    return (scaled(point, is_camera * root / length + (1 - is_camera) / root),)
