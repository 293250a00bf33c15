"""Finding the pixels of a depth image that hang between a near and a far surface.

Inverse depth is affine on a plane, however steep, and a stereo camera's noise is level in it. So
the surfaces on either side of a pixel are extended to it in inverse depth. A flying pixel is well
behind the one and well in front of the other, where a floor at a grazing angle is on both.
"""

import math

import torch
from torch import Tensor

from streamgeo.core.frame import Frame
from streamgeo.core.tensors import true_indices
from streamgeo.geometry.depth import project
from streamgeo.kernels.sampling import stratified_indices

# Pixels to each side. Cameras that smooth their images draw an edge out over as many as 16.
_SPANS = (1, 2, 4, 8)
# Only pixels at a steeper incidence are examined. Cameras measure little that is really there.
_MIN_SLOPE = math.tan(math.radians(80))
# An edge's height and a pixel's gap to the nearer side must each pass both a fraction of the depth
# and a multiple of the frame's noise at that span.
_MIN_HEIGHT, _HEIGHT_IN_NOISE = 0.04, 14.0
_MIN_GAP, _GAP_IN_NOISE = 0.015, 5.0
# The most that the slope at a pixel, kept up over both spans, may exceed the edge's height by.
_MAX_SHARPNESS = 3.0


def find_flying_pixels(frame: Frame) -> Tensor:
    """Find the (N,) mask of flying pixels in a frame that has a camera."""
    camera = frame.sensor.intrinsics
    assert camera is not None
    pixels, depths = project(frame)
    margin = 2 * max(_SPANS)
    stride = camera.width + margin
    places = pixels + pixels // camera.width * margin + (margin + 1) * stride
    image = depths.new_full(((camera.height + 2 * margin + 2) * stride,), torch.nan)
    image.index_copy_(0, places, depths.reciprocal().where(pixels >= 0, torch.nan))

    sample = places[stratified_indices(len(frame), 4096, frame.device)]
    flying = torch.zeros_like(image, dtype=torch.bool)
    for step, focal in ((1, camera.fx), (stride, camera.fy)):
        rise = (image[2 * step :] - image[: -2 * step]).abs_()
        steep = true_indices(rise > image[step:-step] * (2 * _MIN_SLOPE / focal)) + step
        for span in _SPANS if len(steep) else ():
            _, before, after, _ = _differences(image, sample, span * step)
            noise = (after - before).abs().nanquantile(0.75)
            height, gap = _height_and_gap(*_differences(image, steep, span * step))
            own = image[steep]
            is_edge = height > torch.maximum(_MIN_HEIGHT * own, _HEIGHT_IN_NOISE * noise)
            # Beside a sharp edge, a wide span would see only the curve of the pixel's own surface.
            is_edge &= rise[steep - step] * span < _MAX_SHARPNESS * height
            flying[steep] |= is_edge & (gap > torch.maximum(_MIN_GAP * own, _GAP_IN_NOISE * noise))
    return flying[places]


def _differences(image: Tensor, centres: Tensor, shift: int) -> tuple[Tensor, ...]:
    """Take the four differences along five pixels `shift` apart, around each of (M,) `centres`."""
    places = centres + shift * torch.arange(-2, 3, device=image.device)[:, None]
    return image.index_select(0, places.flatten()).view(5, -1).diff(dim=0).unbind()


def _height_and_gap(
    first: Tensor, before: Tensor, after: Tensor, last: Tensor
) -> tuple[Tensor, Tensor]:
    """Measure the step between the two sides' extensions, and the centre's gap to the nearer."""
    way = (before + after).sign()
    # A side that ends in a hole takes the other's slope. One that turns back counts as flat.
    first, last = last.where(first.isnan(), first), first.where(last.isnan(), last)
    one = before * way - (first * way).clamp_(min=0)
    other = after * way - (last * way).clamp_(min=0)
    return one + other, torch.minimum(one, other)
