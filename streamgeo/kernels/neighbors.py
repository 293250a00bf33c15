"""Exact k-nearest-neighbour search."""

from typing import Any

import torch
from torch import Tensor

from streamgeo.core.errors import InputError
from streamgeo.kernels.dispatch import primitive

# Indices are int32, and the places of all the coordinates fit one too.
MAX_POINTS = 2**29


def nearest_neighbors(
    points: Tensor,
    k: int,
    queries: Tensor | None = None,
    *,
    rows: Tensor | None = None,
    tree: Any = None,
) -> tuple[Tensor, Tensor]:
    """Find the `k` nearest of (N, 3) finite `points`, or all there are, nearest first.

    Args:
        queries: (M, 3) places to search from.
        rows: Instead, (M,) indices of `points` to search from; by default all of them.
            A point is never its own neighbour.
        tree: `search_tree(points)`, which saves building it again. Any `queries` must then
            have the dtype of `points`.
    Returns:
        (M, k) int32 indices and (M, k) float32 distances.
    """
    if len(points) > MAX_POINTS:
        raise InputError(f"{len(points):,} points is past the limit of {MAX_POINTS:,}: crop them.")
    points, device = points.contiguous(), points.device
    k = max(0, min(k, len(points) - (queries is None)))
    if queries is not None:
        own_indices = torch.full((len(queries),), -1, dtype=torch.int32, device=device)
        dtype = torch.promote_types(points.dtype, queries.dtype)
        points, queries = points.to(dtype), queries.to(dtype).contiguous()
    elif rows is not None:
        own_indices, queries = rows.int().contiguous(), points.index_select(0, rows)
    else:
        own_indices, queries = torch.arange(len(points), dtype=torch.int32, device=device), points
    if k == 0 or len(queries) == 0:
        nothing = torch.empty(len(queries), k, device=device)
        return nothing.int(), nothing
    return search(points, k, queries, own_indices, tree)


@primitive
def search_tree(points: Tensor) -> Any:
    """Build what several searches of (N, 3) `points` can share; None if this device shares none."""
    return None


@primitive
def search(
    points: Tensor, k: int, queries: Tensor, own_indices: Tensor, tree: Any = None
) -> tuple[Tensor, Tensor]:
    """Run `nearest_neighbors` where k exist; each query skips its int32 `own_indices`."""
    indices = torch.empty(len(queries), k, dtype=torch.int32, device=points.device)
    distances = torch.empty(len(queries), k, device=points.device)

    def best(group: Tensor, candidates: Tensor) -> tuple[Tensor, Tensor]:
        # Differences, since expanding the square into products cancels away from the origin.
        squared = (queries[group, None] - points[candidates]).square().sum(dim=2)
        squared.masked_fill_(own_indices[group, None] == candidates, torch.inf)
        values, places = squared.topk(k, largest=False)
        return candidates[places].int(), values.sqrt().float()

    for group in _nearby_groups(queries, torch.arange(len(queries), device=points.device)):
        low, high = torch.aminmax(queries[group], dim=0)
        gaps = torch.maximum(low - points, points - high).clamp(min=0).norm(dim=1)
        # Any k + 1 points bound the search; those nearest the group's box bound it well.
        guess = gaps.topk(min(len(points), 2 * _GROUP + k), largest=False).indices
        indices[group], distances[group] = best(group, guess)
        reach = distances[group, -1].max()
        candidates = torch.cat([guess, (gaps < reach).nonzero()[:, 0]]).unique()
        for part in group.split(max(1, _MAX_PAIRS // len(candidates))):
            indices[part], distances[part] = best(part, candidates)
    return indices, distances


_GROUP = 1024
_MAX_PAIRS = 2**24


def sort_along_longest_axis(points: Tensor, indices: Tensor) -> Tensor:
    """Sort (M,) `indices` of (N, 3) `points` along the longest side of their bounding box."""
    points = points[indices]
    return indices[points[:, (points.amax(dim=0) - points.amin(dim=0)).argmax()].argsort()]


def _nearby_groups(points: Tensor, indices: Tensor) -> list[Tensor]:
    if len(indices) <= _GROUP:
        return [indices]
    halves = sort_along_longest_axis(points, indices).chunk(2)
    return [group for half in halves for group in _nearby_groups(points, half)]
