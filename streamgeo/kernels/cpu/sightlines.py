"""Moments about rays, for 16 rays at a time."""

import numpy as np
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array, empty, index_array
from streamgeo.kernels.cpu.lanes import LANES, gather, gather3
from streamgeo.kernels.cpu.vectors import allow_in_kernels, load_neighborhoods, scatter3, zero
from streamgeo.kernels.formulas import add_outer, add_scaled, scaled
from streamgeo.kernels.jit import parallel
from streamgeo.kernels.sightlines import ray_axes, sighted

allow_in_kernels(ray_axes)
allow_in_kernels(sighted)


def sightline_moments(
    points: Tensor, others: Tensor, indices: Tensor, softness: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    moments = empty((3, len(points), 3))
    arrays = (array.contiguous() for array in (points, others, indices, softness))
    _moments(-(-len(points) // LANES), 128, *arrays, index_array(None), moments)
    return moments[0], moments[1], moments[2]


@parallel
def _moments(
    start: int,
    stop: int,
    points: Array,
    others: Array,
    indices: Array,
    softness: Array,
    rows: Array,
    moments: Array,
) -> None:
    k = indices.shape[1]
    table = np.empty((k + 2, LANES), np.int32)
    for group in range(start, stop):
        load_neighborhoods(table, group, indices, rows)
        axes, soft = ray_axes(gather3(points, table, k)), gather(softness, table, k)
        total, first = zero(), (zero(), zero(), zero())
        second = zero(), zero(), zero(), zero(), zero(), zero()
        for rank in range(k):
            seen, weight = sighted(axes, gather3(others, table, rank), soft)
            total += weight
            first, second = add_scaled(first, seen, weight), add_outer(second, seen, weight)
        scatter3(moments[0], table, k, scaled(first, 1 / total))
        scatter3(moments[1], table, k, scaled(second[:3], 1 / total))
        scatter3(moments[2], table, k, scaled(second[3:], 1 / total))
