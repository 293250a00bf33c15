"""Putting points into groups, and averaging over the groups."""

import torch
from torch import Tensor

from streamgeo.kernels.dispatch import primitive


@primitive
def voxel_groups(points: Tensor, size: float) -> tuple[Tensor, Tensor]:
    """Number the cubes of side `size`, with a corner at the origin, that hold (N, 3) `points`.

    Returns:
        (N,) int32 cube of each point, and (G,) first index in each cube, which ascend.
    """
    indices = torch.arange(len(points), device=points.device)
    if len(points) == 0:
        return indices.int(), indices
    # A tensor as divisor: CUDA would multiply by a number's reciprocal, and round otherwise.
    cells = (points.double() / points.new_full((1,), size, dtype=torch.float64)).floor()
    low, high = torch.aminmax(cells, dim=0)
    spans = high - low + 1
    if spans.prod() < 2**53:
        x, y, z = (cells - low).unbind(dim=1)
        keys = (x * spans[1] + y) * spans[2] + z
    else:
        keys = torch.zeros_like(indices)
        for axis in cells.unbind(dim=1):
            ranks = axis.unique(return_inverse=True)[1]
            keys = (keys * len(points) + ranks).unique(return_inverse=True)[1]
    distinct, groups = keys.unique(return_inverse=True)
    firsts = indices.new_empty(len(distinct))
    firsts, order = firsts.scatter_reduce_(0, groups, indices, "amin", include_self=False).sort()
    return torch.empty_like(order).scatter_(0, order, indices[: len(order)]).int()[groups], firsts


@primitive
def group_means(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """Average (N, C) float32 or float64 `values` by (N,) int32 `groups`, into (count, C)."""
    counted = torch.nn.functional.pad(values.double(), (0, 1), value=1.0)
    sums = counted.new_zeros(count, counted.shape[1]).index_add_(0, groups, counted)
    return (sums[:, :-1] / sums[:, -1:]).to(values.dtype)


@primitive
def connected_components(indices: Tensor, linked: Tensor) -> Tensor:
    """Label each point with the lowest index that it reaches along the (N, k) `linked` edges."""
    tails, ranks = linked.nonzero().unbind(dim=1)
    heads = indices[tails, ranks].long()
    roots = torch.arange(len(indices), device=indices.device)
    while len(tails):
        roots.scatter_reduce_(0, torch.maximum(tails, heads), torch.minimum(tails, heads), "amin")
        for _ in range(len(indices).bit_length()):
            roots = roots[roots]
        tails, heads = roots[tails], roots[heads]
        apart = (tails != heads).nonzero()[:, 0]
        tails, heads = tails[apart], heads[apart]
    return roots
