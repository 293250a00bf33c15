"""The plane through each neighbourhood."""

from typing import NamedTuple

import torch
from torch import Tensor

from streamgeo.kernels.dispatch import primitive

# Batched eigensolvers on CUDA need workspace for every matrix at once.
_CHUNK = 16384


class Planes(NamedTuple):
    """All float32.

    Attributes:
        normals: (M, 3) unit vectors. Where the points fix no plane, one of those that fit.
        variances: (M, 3) along the normal and the two other axes, ascending.
        kurtosis: (M,) of the heights along the normal, or 0 if they are all equal.
    """

    normals: Tensor
    variances: Tensor
    kurtosis: Tensor


@primitive
def fit_planes(
    points: Tensor, indices: Tensor, viewpoint: tuple[float, ...], rows: Tensor | None = None
) -> Planes:
    """Fit a plane by PCA to each point of (M,) `rows`, by default all, and its (M, k) `indices`.

    The normals face `viewpoint`.
    """
    centres = points if rows is None else points[rows]
    normals, variances, kurtosis = [], [], []
    for centre, near in zip(centres.split(_CHUNK), indices.split(_CHUNK), strict=True):
        offsets = torch.nn.functional.pad((points[near] - centre[:, None]).double(), (0, 0, 1, 0))
        offsets = offsets - offsets.mean(dim=1, keepdim=True)
        values, axes = torch.linalg.eigh(offsets.mT @ offsets / offsets.shape[1])
        facing = (axes[..., 0] * (centre.new_tensor(viewpoint) - centre)).sum(dim=1, keepdim=True)
        normals.append(torch.where(facing < 0, -axes[..., 0], axes[..., 0]))
        variances.append(values.clamp(min=0))
        squares = (offsets @ axes[..., :1])[..., 0].square()
        kurtosis.append((squares.square().mean(dim=1) / squares.mean(dim=1).square()).nan_to_num())
    return Planes(*(torch.cat(parts).float() for parts in (normals, variances, kurtosis)))
