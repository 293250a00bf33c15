"""From depth pixels to points."""

import numpy as np
import torch
from torch import Tensor

from streamgeo.kernels.devices import upload
from streamgeo.kernels.dispatch import primitive


@primitive
def deproject(rays: Tensor, steps: Tensor) -> tuple[Tensor, Tensor]:
    """Scale (P, 3) float32 `rays` by (P,) uint16 `steps`, but for 0 and 65535.

    The steps are on the CPU wherever the rays are: they are the least that can cross to a GPU.

    Returns:
        (N, 3) points, and (N,) the pixels that they came from.
    """
    # Counting here spares the host a wait for the GPU. Adding 1 wraps 65535 round to 0.
    count = int(np.count_nonzero(steps.numpy() + np.uint16(1) > 1))
    wide = upload(steps, rays.device).int()
    pixels = torch.nonzero_static(wide % 65535, size=count)[:, 0]
    return (rays * wide[:, None]).index_select(0, pixels), pixels


@primitive
def depths_on_rays(
    points: Tensor, pixels: Tensor, rays: Tensor, fx: float, fy: float
) -> Tensor | None:
    """Make the (P,) depth image of (N, 3) float32 points that are still where a camera saw them.

    That is, their (N,) `pixels` rise, and each is less than a pixel from its own of the (P, 3)
    `rays`, whose z is 1. Otherwise the result is None.
    """
    if len(pixels) and (pixels[0] < 0 or pixels[-1] >= len(rays) or (pixels.diff() <= 0).any()):
        return None
    depths = points[:, 2]
    astray = (points - rays[pixels] * depths[:, None]).abs()
    if (torch.maximum(astray[:, 0] * fx, astray[:, 1] * fy) >= depths).any():
        return None
    return depths.new_zeros(len(rays)).index_copy_(0, pixels, depths)


@primitive
def pixel_neighbors(pixels: Tensor, width: int, height: int, steps: Tensor) -> Tensor:
    """Find (N, k) int32 indices of the points (k, 2) `steps` down and right of (N,) `pixels`.

    Where there is no such point, a point is its own neighbour. `steps` is on the CPU.
    """
    margin = int(steps.abs().max())
    stride = width + margin
    places = (pixels + pixels // width * margin + margin * (stride + 1)).int()
    own = torch.arange(len(pixels), dtype=torch.int32, device=pixels.device)
    image = own.new_full(((height + 2 * margin + 1) * stride,), -1).index_put_((places,), own)
    shifts = upload((steps[:, 0] * stride + steps[:, 1]).int(), pixels.device)
    found = image[places[:, None] + shifts]
    return torch.where(found < 0, own[:, None], found)
