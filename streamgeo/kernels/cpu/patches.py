"""Neighbour search within many small clouds: on a CPU the tree is quicker than all pairs."""

import torch
from torch import Tensor

from streamgeo.kernels.neighbors import nearest_neighbors


def patch_neighbors(points: Tensor, k: int, queries: Tensor) -> tuple[Tensor, Tensor]:
    found = [nearest_neighbors(patch, k, at) for patch, at in zip(points, queries, strict=True)]
    indices, distances = map(torch.stack, zip(*found, strict=True))
    return indices, distances
