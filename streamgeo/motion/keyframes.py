"""The local map that odometry aligns each frame with."""

from collections import deque

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core.tensors import Array, take_indices
from streamgeo.kernels.closest import closest_points
from streamgeo.kernels.placement import affine_map
from streamgeo.motion.rigid import inverse
from streamgeo.motion.surfels import Surfels


class LocalMap:
    """The surfels of the last few keyframes, with their (N, 3) warps.

    They are kept in the newest keyframe's coordinates, so float32 does however far the path goes.

    Attributes:
        origin: (4, 4) pose of that keyframe in the world.
    """

    def __init__(self, surfels: Surfels, warps: Tensor, pose: Array, keyframes: int) -> None:
        self.surfels, self._warps, self.origin = surfels, warps, pose
        self._sizes = deque([len(warps)], maxlen=keyframes)
        self._tree = kernels.search_tree(surfels.points)

    def add(self, surfels: Surfels, warps: Tensor, pose: Array) -> None:
        """Add a keyframe that was seen from `pose`, and forget the oldest if there are enough."""
        self._sizes.append(len(warps))
        change, kept = inverse(pose) @ self.origin, slice(-sum(self._sizes), None)
        pairs = zip(self.surfels.moved(change), surfels, strict=True)
        self.surfels = Surfels(*(torch.cat(pair)[kept] for pair in pairs))
        self._warps = torch.cat([_turned(self._warps, change), warps])[kept]
        self.origin, self._tree = pose, kernels.search_tree(self.surfels.points)

    def warp(self, amount: float) -> None:
        """Move the surfels by an `amount` of their warps: too little to sort them again."""
        points = self.surfels.points.add(self._warps, alpha=amount)
        self.surfels = self.surfels._replace(points=points)

    def nearest(self, points: Tensor, pose: Array) -> tuple[Surfels, Tensor]:
        """Find the surfel nearest each of (N, 3) `points`, all in the coordinates of `pose`.

        Returns:
            Those surfels, and their (N,) indices.
        """
        to_map = inverse(self.origin) @ pose
        queries = affine_map(points, to_map)
        indices = closest_points(self.surfels.points, queries, self._tree)
        return self.surfels.take(indices).moved(inverse(to_map)), indices

    def warps_at(self, indices: Tensor, pose: Array) -> Tensor:
        """Get the (N, 3) warps at (N,) `indices`, in the coordinates of `pose`."""
        return _turned(take_indices(self._warps, indices), inverse(pose) @ self.origin)


def _turned(warps: Tensor, pose: Array) -> Tensor:
    return affine_map(warps, pose * (1, 1, 1, 0))
