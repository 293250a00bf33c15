"""The plane through each neighbourhood."""

import torch
from torch import Tensor

from streamgeo.kernels.dispatch import primitive

# Batched eigensolvers on CUDA need workspace for every matrix at once.
_CHUNK = 16384


@primitive
def fit_planes(
    points: Tensor, indices: Tensor, viewpoint: tuple[float, ...], rows: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Principal components of each of (M,) `rows`, by default all, with its (M, k) neighbours.

    Returns:
        (M, 3) float32 unit normals that face `viewpoint`, and (M, 3) float32 variances along
        the normal and the two other axes, ascending. Where the points fix no plane, the normal
        is one of those that fit.
    """
    centres = points if rows is None else points[rows]
    normals, variances = [], []
    for centre, near in zip(centres.split(_CHUNK), indices.split(_CHUNK), strict=True):
        offsets = torch.nn.functional.pad((points[near] - centre[:, None]).double(), (0, 0, 1, 0))
        offsets = offsets - offsets.mean(dim=1, keepdim=True)
        values, axes = torch.linalg.eigh(offsets.mT @ offsets / offsets.shape[1])
        facing = (axes[..., 0] * (centre.new_tensor(viewpoint) - centre)).sum(dim=1, keepdim=True)
        normals.append(torch.where(facing < 0, -axes[..., 0], axes[..., 0]))
        variances.append(values.clamp(min=0))
    return torch.cat(normals).float(), torch.cat(variances).float()
