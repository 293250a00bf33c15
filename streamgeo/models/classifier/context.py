"""An object's surroundings as a network's input: zeros for whatever is not known."""

import torch
from torch import Generator, Tensor

from streamgeo.geometry.splitting import surroundings as around

WIDTH, POINT_WIDTH = around.WIDTH, 4


def context_of(surroundings: Tensor) -> Tensor:
    """Scale (B, `WIDTH`) `surroundings` to about 1, and make them blind to left and right."""
    context = surroundings.float().clone()
    context[:, around.CLEARANCE].clamp_(-0.5, 4)
    context[:, around.RANGE] = context[:, around.RANGE].div(5).log1p()
    context[:, around.HEADROOM].clamp_(0, 1.5)
    for first in (around.HIDDEN, around.CONTINUED):
        context[:, first : first + 2] = context[:, first : first + 2].sort(dim=1).values
    return context


def point_context(clouds: Tensor, sizes: Tensor, context: Tensor) -> Tensor:
    """Give each point its height above the ground and below the top, and its place by the ray.

    Args:
        clouds: (B, P, 3) in units of their (B, 1) `sizes`, seen along +y.
    Returns:
        (B, P, `POINT_WIDTH`).
    """
    x, y, z = clouds.unbind(dim=2)
    has_ground, clearance, has_view = context[:, : around.RANGE, None].unbind(dim=1)
    low, high = z.amin(dim=1, keepdim=True), z.amax(dim=1, keepdim=True)
    heights = ((z - low) * sizes + clearance).clamp(max=4) * has_ground
    depths = ((high - z) * sizes).clamp(max=2)
    return torch.stack([heights, depths, x.abs() * has_view, y * has_view], dim=1).mT


def partly_forgotten(context: Tensor, generator: Generator) -> Tensor:
    """Drop the ground or the view from some rows, so that a network can do without either."""
    chances = torch.rand(len(context), 1, generator=generator)
    is_view = torch.arange(WIDTH) >= around.HAS_VIEW
    return context * torch.where(is_view, (chances > 0.18), (chances < 0.03) | (chances > 0.22))
