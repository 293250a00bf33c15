"""Sums over each point's neighbours."""

import numpy as np
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array, empty
from streamgeo.kernels.jit import parallel


def neighbor_mean(values: Tensor, indices: Tensor) -> Tensor:
    means = empty(len(indices))
    _mean(len(indices), 8192, values.contiguous(), indices.contiguous(), means)
    return means


@parallel
def _mean(start: int, stop: int, values: Array, indices: Array, means: Array) -> None:
    for row in range(start, stop):
        near, total = indices[row], np.float32(0)
        for rank in range(len(near)):
            total += values[np.uint32(near[rank])]
        means[row] = total / len(near)
