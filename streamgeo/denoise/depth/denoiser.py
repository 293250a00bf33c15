"""Denoising a depth frame under the multi-scale prior."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from streamgeo.core.frame import Frame
from streamgeo.core.results import NOISE_SPECTRUM
from streamgeo.core.tensors import take_indices
from streamgeo.denoise.depth.prior import DepthPrior, Restored
from streamgeo.geometry.placement import from_sensor
from streamgeo.graph.depth_grid import RAW_SPECTRUM, DepthGrid, measure_spectrum
from streamgeo.graph.features import weighted_attributes
from streamgeo.graph.knn import own_graph
from streamgeo.kernels.devices import Replicas
from streamgeo.kernels.facets import BLOCK, Facets
from streamgeo.kernels.formulas import (
    align_sign,
    at_least,
    at_most,
    choose,
    dot,
    magnitude,
    sqrt,
    unit,
)
from streamgeo.kernels.placement import moved_along
from streamgeo.kernels.pointwise import pointwise
from streamgeo.kernels.sampling import stratified_indices

SHIPPED = Path(__file__).with_name("prior.safetensors")

# A point further from its block's plane than this many times the noise is on something smaller.
_ON_PLANE = 4.0
# As a fraction of a pixel's width. Cameras' grain is several times this, so a frame with less is
# taken to be exact, and its waves to be shape.
_CLEAN_GRAIN = 0.07
# As a fraction of the depth. A point with more error than this is too far off to be measured.
_LONGEST_MOVE = 0.1
# In pixels. With a shorter focal length most windows span several things, which swell the spectrum.
_COARSE_FOCAL = 115.0


def denoise_depth(frame: Frame, grid: DepthGrid, *, strength: float = 1.0) -> Frame:
    """Move each point of a frame, laid out as `grid`, along its ray onto the restored surface.

    `strength` scales the noise that is assumed, which is the frame's `noise_spectrum` if it has
    one. `info["noise"]` is the mean error that the points had, and `info["moved"]` their mean
    move, in metres.
    """
    spectrum = spectrum_of(frame, grid)
    restored = restore(frame, grid, spectrum, strength)
    if restored is None:
        return frame.replace(noise=spectrum[0] * _usual_depth(grid) ** 2, moved=0.0)
    views = from_sensor(frame).float()
    inverse = take_indices(restored.blocks.view(-1), grid.places)
    stretch, moves = _along_rays(views, grid.depths, inverse)
    normals = frame.attrs.get("normals")
    if normals is not None:
        normals = _normals(frame, grid, restored, normals)
    error, moved = torch.stack([_mean_error(views, grid, restored), moves.mean()]).tolist()
    frame = frame.moved(moved_along(frame.points, views, stretch), normals=normals)
    return frame.replace(noise=error, moved=moved, noise_spectrum=None, raw_spectrum=None)


def spectrum_of(frame: Frame, grid: DepthGrid) -> list[float]:
    """Get the frame's noise spectrum, or measure it."""
    known = frame.result(NOISE_SPECTRUM) or frame.result(RAW_SPECTRUM)
    return known or measure_spectrum(grid.windows)


def restore(
    frame: Frame, grid: DepthGrid, spectrum: list[float], strength: float = 1.0
) -> Restored | None:
    """Run the prior on a frame's `grid`; None if the frame is clean already."""
    camera = frame.sensor.intrinsics
    assert camera is not None
    if spectrum[0] * camera.fx * _usual_depth(grid) < _CLEAN_GRAIN:
        return None
    strength *= min(camera.fx / _COARSE_FOCAL, 1.0)
    levels = grid.blocks.new_tensor(spectrum)[:, None, None] * strength
    prior = _shipped().on(frame.device)
    return prior(grid.blocks, grid.windows, levels, camera.fx, guides=_guides(frame, grid))


def _mean_error(views: Tensor, grid: DepthGrid, restored: Restored) -> Tensor:
    """Estimate the mean metres by which the (N, 3) `views` were off along their rays."""
    sample = stratified_indices(len(views), 4096, views.device)
    noise = restored.noise.view(-1)[grid.places[sample] % restored.noise.numel()]
    scales = grid.depths[sample] * views[sample].norm(dim=1)
    # A few false matches tens of metres away would decide a plain mean.
    return (noise * scales.clamp(max=4 * scales.kthvalue(int(0.95 * len(scales))).values)).mean()


def _usual_depth(grid: DepthGrid) -> float:
    depths = grid.depths
    return float(depths[stratified_indices(len(depths), 256, depths.device)].median())


@cache
def _shipped() -> Replicas:
    return Replicas(DepthPrior.opened(SHIPPED))


def _guides(frame: Frame, grid: DepthGrid) -> Tensor | None:
    """Average the attributes of the frame's metric, scaled by it, over each block: (A, H, W)."""
    if not frame.metric_attrs or not len(values := weighted_attributes(*own_graph(frame))):
        return None
    counts = Facets(*grid.windows[0]).fill * BLOCK**2
    sums = values.new_zeros(len(values), counts.numel()).index_add_(
        1, grid.blocks_of_points(), values
    )
    # Blocks differ by more than the neighbouring points that the metric was scaled for.
    return sums.view(-1, *counts.shape) / (2 * counts.clamp(min=1))


def _normals(frame: Frame, grid: DepthGrid, restored: Restored, earlier: Tensor) -> Tensor:
    """Give each point its block's (N, 3) normal, facing as the `earlier` did, which a few keep."""
    camera = frame.sensor.intrinsics
    assert camera is not None
    value, slope_x, slope_y = restored.planes
    y, x = (torch.arange(n, device=value.device) * BLOCK + (BLOCK - 1) / 2 for n in value.shape)
    ahead = value - slope_x * (x - camera.cx) - slope_y * (y[:, None] - camera.cy)
    normals = torch.stack([slope_x * camera.fx, slope_y * camera.fy, ahead], dim=2).flatten(0, 1)
    normals = normals @ normals.new_tensor(np.linalg.inv(frame.sensor.pose[:3, :3]))
    is_flat = Facets(*grid.windows[0]).misfit < (_ON_PLANE * restored.noise) ** 2
    normals = take_indices(normals * is_flat.view(-1, 1), grid.blocks_of_points())
    return _facing(normals, earlier)[0]


@pointwise
def _along_rays(view: Any, depth: Any, inverse: Any) -> tuple[Any, ...]:
    """Give the move as a fraction of the range, and its length in metres."""
    ratio = at_most(at_least(inverse * depth, 1 - _LONGEST_MOVE), 1 + _LONGEST_MOVE)
    stretch, length = 1 / ratio - 1, sqrt(dot(view, view))
    return stretch, magnitude(stretch) * length


@pointwise
def _facing(normal: Any, earlier: Any) -> tuple[Any]:
    return (choose(dot(normal, normal) > 0, align_sign(unit(normal), earlier), earlier),)
