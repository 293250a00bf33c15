"""The persistence of a scan's height map, by which a place is found again."""

import math

import numpy as np
import torch
from torch import Tensor

from streamgeo.core.frame import Frame
from streamgeo.core.tensors import Array
from streamgeo.geometry.placement import level_axes
from streamgeo.kernels.cpu.peaks import sweep_peaks
from streamgeo.kernels.devices import upload
from streamgeo.kernels.ground import Grid, cell_floors, grid_places

_REACH, _CELL = 80, 1.0
_RANGES = np.arange(0, _REACH + 1, 4.0)
_LEVELS = np.array([0, 0.75, 1.5, 3, 6, 12])


def height_persistence(frame: Frame) -> tuple[tuple[Tensor], Tensor]:
    """Describe a scan by the islands that rise as a level falls through its 1 m height map.

    Returns:
        The (M, 2) diagram of the peaks, each the level at which it joins a higher one and its own,
        the longest bar first. And a (252,) signature of two images over range and height, as square
        roots: the peaks weighted by their persistence, and the volume that the islands fill.
    """
    heights, ranges = _height_map(frame)
    cells, saddles = sweep_peaks(heights)
    levels = heights.ravel()[cells]
    bars = levels - saddles
    by_range, by_level = _soft_bins(ranges[cells], _RANGES).T, _soft_bins(levels, _LEVELS)
    images = np.sqrt([by_range * weights @ by_level for weights in (bars, levels)])
    order = np.argsort(-bars, kind="stable")[: np.count_nonzero(bars)]
    diagram = torch.from_numpy(np.column_stack([saddles, levels])[order])
    signature = torch.from_numpy(images.ravel()).float()
    return (upload(diagram, frame.device),), upload(signature, frame.device)


def _height_map(frame: Frame) -> tuple[Array, Array]:
    """The top of each cell above the ground's level, 0 if empty, and its flat (X Y,) range."""
    side, axes = int(2 * _REACH / _CELL) + 2, level_axes(frame.sensor.up)
    grid = Grid(frame.sensor.viewpoint, axes, _CELL, math.inf, np.full(2, -side / 2), (side, side))
    # The cells follow the scan's own long axis, so that they turn with it.
    offsets = (frame.points - torch.tensor(grid.origin, device=frame.device)).double()
    (xx, xy), (_, yy) = axes[:2] @ (offsets.T @ offsets).cpu().numpy() @ axes[:2].T
    angle = round(math.atan2(2 * xy, xx - yy) / 2, 7)
    cos, sin = math.cos(angle), math.sin(angle)
    # Upside down, so that a cell's floor is its top.
    grid = grid._replace(axes=np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, -1]]) @ axes)
    level = torch.zeros(grid.shape, device=frame.device)
    tops = -cell_floors(grid_places(frame.points, grid), level)[..., 0].cpu().double().numpy()
    ranges = np.hypot(grid.middles(0)[:, None], grid.middles(1))
    seen = np.isfinite(tops) & (ranges < _REACH)
    near = tops[seen & (ranges < ranges[seen].min(initial=_REACH) + 10)]
    ground = np.quantile(near, 0.2) if len(near) else 0
    return np.where(seen, np.maximum(tops - ground, 0) + 0.25, 0), ranges.ravel()


def _soft_bins(values: Array, bins: Array) -> Array:
    """(N, B) each value split between the two bins beside it, so that nothing jumps."""
    places = np.interp(values, bins, np.arange(len(bins)))
    return np.maximum(1 - np.abs(places[:, None] - np.arange(len(bins))), 0)
