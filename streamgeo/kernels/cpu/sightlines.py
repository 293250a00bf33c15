"""Moments about rays, for 16 rays at a time."""

import numpy as np
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array, empty, index_array
from streamgeo.kernels.cpu.lanes import LANES
from streamgeo.kernels.cpu.memory import gather, gather3, store_group
from streamgeo.kernels.cpu.vectors import (
    allow_in_kernels,
    load_neighborhoods,
    zero,
)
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
    table = np.empty((k + 1, LANES), np.int32)
    for group in range(start, stop):
        load_neighborhoods(table, group, indices, rows)
        axes, soft = ray_axes(gather3(points, table, k)), gather(softness, table, k)
        total, first = zero(), (zero(), zero(), zero())
        second = zero(), zero(), zero(), zero(), zero(), zero()
        for rank in range(k):
            seen, weight = sighted(axes, gather3(others, table, rank), soft)
            total += weight
            first, second = add_scaled(first, seen, weight), add_outer(second, seen, weight)
        store_group(moments[0], group, scaled(first, 1 / total))
        store_group(moments[1], group, scaled(second[:3], 1 / total))
        store_group(moments[2], group, scaled(second[3:], 1 / total))
