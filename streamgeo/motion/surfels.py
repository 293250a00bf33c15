"""A frame reduced to a few thousand small planes."""

from typing import Any, NamedTuple

from torch import Tensor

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
# Metres. A sensor that looks far ahead still needs cells that show a bush or a car.
_LONGEST_MEDIAN = 15.0
# However near a surface is, its variance stays above this fraction of that at the median range.
_NEAR = 0.002


class SensorModel(NamedTuple):
    """What odometry assumes of a kind of sensor. Lengths are in median ranges of the frame.

    Attributes:
        is_camera: Whether cells widen with the range to the power 3/4, nearly as pixels do, or 1/4.
        most_points: Larger frames are thinned to this many first.
        cell: A cell's width at the median range.
        error: How far a surface at the median range may be out of place, as by poor calibration.
        error_growth: The power of the range with which that grows.
        overlap: What to expect of a frame that fits, until frames have shown it.
        keyframes: How many the local map holds.
        keyframe_step: How far the points move from one keyframe to the next.
    """

    is_camera: bool
    most_points: int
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


def extract_surfels(points: Tensor, times: Tensor | None, model: SensorModel) -> Scan | None:
    """Fit surfels to (N, 3) float32 `points` about the sensor; None if they give too few."""
    ranges = points[:: len(points) // 500 | 1].norm(dim=1)
    median = float(ranges[ranges > 0].nanmedian())
    if not median > 0:
        return None
    median = min(median, _LONGEST_MEDIAN)
    groups, count = _cells(points, median, model)
    if count < _LEAST_SURFELS:
        return None
    means = kernels.group_means(points, groups, count)
    normals, spreads = _planes(means)
    is_line = _is_line(spreads)
    if float(is_line.float().mean()) > _MOST_LINES:
        # The beams are far apart, and only cells about as wide as the gaps reach across them.
        coarse, firsts = kernels.voxel_groups(_compress(means, median, model), _WIDER * model.cell)
        planes = _planes(kernels.group_means(means, coarse, len(firsts)))
        wider_normals, wider = (take_indices(values, coarse.long()) for values in planes)
        is_better = (is_line & (wider[:, 0] < _FLAT * wider[:, 1]))[:, None]
        normals, spreads = wider_normals.where(is_better, normals), wider.where(is_better, spreads)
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


def _planes(points: Tensor) -> tuple[Tensor, Tensor]:
    """Fit (N, 3) normals, with (N, 3) ascending variances, to each point and its neighbours."""
    neighbors, _ = kernels.nearest_neighbors(points, _NEIGHBORS)
    return kernels.fit_planes(points, neighbors, (0.0, 0.0, 0.0))[:2]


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
