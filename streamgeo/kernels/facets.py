"""Facets: the best planes through neighbourhoods of an image, on a grid of 4 x 4 pixel blocks.

An image in blocks is (16, ..., H, W): the pixels of each block, row by row, with 0 for none.
Facets are (10, ..., H, W), in the order of `Facets`. Merging facets gives exactly the plane that
their weighted pixels would. The numba forms take one image, whose W is a multiple of 16.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from streamgeo.kernels.dispatch import primitive
from streamgeo.kernels.formulas import at_least, magnitude, where

BLOCK = 4
# Added to the weights of a pixel's facets, so that one beyond a depth edge can still reach it.
_FAR_WEIGHT = 1e-3


class Facets(NamedTuple):
    """Lengths are in pixels.

    Attributes:
        fill: The fraction of the block's own pixels that have a value.
        x, y, value: The neighbourhood's mean; x and y from the block's centre.
        misfit: The variance of the values about the plane.
        xx, xy, yy: The covariance of the pixels' places.
    """

    fill: Tensor
    x: Tensor
    y: Tensor
    value: Tensor
    slope_x: Tensor
    slope_y: Tensor
    misfit: Tensor
    xx: Tensor
    xy: Tensor
    yy: Tensor


@primitive
def fit_facets(blocks: Tensor) -> Tensor:
    """Fit a facet to each block's own pixels."""
    x, y = pixel_offsets(blocks)
    weights = (blocks > 0).float()
    count = weights.sum(dim=0)
    mean = blocks.sum(dim=0) / count.clamp(min=1)
    sums = tuple(term.sum(dim=0) for term in pixel_moments(weights, x, y, blocks - mean))
    zero = torch.zeros_like(mean)
    return torch.stack(solve_facet((count / BLOCK**2, zero, zero, mean, zero, zero), sums))


@primitive
def widen_facets(facets: Tensor, step: int) -> Tensor:
    """Merge each facet evenly with the eight that lie `step` blocks away."""
    mine, theirs = facets.unbind(), _around(facets, step).unbind()
    edge = facet_edge(mine, theirs, *block_offsets(facets, step))
    sums = tuple(term.sum(dim=0) for term in edge_moments(theirs[0], theirs, edge))
    return torch.stack(solve_facet(mine, sums))


@primitive
def diffuse_facets(
    facets: Tensor, step: int, metric: Tensor, features: Tensor, signals: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Merge each facet with the eight `step` blocks away, as far as a local metric allows.

    Args:
        metric: (5, ..., H, W) the costs of an edge's squared height, change of slope and bend
            along it; the facet's weight as a neighbour; and its further weight for itself.
        features: (F, ..., H, W) whose squared differences add to an edge's cost.
        signals: (C, ..., H, W) to average under the same weights.
    Returns:
        The facets, the sums of their weights, and the signals.
    """
    mine, theirs = facets.unbind(), _around(facets, step).unbind()
    x, y = block_offsets(facets, step)
    edge = facet_edge(mine, theirs, x, y)
    unlike = (_around(features, step) - features[:, None]).square().sum(dim=0)
    weights = edge_weight(edge, metric.unbind(), unlike) * _around(metric[3:4], step)[0]
    weights = (weights + ((x == 0) & (y == 0)) * metric[4]) * theirs[0]
    sums = tuple(term.sum(dim=0) for term in edge_moments(weights, theirs, edge))
    means = (_around(signals, step) * weights).sum(dim=1) / (sums[0] + 1e-12)
    return torch.stack(solve_facet(mine, sums)), sums[0], means


@primitive
def blend_facets(blocks: Tensor, planes: Tensor, rules: Tensor, pixels: Any = None) -> Tensor:
    """Move each pixel onto the planes of the nine nearest blocks, of those that pass near it.

    Args:
        planes: (3, ..., H, W) the value at the block's centre, and the slopes in x and y.
        rules: (3, ..., H, W) the weight of the block's plane; the cost to its pixels of a squared
            gap to a plane; and the weight that they give their own values.
        pixels: For training: which of each block's 16 the `blocks` hold.
    """
    plane, weights = _around(planes, 1)[:, :, None], _around(rules[:1], 1)[0, :, None]
    x, y = (offsets[pixels or slice(None)] for offsets in pixel_offsets(blocks))
    block_x, block_y = (offsets[:, None] for offsets in block_offsets(planes, 1))
    x, y = x - block_x, y - block_y
    gaps, trust = plane_gap(plane.unbind(), x, y, blocks, rules[1])
    weights = weights * trust * nearness(x, y)
    moves = (weights * gaps).sum(dim=0) / (weights.sum(dim=0) + rules[2])
    return (blocks + moves) * (blocks > 0)


# The rest of the arithmetic is in the language of `formulas`, and serves the numba forms too.


def pixel_moments(weight: Any, x: Any, y: Any, height: Any) -> Any:
    """Give one pixel's terms of the ten sums that `solve_facet` takes."""
    wx, wy, wh = weight * x, weight * y, weight * height
    return weight, wx, wy, wh, wx * x, wx * y, wy * y, wx * height, wy * height, wh * height


def facet_edge(mine: Any, theirs: Any, x: Any, y: Any) -> Any:
    """Give the offset to their mean, its height over my plane, and the change of slope."""
    x, y = theirs[1] - mine[1] + x, theirs[2] - mine[2] + y
    height = theirs[3] - mine[3] - mine[4] * x - mine[5] * y
    return x, y, height, theirs[4] - mine[4], theirs[5] - mine[5]


def edge_weight(edge: Any, metric: Any, unlike: Any) -> Any:
    """Weigh an edge. Its height is taken along the mean slope, and so is 0 on any quadric."""
    x, y, height, turn_x, turn_y = edge
    bend = turn_x * x + turn_y * y
    height = height - bend * 0.5
    cost = metric[0] * height * height + metric[1] * (turn_x * turn_x + turn_y * turn_y)
    root = 1 / (1 + cost + metric[2] * bend * bend + unlike)
    return root * root * root


def edge_moments(weight: Any, theirs: Any, edge: Any) -> Any:
    """Give the `pixel_moments` of all their pixels at once, as heights over my plane."""
    x, y, height, turn_x, turn_y = edge
    misfit, xx, xy, yy = theirs[6], theirs[7], theirs[8], theirs[9]
    xh, yh = xx * turn_x + xy * turn_y, xy * turn_x + yy * turn_y
    hh = misfit + turn_x * xh + turn_y * yh
    m = pixel_moments(weight, x, y, height)
    return (
        *(m[0], m[1], m[2], m[3]),
        *(m[4] + weight * xx, m[5] + weight * xy, m[6] + weight * yy),
        *(m[7] + weight * xh, m[8] + weight * yh, m[9] + weight * hh),
    )


def solve_facet(base: Any, sums: Any) -> Any:
    """Fit a facet to sums of `pixel_moments`, taken about the mean and plane of the facet `base`.

    Heights over a nearby plane are small, so float32 keeps the misfit of a steep surface.
    """
    scale = 1 / (sums[0] + 1e-12)
    x, y, h = sums[1] * scale, sums[2] * scale, sums[3] * scale
    xx, xy, yy = sums[4] * scale - x * x, sums[5] * scale - x * y, sums[6] * scale - y * y
    xh, yh, hh = sums[7] * scale - x * h, sums[8] * scale - y * h, sums[9] * scale - h * h
    # Pixels in a line fix no slope across it.
    ridge = 1e-4 * (xx + yy + 10)
    inverse = 1 / ((xx + ridge) * (yy + ridge) - xy * xy)
    turn_x, turn_y = (
        ((yy + ridge) * xh - xy * yh) * inverse,
        ((xx + ridge) * yh - xy * xh) * inverse,
    )
    misfit = hh - turn_x * (xh + ridge * turn_x) - turn_y * (yh + ridge * turn_y)
    return (
        *(base[0], base[1] + x, base[2] + y, base[3] + h + base[4] * x + base[5] * y),
        *(base[4] + turn_x, base[5] + turn_y, at_least(misfit, 0.0), xx, xy, yy),
    )


def plane_gap(plane: Any, x: Any, y: Any, value: Any, cost: Any) -> Any:
    """Give the gap from a pixel's value to a plane, and how far the pixel trusts that plane."""
    gap = plane[0] + plane[1] * x + plane[2] * y - value
    root = 1 / (1 + gap * gap * cost)
    return gap, root * root


def nearness(x: Any, y: Any) -> Any:
    """Weigh a block by a pixel's offset from its centre, so that blends have smooth slopes."""
    return quadratic_spline(x * (1 / BLOCK)) * quadratic_spline(y * (1 / BLOCK)) + _FAR_WEIGHT


def quadratic_spline(t: Any) -> Any:
    rim = at_least(1.5 - magnitude(t), 0.0)
    return where(magnitude(t) < 0.5, 0.75 - t * t, rim * rim * 0.5)


def _grid(like: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """Give the x and y of a square's cells from its centre, shaped to broadcast over `like`."""
    cells = torch.arange(side * side, device=like.device).view(-1, *[1] * (like.ndim - 1))
    return cells % side - (side - 1) / 2, cells // side - (side - 1) / 2


def pixel_offsets(like: Tensor) -> tuple[Tensor, Tensor]:
    return _grid(like, BLOCK)


def block_offsets(like: Tensor, step: int) -> tuple[Tensor, Tensor]:
    x, y = _grid(like, 3)
    return x * (BLOCK * step), y * (BLOCK * step)


class _Around(torch.autograd.Function):
    """From (C, ..., H, W) to (C, 9, ..., H, W): each cell and the eight `step` away, or zeros.

    Autograd's own gradient of nine slices would fill nine whole tensors.
    """

    @staticmethod
    def forward(context: Any, grid: Tensor, step: int) -> Tensor:
        context.step = step
        return torch.stack(_shifts(pad(grid, (step,) * 4), step), dim=1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        total = pad(torch.zeros_like(gradient[:, 0]), (context.step,) * 4)
        shifts = _shifts(total, context.step)
        for shift, part in zip(shifts, gradient.unbind(dim=1), strict=True):
            shift.add_(part)
        return shifts[4], None


def _shifts(padded: Tensor, step: int) -> list[Tensor]:
    height, width = (side - 2 * step for side in padded.shape[-2:])
    starts = range(0, 3 * step, step)
    return [padded[..., y : y + height, x : x + width] for y in starts for x in starts]


_around = _Around.apply
