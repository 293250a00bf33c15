"""Exact neighbour search that uses a depth image's pixel order."""

from torch import Tensor

from streamgeo.core.intrinsics import Intrinsics
from streamgeo.core.tensors import Array
from streamgeo.kernels.dispatch import primitive


@primitive
def search_image(
    points: Tensor, k: int, pixels: Tensor, camera: Intrinsics, pose: Array
) -> tuple[Tensor, Tensor] | None:
    """Find what `nearest_neighbors` would for (N, 3) points that came from (N,) `pixels`, N > k.

    The pixels are a hint, which is checked.

    Args:
        pose: (4, 4) from the camera's coordinates to those of the points.
    Returns:
        None if the hint is wrong or does not help, or if this device has no use for it.
    """
    return None
