"""Each point's place among spheres about the mean, which neither rows nor axes change."""

import torch
from torch import Tensor

from streamgeo.kernels.dispatch import primitive

SHELLS = 256


@primitive
def shell_places(points: Tensor) -> Tensor:
    """Find the (N,) float32 distances from the mean, in units of their RMS over `SHELLS`."""
    # Sums in float64 differ with their order by far less than float32 resolves.
    offsets = (points - points.mean(dim=0, dtype=torch.float64)).float()
    squares = offsets.square().sum(dim=1)
    return squares.sqrt() * (SHELLS / (squares.mean(dtype=torch.float64).sqrt() + 1e-30)).float()
