"""Operators that cut, move, thin and split frames. `streamgeo.geometry` has their methods."""

from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from streamgeo import geometry
from streamgeo.core import options
from streamgeo.core.sensor import Sensor
from streamgeo.geometry.outliers import check_outlier_options
from streamgeo.geometry.placement import Region
from streamgeo.geometry.plane import check_plane_options
from streamgeo.geometry.sampling import check_sample_options
from streamgeo.graph.knn import DEFAULT_K, check_k
from streamgeo.kernels.devices import DeviceLike, resolve_device
from streamgeo.ops.factories import factory
from streamgeo.ops.lifting import Operator, lift


@factory
def crop(
    low: Any = None,
    high: Any = None,
    *,
    min_range: float | None = None,
    max_range: float | None = None,
    invert: bool = False,
) -> Operator:
    """Keep the points between corners `low` and `high` and within the ranges, or all the others."""
    region = Region(low, high, min_range, max_range, invert)
    return lift("crop", lambda frame: frame.select(region.contains(frame)))


@factory
def transform(
    matrix: ArrayLike, *, coordinate_frame: str | None = None, up: ArrayLike | None = None
) -> Operator:
    """Send points, normals and sensor through a (4, 4) matrix, into `coordinate_frame`.

    Args:
        up: Which way is up in the new coordinates. Give it for a sensor that is not level.
    """
    matrix = options.affine("matrix", matrix)
    if coordinate_frame is not None:
        options.text("coordinate_frame", coordinate_frame)
    up = None if up is None else Sensor(up=up).up
    method = partial(geometry.transform, matrix=matrix, coordinate_frame=coordinate_frame, up=up)
    return lift("transform", method)


@factory
def voxel_downsample(size: float) -> Operator:
    """Keep one point for each cube of `size` metres. Measures are averaged, labels voted on."""
    size = options.positive("size", size)
    return lift("voxel_downsample", partial(geometry.voxel_downsample, size=size))


@factory
def sample(n: int, *, method: str = "farthest", seed: int = 0) -> Operator:
    """Keep `n` points, by "farthest"-point or "random" sampling."""
    check_sample_options(n, method, seed)
    return lift("sample", partial(geometry.sample, n=n, method=method, seed=seed))


@factory
def normals(k: int = DEFAULT_K) -> Operator:
    """Set `attrs["normals"]`, facing the sensor, from each point and its `k` neighbours."""
    return lift("normals", partial(geometry.with_normals, k=check_k(k, least=2)))


@factory
def remove_outliers(k: int = DEFAULT_K, *, ratio: float = 2.0) -> Operator:
    """Drop the points that are `ratio` times sparser than their surroundings, and flying pixels."""
    check_outlier_options(k, ratio)
    return lift("remove_outliers", partial(geometry.remove_outliers, k=k, ratio=ratio))


@factory
def remove_plane(*, distance: float | None = None, max_tilt: float | None = None) -> Operator:
    """Drop the points within `distance` of the largest plane within `max_tilt` degrees of level."""
    check_plane_options(distance, max_tilt)
    method = partial(geometry.remove_plane, distance=distance, max_tilt=max_tilt)
    return lift("remove_plane", method)


@factory
def to_device(device: DeviceLike = "auto") -> Operator:
    """Move frames to "cpu", "cuda", "cuda:N" or "auto". Later operators run there."""
    return lift("to_device", partial(geometry.to_device, device=resolve_device(device)))
