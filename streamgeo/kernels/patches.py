"""Neighbour search within many small clouds, with shapes that do not depend on the data."""

import torch
from torch import Tensor

from streamgeo.kernels.dispatch import primitive


@primitive
def patch_neighbors(points: Tensor, k: int, queries: Tensor) -> tuple[Tensor, Tensor]:
    """Find the `k` nearest of each patch's `points` to each of its `queries`, nearest first.

    Distances within 0.05 % of each other may come in either order.

    Args:
        points: (B, P, 3) float32, with P a power of two from k to 4,096.
        queries: (B, M, 3) float32.
    Returns:
        (B, M, k) int32 indices within the patch, and (B, M, k) distances.
    """
    distances = torch.cdist(queries, points, compute_mode="donot_use_mm_for_euclid_dist")
    distances, indices = distances.topk(k, largest=False)
    return indices.int(), distances
