"""Sums over each point's neighbours."""

from torch import Tensor

from streamgeo.kernels.dispatch import primitive


@primitive
def neighbor_mean(values: Tensor, indices: Tensor) -> Tensor:
    """(M,) means of (N,) float32 `values` over each row of (M, k) `indices`, k > 0."""
    return values[indices].mean(dim=1)
