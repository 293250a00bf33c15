"""Planes through neighbourhoods, 16 at a time."""

import numpy as np
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array, empty, index_array
from streamgeo.kernels.cpu.lanes import LANES, sqrt
from streamgeo.kernels.cpu.memory import (
    aligned_rows,
    gather3,
    load3,
    prefetch_neighbors,
    store3,
    store_group,
)
from streamgeo.kernels.cpu.vectors import (
    load_neighborhoods,
    offsets_from,
    single,
    zero,
)
from streamgeo.kernels.formulas import (
    TINY,
    add_outer,
    add_scaled,
    align_sign,
    dot,
    eigenvalues,
    least_axis,
    scaled,
)
from streamgeo.kernels.jit import parallel
from streamgeo.kernels.planes import Planes


def fit_planes(
    points: Tensor, indices: Tensor, viewpoint: tuple[float, ...], rows: Tensor | None = None
) -> Planes:
    planes = Planes(empty((len(indices), 3)), empty((len(indices), 3)), empty(len(indices)))
    given = points.contiguous(), indices.contiguous(), index_array(rows), np.array(viewpoint, float)
    _fit_planes(-(-len(indices) // LANES), 128, *given, *planes)
    return planes


@parallel
def _fit_planes(
    start: int,
    stop: int,
    points: Array,
    indices: Array,
    rows: Array,
    viewpoint: Array,
    normals: Array,
    variances: Array,
    kurtosis: Array,
) -> None:
    k = indices.shape[1]
    table = aligned_rows(k + 1, np.int32)
    offsets = aligned_rows(3 * k, np.float32)
    weight = 1 / (k + 1)
    for group in range(start, stop):
        load_neighborhoods(table, group, indices, rows)
        prefetch_neighbors(points, group)
        centre = gather3(points, table, k)
        mean = zero(), zero(), zero()
        moments = mean + mean
        for rank in range(k):
            offset = offsets_from(centre, points, table, rank)
            store3(offsets, rank, offset)
            mean, moments = add_scaled(mean, offset, weight), add_outer(moments, offset, weight)
        covariance = add_outer(moments, mean, -1.0)
        view = viewpoint[0] - centre[0], viewpoint[1] - centre[1], viewpoint[2] - centre[2]
        normal = align_sign(least_axis(covariance), single(view))
        spreads = eigenvalues(covariance, normal)
        store_group(normals, group, normal)
        store_group(variances, group, spreads)

        # Heights in units of the neighbourhood's size, so that their fourth powers fit float32.
        axis = scaled(normal, 1 / sqrt(max(spreads[2], TINY)))
        level = dot(mean, axis)
        second = level * level
        fourth = second * second
        for rank in range(k):
            height = dot(load3(offsets, rank), axis) - level
            square = height * height
            second, fourth = second + square, fourth + square * square
        store_group(kurtosis, group, fourth * (k + 1) / max(second * second, TINY))
