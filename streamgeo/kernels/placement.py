"""Moving points, and testing where they lie, in their own precision."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from streamgeo.kernels.devices import constant
from streamgeo.kernels.dispatch import primitive


@primitive
def affine_map(points: Tensor, matrix: NDArray[Any]) -> Tensor:
    """Apply a (4, 4) float64 `matrix`, which acts on column vectors, to (N, 3) `points`."""
    columns = constant(tuple(matrix[:3].T.flat), points.dtype, points.device).view(4, 3)
    return torch.addmm(columns[3], points, columns[:3])


@primitive
def blended_map(points: Tensor, places: Tensor, matrices: NDArray[Any]) -> Tensor:
    """Apply to each of (N, 3) `points` a linear blend of two of (S + 1, 4, 4) `matrices`.

    (N,) float32 `places` run from 0 to S: 2.5 is halfway from matrix 2 to matrix 3.
    """
    table = points.new_tensor(matrices[:, :3])
    steps = places.long().clamp_(0, len(table) - 2)
    blend = table[steps] + table.diff(dim=0)[steps] * (places - steps)[:, None, None]
    return (blend[:, :, :3] * points[:, None]).sum(dim=2) + blend[:, :, 3]


@primitive
def moved_along(points: Tensor, directions: Tensor, lengths: Tensor) -> Tensor:
    """Move (N, 3) `points` along (N, 3) float32 `directions` by (N,) float32 `lengths`."""
    return torch.addcmul(points, directions, lengths[:, None])


@primitive
def within(points: Tensor, box: NDArray[Any], centre: NDArray[Any], shell: NDArray[Any]) -> Tensor:
    """Test which (N, 3) `points` lie in the (2, 3) `box`, at (2,) `shell` ranges from `centre`.

    Bounds count as inside, and may be infinite.
    """
    low, high, middle = (constant(tuple(v), points.dtype, points.device) for v in (*box, centre))
    ranges = (points - middle).norm(dim=1)
    return (points.clamp(low, high) == points).all(dim=1) & (ranges.clamp(*shell) == ranges)
