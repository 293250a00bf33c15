"""Evening out the spacing of points along their surface."""

from typing import Any

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.kernels.formulas import add_scaled, dot, scaled
from streamgeo.kernels.pointwise import pointwise

NEIGHBORS = 12
STEPS = 8
# Points push each other within this fraction of the distance to their last neighbour, averaged
# nearby. So density that varies slowly, as a scan's does, is kept, and rims hardly spread.
REACH = 0.7
RATE = 0.3


def spread_evenly(points: Tensor, normals: Tensor) -> tuple[Tensor, Tensor]:
    """Push (N, 3) points apart across their unit `normals`, and give their (N, k) neighbours."""
    indices, distances = kernels.nearest_neighbors(points, NEIGHBORS)
    reaches = REACH * distances[:, -1]
    for _ in range(2):
        reaches = kernels.neighbor_mean(reaches, indices)
    for _ in range(STEPS):
        points = torch.add(
            points, *_slide(kernels.repulsion(points, indices, reaches), normals, RATE)
        )
    return points, indices


@pointwise
def _slide(push: Any, normal: Any, rate: Any) -> tuple[Any]:
    return (scaled(add_scaled(push, normal, 0 - dot(push, normal)), rate),)
