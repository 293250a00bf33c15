"""The one nearest point to each of a few queries."""

from typing import Any

from torch import Tensor

from streamgeo.kernels.dispatch import primitive
from streamgeo.kernels.neighbors import nearest_neighbors


@primitive
def closest_points(points: Tensor, queries: Tensor, tree: Any) -> Tensor:
    """Find the (M,) int64 index of the nearest of (N, 3) `points` to each of (M, 3) `queries`.

    It is quicker than `nearest_neighbors` where the queries are sparser than the points.

    Args:
        points, queries: float32, and N is at least 1.
        tree: `search_tree(points)`.
    """
    return nearest_neighbors(points, 1, queries, tree=tree)[0][:, 0].long()
