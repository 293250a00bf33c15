"""Sums over each point's neighbours."""

from torch import Tensor

from streamgeo.kernels.dispatch import primitive


@primitive
def neighbor_mean(values: Tensor, indices: Tensor) -> Tensor:
    """Average (N,) or (N, 3) float32 `values` over each row of (M, k) `indices`, k > 0."""
    return values[indices].mean(dim=1)


@primitive
def repulsion(points: Tensor, indices: Tensor, reaches: Tensor) -> Tensor:
    """Sum the (N, 3) float32 push on each point from its (N, k) neighbours, as of soft discs.

    A neighbour at distance d pushes with (reach - d)^2 / reach, for the mean of the two ends'
    (N,) float32 `reaches`. Of two copies of a point, neither pushes.
    """
    offsets = (points[:, None] - points[indices]).float()
    lengths, reach = offsets.norm(dim=2), (reaches[:, None] + reaches[indices]) / 2
    forces = (reach - lengths).clamp(min=0).square() / reach / lengths
    return (offsets * forces.nan_to_num(0.0, 0.0)[..., None]).sum(dim=1)
