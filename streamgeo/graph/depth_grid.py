"""A depth frame as a grid of facets in inverse depth, and the spectrum of its noise.

A stereo camera's noise is about level in inverse depth, and a plane is affine in it.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.results import Depends, Result
from streamgeo.kernels.facets import BLOCK, Facets, fit_facets, widen_facets
from streamgeo.kernels.placement import affine_map
from streamgeo.kernels.sampling import stratified_indices

# Each widening's step in blocks. They give windows of 4, 12, 28 and 60 pixels.
_WIDENINGS = (1, 2, 4)
# The wider a window, the fewer of its kind lie on one plane and show noise alone.
_QUANTILES = (0.5, 0.3, 0.2, 0.12)
# By window: the most that the noise can be over the flattest windows, and over the size before.
_MOST_OVER_FLATTEST, _MOST_GROWTH = {1: 5.0, 2: 2.5}, {2: 3.0, 3: 2.3}
# As a fraction of the inverse depth: well over float32's rounding.
_LEAST_NOISE = 2e-5

_MIN_POINTS = 1024
# Of the blocks that have any point. A sparser frame is better served by its nearest neighbours.
_MIN_FILL = 0.4
# Pixels that a point may lie off its ray.
_MAX_SLIP = 0.1
# The kernels take rows of whole vectors.
_ROW_MULTIPLE = 16


class DepthGrid(NamedTuple):
    """
    Attributes:
        blocks: (16, H, W) inverse depths in 1 / metres, as `kernels.facets` lays images out.
        places: (N,) where each point is in the flattened `blocks`.
        depths: (N,) float32 metres along the camera's axis.
        windows: (10, H, W) facets of ever wider squares of pixels.
    """

    blocks: Tensor
    places: Tensor
    depths: Tensor
    windows: tuple[Tensor, ...]

    def blocks_of_points(self) -> Tensor:
        """Give (N,) each point's place in the flattened H x W grid."""
        return self.places.int() % self.blocks[0].numel()


# The metric and the denoiser both need it.
DEPTH_GRID = Result("depth_grid", DepthGrid, Depends.POINTS, saved=False)
# The noise that a frame still has in places, after its quietest parts were averaged over time.
RAW_SPECTRUM = Result("raw_spectrum", list[float], Depends.WHOLE_FRAME, saved=False)


def depth_grid(frame: Frame) -> DepthGrid | None:
    """Lay a frame out on its camera's image; None unless its points fill their pixels densely.

    Cropping, removing outliers and `transform` keep a frame so. Voxels and sampling do not.
    """
    if (known := frame.result(DEPTH_GRID)) is not None:
        return known
    camera = frame.sensor.intrinsics
    if frame.sensor.kind != "depth" or camera is None or len(frame) < _MIN_POINTS:
        return None
    points = frame.points.detach()
    if not np.array_equal(frame.sensor.pose, np.eye(4)):
        points = affine_map(points, np.linalg.inv(frame.sensor.pose))
    if frame.depth is None and not (frame.grid and _is_on_rays(frame, points)):
        return None
    shape, table = _layout(camera.height, camera.width, frame.device)
    places, depths = table.index_select(0, frame.index), points[:, 2].float().contiguous()
    inverse = depths.reciprocal().nan_to_num_(posinf=0.0).clamp_(min=0)
    blocks = depths.new_zeros(shape)
    blocks.view(-1).scatter_(0, places, inverse)
    windows = fit_windows(blocks)
    fill = Facets(*windows[0]).fill
    pixels, occupied = torch.stack([fill.sum() * BLOCK**2, fill.count_nonzero()]).tolist()
    # Fewer pixels than points means that some share one, or lie behind the camera.
    if round(pixels) < len(frame) or pixels < _MIN_FILL * BLOCK**2 * occupied:
        return None
    return DepthGrid(blocks, places, depths, windows)


def fit_windows(blocks: Tensor) -> tuple[Tensor, ...]:
    """Fit facets to the squares of 4, 12, 28 and 60 pixels around each of (16, H, W) `blocks`."""
    windows = [fit_facets(blocks)]
    for step in _WIDENINGS:
        windows.append(widen_facets(windows[-1], step))
    return tuple(windows)


def measure_spectrum(windows: tuple[Tensor, ...]) -> list[float]:
    """Measure the noise's deviation from a plane in each size of window, in 1 / metres.

    White noise gives the same figure for all, and blobs a figure that grows up to their size.
    """
    own = Facets(*windows[0].flatten(1))
    whole = (own.fill >= own.fill.max().clamp(max=0.9)).nonzero()[:, 0]
    if len(whole) < 64:
        whole = own.fill.nonzero()[:, 0]
    whole = whole[stratified_indices(len(whole), 2048, whole.device)]
    misfits = torch.stack([Facets(*window).misfit.flatten()[whole] for window in windows])
    table = torch.cat([misfits.sqrt_(), own.value[None, whole]]).cpu().numpy()
    *rows, values = np.sort(table, axis=1)
    least = _LEAST_NOISE * values[len(values) // 2]
    levels = [row[int(quantile * len(row))] for row, quantile in zip(rows, _QUANTILES, strict=True)]
    # Noise is everywhere. If some windows are far flatter than that, the rest show shape.
    for size, most in _MOST_OVER_FLATTEST.items():
        uneven = rows[size][rows[size] > least]
        levels[size] = min(levels[size], most * uneven[len(uneven) // 25]) if len(uneven) else 0
    for size, most in _MOST_GROWTH.items():
        levels[size] = min(levels[size], most * levels[size - 1])
    levels[0] = min(levels[:2])
    return np.maximum.accumulate(np.maximum(levels, least)).tolist()


def check_spectrum(spectrum: Any) -> list[float]:
    """Check a noise spectrum that a user saved, and return it as a list."""
    levels = options.array("noise_spectrum", spectrum, (len(_QUANTILES),))
    if not (levels > 0).all():
        raise InputError(
            f"noise_spectrum must be positive, as frame.info['noise_spectrum'] is, not {levels}."
        )
    return levels.tolist()


def _is_on_rays(frame: Frame, points: Tensor) -> bool:
    """Tell by a sample whether (N, 3) `points`, in the camera's axes, are on their pixels."""
    camera = frame.sensor.intrinsics
    assert camera is not None
    sample = stratified_indices(len(frame), 128, frame.device)
    slopes = (points[sample, :2] / points[sample, 2:]).cpu().numpy()
    slip = np.abs(slopes - camera.rays(frame.index[sample].cpu().numpy())).max()
    return bool(slip * camera.fx < _MAX_SLIP)


@lru_cache(maxsize=8)
def _layout(height: int, width: int, device: torch.device) -> tuple[tuple[int, ...], Tensor]:
    """Give the shape of an image in blocks, and each pixel's (height * width,) place in it."""
    rows, columns = -(-height // BLOCK), -(-width // (BLOCK * _ROW_MULTIPLE)) * _ROW_MULTIPLE
    with torch.inference_mode(False):
        places = torch.arange(BLOCK**2 * rows * columns, device=device).view(-1, rows, columns)
        image = torch.nn.functional.pixel_shuffle(places, BLOCK)[0]
        return tuple(places.shape), image[:height, :width].flatten()
