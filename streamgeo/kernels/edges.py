"""Weighing a graph's edges, and summing along them."""

import torch
from torch import Tensor

from streamgeo.kernels.dispatch import primitive

# Normals 30 degrees apart differ about as much as a point and its farthest neighbour.
NORMAL_SCALE = 2.0

_CHUNK = 2**18


def edge_differences(
    points: Tensor, normals: Tensor, attributes: Tensor, near: Tensor, radii: Tensor, rows: Tensor
) -> Tensor:
    """Compute (M, k, 6 + A) float32 differences from (M,) points `rows` to (M, k) `near`.

    Offsets are in units of the (M,) `radii`. A normal has no true sign, so each neighbour's is
    first turned to agree. `normals` (N, 3) and `attributes` (N, A) are float32.
    """

    def ends(values: Tensor) -> tuple[Tensor, Tensor]:
        far = values.index_select(0, near.flatten()).view(*near.shape, values.shape[1])
        return values.index_select(0, rows)[:, None], far

    mine, theirs = ends(points)
    parts = [(theirs - mine).float() / radii[:, None, None]]
    mine, theirs = ends(normals)
    turned = torch.where((theirs * mine).sum(dim=2, keepdim=True) < 0, -theirs, theirs)
    parts.append((turned - mine) * NORMAL_SCALE)
    mine, theirs = ends(attributes)
    return torch.cat([*parts, theirs - mine], dim=2).nan_to_num_(0.0, 0.0, 0.0)


@primitive
def edge_costs(
    points: Tensor,
    normals: Tensor,
    attributes: Tensor,
    indices: Tensor,
    radii: Tensor,
    metric: Tensor,
) -> Tensor:
    """Compute (N, k) g' M g for all `edge_differences` g and a symmetric `metric` M."""
    costs = []
    for rows in torch.arange(len(points), device=points.device).split(_CHUNK):
        steps = edge_differences(points, normals, attributes, indices[rows], radii[rows], rows)
        costs.append((steps @ metric * steps).sum(dim=2))
    return torch.cat(costs)


@primitive
def last_offsets(points: Tensor, indices: Tensor) -> Tensor:
    """Compute float32 offsets from (N, 3) `points` to the last of their (N, k > 0) neighbours."""
    return points.index_select(0, indices[:, -1].contiguous()).sub_(points).float()


@primitive
def undirected(indices: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Build the CSR matrix (W + W') / 2 of (N, k) neighbours and their float32 weights.

    Returns:
        (N + 1,) int64 starts of the rows, and each entry's (E,) int32 column and float32 value.
    """
    count, k = indices.shape
    own = torch.arange(count + 1, device=indices.device)
    near, far = own[:-1].repeat_interleave(k), indices.flatten().long()
    keys, slots = torch.cat([near * count + far, far * count + near]).unique(return_inverse=True)
    values = weights.new_zeros(len(keys)).index_add_(0, slots, weights.flatten().repeat(2) / 2)
    return torch.searchsorted(keys, own * count), (keys % max(count, 1)).int(), values


@primitive
def difference_sums(values: Tensor, starts: Tensor, columns: Tensor, weights: Tensor) -> Tensor:
    """Sum weight x (own value - neighbour's) over each row of an `undirected` matrix: (N, C).

    This is the Laplacian's product with float `values`, in the form that is exact for a constant.
    """
    if len(columns) == 0 or values.numel() == 0:
        return torch.zeros_like(values)
    steps = values.repeat_interleave(starts.diff(), dim=0, output_size=len(columns))
    steps = steps.sub_(values.index_select(0, columns)).mul_(weights[:, None])
    return torch.segment_reduce(steps, "sum", offsets=starts, unsafe=True)
