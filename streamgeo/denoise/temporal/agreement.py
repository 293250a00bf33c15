"""How far the past agrees with a frame, beyond what the frame's own noise explains.

A wrong pose, a rolling shutter or a slow drift all leave gaps that noise would not. If a gap's
variance is the noise's plus the past's own error, the best weight for the past is noise over gap.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate

from streamgeo import kernels
from streamgeo.core.intrinsics import Intrinsics
from streamgeo.graph.depth_grid import DepthGrid, measure_spectrum
from streamgeo.kernels.facets import BLOCK, Facets
from streamgeo.kernels.formulas import at_least, at_most, dot, magnitude, safe_divide, sqrt, where
from streamgeo.kernels.pointwise import pointwise
from streamgeo.kernels.sampling import stratified_indices

# In deviations: a gap counts for no more than the first, and past the second for nothing.
_CLIP, _OTHER_SURFACE = 4.0, 12.0
# Blocks to a side of the cells over which wide gaps, and the variance of the rest, are averaged.
_WIDE, _LOCAL = 5, 3
# A camera is moving, whatever its poses say, if a motion explains this fraction of the gaps.
_EXPLAINED = 0.08
_NEIGHBORS = 8
# Makes up for the gap that so few neighbours share by chance.
_SLACK = 1 + 2.5 / _NEIGHBORS


class Agreement(NamedTuple):
    """
    Attributes:
        gaps: (N,) in metres, less the part that is the past's error.
        trust: (N,) from 0 to 1, the fraction of its move towards the past that a point should
            make. None for all of it.
        spectrum: The noise that a depth frame still has where the past is not trusted.
    """

    gaps: Tensor
    trust: Tensor | None
    spectrum: list[float] | None = None


def agree_on_image(
    grid: DepthGrid,
    camera: Intrinsics,
    views: Tensor,
    gaps: Tensor,
    support: Tensor,
    noise: float,
    has_moved: bool,
) -> Agreement:
    """Compare (N,) `gaps` with a depth frame's noise spectrum. `noise` is theirs, in 1 / metres.

    A camera at rest is trusted. Once it moves, gaps wider than about 60 pixels are the past's
    error: its pose, its rolling shutter and its lens's bias all act at that scale.
    """
    inverse, weights, scales = _in_inverse_depth(views, grid.depths, gaps, support, noise)
    nodes = grid.blocks_of_points()
    sums = torch.stack([nodes.bincount(v, grid.blocks[0].numel()) for v in (weights, inverse)])
    counts, means = sums.view(2, *grid.blocks.shape[1:])
    means = means / counts.clamp(min=1)
    if not has_moved and _explained_by_motion(grid, camera, means, counts) < _EXPLAINED:
        return Agreement(gaps, None)
    wide = _smoothed(means, counts, _WIDE)
    rest = (means - wide).square()
    finest, *_, widest = spectrum = measure_spectrum(grid.windows)
    # Fine grain averages out within a block.
    expected = widest**2 - 0.8 * finest**2
    trust = (expected / (_smoothed(rest, counts, _LOCAL) + 1e-30)).clamp_(max=1)
    wide, trust = (field.flatten().index_select(0, nodes) for field in (wide, trust))
    return Agreement(gaps.addcmul(wide, scales, value=-1), trust, spectrum)


def agree_with_neighbors(views: Tensor, gaps: Tensor, support: Tensor, noise: Tensor) -> Agreement:
    """Compare (N,) `gaps` among neighbours, whose noise is their own but whose errors are shared.

    (N,) `noise` is the gaps' typical size at each point, in metres.
    """
    near = kernels.nearest_neighbors(views, _NEIGHBORS)[0]
    weight, first, second = kernels.neighbor_mean(_moments(gaps, support, noise)[0], near).T
    mean, square = first / (weight + 1e-6), second / (weight + 1e-6)
    sample = stratified_indices(len(views), 2048, views.device)
    variance = (square - mean.square())[sample].where(weight[sample] > 0.9, torch.nan).nanmedian()
    shared = kernels.neighbor_mean(mean.square(), near)
    trust = (_SLACK * variance / (variance + 2 * shared)).nan_to_num_().clamp_(0, 1)
    return Agreement(gaps, trust.square_())


def _explained_by_motion(
    grid: DepthGrid, camera: Intrinsics, gaps: Tensor, counts: Tensor
) -> float:
    """Find the fraction of the variance of the blocks' (H, W) `gaps` that a small motion gives."""
    sample = stratified_indices(gaps.numel(), 2048, gaps.device)
    facets = Facets(*grid.windows[1].flatten(1)[:, sample])
    x = (sample % gaps.shape[1] * BLOCK - camera.cx) / camera.fx
    y = (sample // gaps.shape[1] * BLOCK - camera.cy) / camera.fy
    across, down = facets.slope_x * camera.fx, facets.slope_y * camera.fy
    # A point p on this plane has plane . p = 1.
    plane = torch.stack([across, down, facets.value - across * x - down * y], dim=1)
    rays = torch.stack([x, y, torch.ones_like(x)], dim=1)
    rates = torch.cat([plane * facets.value[:, None], rays.cross(plane, dim=1)], dim=1)
    # A facet across a depth edge has no true slope.
    is_plane = (facets.misfit < 9 * facets.misfit.median()) & (
        counts.flatten()[sample] > BLOCK**2 / 2
    )
    table = (torch.cat([rates, gaps.flatten()[sample, None]], dim=1) * is_plane[:, None]).double()
    products = (table.T @ table).cpu().numpy()
    motion = np.linalg.lstsq(products[:6, :6], products[:6, 6], rcond=1e-9)[0]
    return float(motion @ products[:6, 6] / (products[6, 6] + 1e-30))


def _smoothed(values: Tensor, weights: Tensor, cell: int) -> Tensor:
    """Average (H, W) `values` under a bell whose deviation is about 1.5 `cell`s."""
    sums = avg_pool2d(torch.stack([values * weights, weights])[None], cell, ceil_mode=True)
    for _ in range(3):
        sums = avg_pool2d(sums, 3, stride=1, padding=1)
    total, weight = interpolate(sums, values.shape, mode="bilinear")[0]
    return total / (weight + 0.1)


@pointwise
def _in_inverse_depth(view: Any, depth: Any, gap: Any, support: Any, noise: Any) -> tuple[Any, ...]:
    """Give the weighted gap in 1 / metres, its weight, and the metres in one of those."""
    scale = sqrt(dot(view, view)) * depth
    gap = safe_divide(gap, scale)
    weight = where((magnitude(gap) < _OTHER_SURFACE * noise) & (support > 0), 1.0, 0.0)
    return at_most(at_least(gap, 0 - _CLIP * noise), _CLIP * noise) * weight, weight, scale


@pointwise
def _moments(gap: Any, support: Any, noise: Any) -> tuple[Any, ...]:
    gap = safe_divide(gap, noise)
    weight = where((magnitude(gap) < _OTHER_SURFACE) & (support > 0), 1.0, 0.0)
    gap = at_most(at_least(gap, -_CLIP), _CLIP) * weight
    return ((weight, gap, gap * gap),)
