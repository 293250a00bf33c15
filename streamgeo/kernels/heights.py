"""One step of a graph Laplacian on heights above the surface, with its weights made on the fly."""

import torch
from torch import Tensor

from streamgeo.kernels.dispatch import primitive

_CHUNK = 65536


@primitive
def mean_heights(
    points: Tensor,
    normals: Tensor,
    attributes: Tensor,
    indices: Tensor,
    rows: Tensor | None,
    metric: Tensor,
    bandwidths: Tensor,
    tolerances: Tensor,
    inertia: float,
) -> tuple[Tensor, Tensor]:
    """Average the heights of the (M, k) neighbours above each point of `rows`, by default all.

    An edge's height is its offset d along the mean of its ends' normals, the far one turned to
    agree. That is zero on a plane and on a sphere. With n and a the differences of normal and of
    attributes, its weight is exp(-cost), or rather (1 - cost / 16)^16, which ends:

        cost = d' P d / bandwidth^2 + n' Q n + |a|^2 + (height / tolerance)^2

    Args:
        normals: (N, 3) float32 unit vectors.
        attributes: (A, N) float32; A may be 0.
        metric: (6, 6) float32 with the blocks P and Q on its diagonal.
        bandwidths, tolerances: (N,) float32 lengths.
        inertia: The weight of the point itself in the mean height; above 0.
    Returns:
        (M,) float32 mean heights, and (M, 3) unit mean normals, in which the point's own counts 1.
    """
    rows = torch.arange(len(points), device=points.device) if rows is None else rows
    heights, means = [], []
    for row, near in zip(rows[:, None].split(_CHUNK), indices.split(_CHUNK), strict=True):
        offsets, mine, theirs = (points[near] - points[row]).float(), normals[row], normals[near]
        turns = torch.where((mine * theirs).sum(dim=2, keepdim=True) < 0, -theirs, theirs) - mine
        height = (offsets * (mine + turns / 2)).sum(dim=2)
        scaled = offsets / bandwidths[row, None].clamp(min=1e-18)
        cost = (scaled @ metric[:3, :3] * scaled + turns @ metric[3:, 3:] * turns).sum(dim=2)
        cost += (attributes[:, near] - attributes[:, row]).square().sum(dim=0)
        cost += (height / tolerances[row].clamp(min=1e-18)).square()
        weights = (1 - cost / 16).nan_to_num(0.0).clamp(min=0) ** 16
        total = weights.sum(dim=1, keepdim=True)
        heights.append((weights * height).sum(dim=1) / (total[:, 0] + inertia))
        means.append(mine[:, 0] * (total + 1) + (weights[..., None] * turns).sum(dim=1))
    return torch.cat(heights), torch.nn.functional.normalize(torch.cat(means), dim=1)
