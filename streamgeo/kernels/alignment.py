"""One Gauss-Newton step of robust point-to-plane alignment."""

from typing import NamedTuple

import torch
from torch import Tensor

from streamgeo.core.tensors import Array
from streamgeo.kernels.dispatch import primitive


class NormalEquations(NamedTuple):
    """Weighted sums over the pairs, in float64 on the host.

    The step is `pose = se3_exp(-solve(hessian, gradient)) @ pose`.

    Attributes:
        hessian: (6, 6) J'WJ, for a twist of translation and then rotation about the origin.
        gradient: (6,) J'Wr.
        squares: r'Wr.
        weight: The sum of W, which counts the inliers if the pairs' own weights are 1.
    """

    hessian: Array
    gradient: Array
    squares: float
    weight: float


@primitive
def point_to_plane(
    points: Tensor, targets: Tensor, normals: Tensor, weights: Tensor, pose: Array, scale: float
) -> NormalEquations:
    """Sum the normal equations of the residuals r = normal . (pose point - target).

    A pair's weight is W = weight / (1 + (r / scale)^2)^2, which is Geman and McClure's.

    Args:
        points, targets, normals: (N, 3) float32, paired by row, about a nearby origin. Normals
            of length 1 / sigma put each residual, and `scale`, in its own standard deviations.
        weights: (N,) float32; 0 leaves a pair out.
        pose: (4, 4) float64, from the points' coordinates to the targets'.
    """
    matrix = points.new_tensor(pose)
    moved = torch.addmm(matrix[:3, 3], points, matrix[:3, :3].T)
    residuals = ((moved - targets) * normals).sum(dim=1, keepdim=True)
    robust = weights[:, None] / (1 + (residuals / scale).square()).square()
    columns = normals, torch.linalg.cross(moved, normals), residuals, torch.ones_like(residuals)
    rows = torch.cat(columns, dim=1).double()
    sums = ((rows * robust).T @ rows).cpu().numpy()
    return NormalEquations(sums[:6, :6], sums[:6, 6], float(sums[6, 6]), float(sums[7, 7]))
