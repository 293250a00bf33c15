"""Filling the small holes of a depth frame.

The depth prior costs nothing on a quadric in inverse depth. So a hole is filled with the quadric
through its rim, if that explains the rim to within the noise, as it cannot across a depth edge.
"""

from functools import partial

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import pad, pixel_shuffle

from streamgeo import kernels
from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.tensors import true_indices
from streamgeo.core.threads import serial_torch
from streamgeo.denoise.depth.denoiser import restore, spectrum_of
from streamgeo.graph.depth_grid import depth_grid
from streamgeo.kernels.facets import BLOCK
from streamgeo.kernels.placement import affine_map

DEFAULT_SIZE = 32
# Pixels around a hole that its surface is fitted to.
_RIM = 3
# The most that a rim may miss its quadric by, overall and at any pixel: in units of the noise,
# plus a fraction of a pixel's width for the shape of a clean surface.
_MISFIT, _WORST_MISFIT, _SHAPE = 1.5, 4.0, 0.3
_ALL_SIDES = np.ones((3, 3), bool)


def check_size(size: int) -> int:
    """Check the width in pixels of the largest hole to fill, and return it."""
    return options.integer("size", size, most=256)


@serial_torch
def fill_holes(frame: Frame, size: int = DEFAULT_SIZE) -> Frame:
    """Add a point for each pixel of the holes up to `size` pixels across that lie in one surface.

    The (N,) attribute `filled` marks the new points, whose other attributes are those of the
    nearest measured point. Points come out in the order of their pixels. A frame that no longer
    has most of its pixels, as after `voxel_downsample`, gains none.
    """
    size, camera = check_size(size), frame.sensor.intrinsics
    if camera is None and len(frame):
        raise InputError(
            f"fill_holes needs a depth camera's pixels, and frame {frame.sequence} has no "
            "intrinsics. Make it with sg.from_depth, or use ops.upsample for other clouds."
        )
    marks = frame.attrs.get("filled", torch.zeros_like(frame.index, dtype=torch.bool))
    grid, frame = depth_grid(frame), frame.replace(attrs={**frame.attrs, "filled": marks})
    if grid is None or camera is None:
        return frame
    spectrum = spectrum_of(frame, grid)
    # The pixels beside a hole are the noisiest, and would pass for an edge.
    blocks = (restore(frame, grid, spectrum) or grid).blocks
    image = pixel_shuffle(blocks, BLOCK)[0, : camera.height, : camera.width]
    pixels, holes, boxes = _small_holes(image, size)
    inverse = _inpainted(image, pixels, holes, boxes, spectrum[0], camera.fx)
    pixels, inverse = pixels[inverse > 0], inverse[inverse > 0]
    if len(pixels) == 0:
        return frame
    rays = pad(frame.points.new_tensor(camera.rays(pixels.cpu().numpy())), (0, 1), value=1.0)
    return _with_pixels(frame, pixels, affine_map(rays / inverse[:, None], frame.sensor.pose))


def _small_holes(image: Tensor, size: int) -> tuple[Tensor, Tensor, Tensor]:
    """Find the enclosed holes of an (H, W) image that are at most `size` pixels across.

    Returns:
        Their (M,) pixels, the (M,) hole of each, and the holes' (K, 4) top, bottom, left and right.
    """
    labels, _ = ndimage.label((image == 0).cpu().numpy(), _ALL_SIDES)
    spans = [(y.start, y.stop, x.start, x.stop) for y, x in ndimage.find_objects(labels)]
    boxes = np.array(spans, np.int64).reshape(-1, 4)
    starts, stops = boxes[:, ::2], boxes[:, 1::2]
    is_small = ((stops - starts <= size) & (starts > 0) & (stops < labels.shape)).all(axis=1)
    numbers = np.r_[-1, np.where(is_small, is_small.cumsum() - 1, -1)]
    missing = np.flatnonzero(labels)
    holes = numbers[labels.ravel()[missing]]
    put = partial(torch.as_tensor, device=image.device)
    return put(missing[holes >= 0]), put(holes[holes >= 0]), put(boxes[is_small])


def _inpainted(
    image: Tensor, pixels: Tensor, holes: Tensor, boxes: Tensor, noise: float, focal: float
) -> Tensor:
    """Give the (M,) inverse depths of the holes' pixels; 0 where the rim is not one surface."""
    width = image.shape[1]
    y, x = pixels // width, pixels % width
    ring = torch.tensor([(a, b) for a in (-1, 0, 1) for b in (-1, 0, 1) if a or b])
    down, right = torch.cat([ring, ring * _RIM]).to(image.device).T
    around = pad(image, (_RIM,) * 4)[y[:, None] + down + _RIM, x[:, None] + right + _RIM]
    inner, step = around.nonzero(as_tuple=True)
    values, owners = around[inner, step].double(), holes[inner]

    centres = (boxes[:, ::2] + boxes[:, 1::2] - 1) / 2
    radii = (boxes[:, 1::2] - boxes[:, ::2]) / 2 + _RIM

    def terms(rows: Tensor, columns: Tensor, of: Tensor) -> Tensor:
        v, u = ((torch.stack([rows, columns], dim=1) - centres[of]) / radii[of]).double().T
        return torch.stack([torch.ones_like(u), u, v, u * u, u * v, v * v], dim=1)

    def totals(terms: Tensor) -> Tensor:
        return terms.new_zeros(len(boxes), *terms.shape[1:]).index_add_(0, owners, terms)

    rim = terms(y[inner] + down[step], x[inner] + right[step], owners)
    normal = totals(rim[:, :, None] * rim[:, None])
    counts = normal[:, 0, 0].clone()
    # A thin ring hardly fixes the curvature, and its noise would raise a dome.
    normal.diagonal(dim1=1, dim2=2)[:, 1:] += counts[:, None] * rim.new_tensor(
        [1e-6] * 2 + [0.01] * 3
    )
    quadrics = torch.linalg.solve_ex(normal, totals(rim * values[:, None])).result
    misses = ((rim * quadrics[owners]).sum(dim=1) - values).abs()
    worst = counts.new_zeros(len(boxes)).scatter_reduce_(0, owners, misses, "amax")
    allowed = noise + _SHAPE * quadrics[:, 0] / focal
    fits = (totals(misses**2) < counts * (_MISFIT * allowed) ** 2) & (
        worst < _WORST_MISFIT * allowed
    )
    return (terms(y, x, holes) * quadrics[holes]).sum(dim=1).where(fits[holes], 0.0).float()


def _with_pixels(frame: Frame, pixels: Tensor, points: Tensor) -> Frame:
    """Add (M, 3) `points` at (M,) `pixels`, each with the attributes of the nearest point."""
    sources = torch.zeros_like(pixels)
    if len(frame.attrs) > 1:
        assert frame.grid is not None
        is_new = torch.zeros(frame.grid, dtype=torch.bool, device=frame.device).flatten()
        is_new[pixels] = True
        rim = true_indices((is_new.roll(1) | is_new.roll(-1))[frame.index])
        sources = rim[kernels.nearest_neighbors(frame.points[rim], 1, points)[0][:, 0]]
    index, order = torch.cat([frame.index, pixels]).sort(stable=True)
    whole = frame.select(torch.cat([torch.arange(len(frame), device=frame.device), sources])[order])
    return whole.replace(
        points=torch.cat([frame.points, points]).index_select(0, order),
        index=index,
        attrs={**whole.attrs, "filled": whole.attrs["filled"] | (order >= len(frame))},
    )
