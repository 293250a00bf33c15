"""From a depth image to a frame, and back."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from inspect import signature
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from streamgeo import kernels
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.intrinsics import Intrinsics
from streamgeo.core.sensor import Sensor
from streamgeo.core.tensors import MAX_COORDINATE, as_tensor, take_indices, true_indices
from streamgeo.kernels.devices import DeviceLike, resolve_device
from streamgeo.kernels.placement import affine_map

# Metres. `_rays` checks that points stay finite up to here.
_FARTHEST = 65535
_FIELDS = set(signature(Frame).parameters)


def from_depth(
    depth: Any,
    intrinsics: Intrinsics | ArrayLike,
    attrs: Mapping[str, Any] | None = None,
    *,
    sensor: Sensor | None = None,
    device: DeviceLike = "cpu",
    **fields: Any,
) -> Frame:
    """Deproject a depth image to the camera's coordinates: x right, y down, z ahead.

    Args:
        depth: (H, W) uint16, in steps of `intrinsics.depth_unit`; 0 and 65535 are no return.
            Or floats in metres, where 0, NaN and infinity are no return. These are never rounded,
            so the frame has `depth` only if they are whole steps.
        intrinsics: Also (fx, fy, cx, cy) or a 3x3 camera matrix, for steps of a millimetre.
        attrs: (H, W, ...) images aligned with it, such as `colors`.
        sensor: The camera; its kind and intrinsics are filled in.
        fields: The frame's `sequence`, `timestamp_ns`, `clock`, `label` and `info`.
    """
    if unknown := sorted(fields.keys() - _FIELDS):
        raise InputError(
            f"from_depth has no option {unknown[0]!r}. Give an aligned image as "
            f"attrs={{{unknown[0]!r}: image}}."
        )
    image = as_tensor("depth", depth, copy=True).cpu()
    if image.ndim != 2 or not (image.dtype == torch.uint16 or image.is_floating_point()):
        raise InputError(
            "depth must be (H, W) uint16 steps or float metres, not "
            f"{image.dtype} of shape {tuple(image.shape)}."
        )
    intrinsics = Intrinsics.of(intrinsics, image.shape)
    images = {name: as_tensor(name, values) for name, values in (attrs or {}).items()}
    size = (intrinsics.height, intrinsics.width)
    for name, shape in [("depth", image.shape), *((n, v.shape[:2]) for n, v in images.items())]:
        if shape != size:
            raise InputError(
                f"{name} has shape {tuple(shape)}, but the intrinsics are for {size[0]} rows of "
                f"{size[1]}. Use the intrinsics of this resolution."
            )
    device = resolve_device(device)
    if image.is_floating_point():
        image = _steps_if_whole(image, intrinsics.depth_unit)
    if image.is_floating_point():
        points, index = _deproject_metres(image, intrinsics, device)
    else:
        points, index = deproject(image, intrinsics, device)
    sensor = (
        _camera(intrinsics)
        if sensor is None
        else replace(sensor, kind="depth", intrinsics=intrinsics)
    )
    return Frame(torch.empty(0, 3), sensor=sensor, **fields).replace(
        points=points,
        index=index,
        attrs={n: take_indices(v.to(device).flatten(0, 1), index) for n, v in images.items()},
        depth=None if image.is_floating_point() else image,
    )


def to_depth(frame: Frame) -> Tensor:
    """Render a frame as its camera sees it: (H, W) float32 metres, 0 where there is no point.

    The camera follows the points through `transform`. Of several points in one pixel the nearest
    shows. A point that has moved less than a pixel sideways keeps its own, so it leaves no hole.
    """
    camera, points = _as_seen(frame)
    rays = _rays(replace(camera, depth_unit=1.0), frame.device)
    image = kernels.depths_on_rays(points, frame.index, rays, camera.fx, camera.fy)
    if image is not None:
        return image.view(camera.height, camera.width)
    pixels, depths = project(frame)
    # The extra pixel, number -1, takes the points that are out of view.
    image = depths.new_zeros(camera.height * camera.width + 1)
    image.scatter_reduce_(
        0, pixels.where(pixels >= 0, len(image) - 1), depths, "amin", include_self=False
    )
    return image[:-1].view(camera.height, camera.width)


def _as_seen(frame: Frame) -> tuple[Intrinsics, Tensor]:
    """Give the frame's camera, and its (N, 3) float32 points in that camera's coordinates."""
    if not isinstance(frame, Frame) or frame.sensor.intrinsics is None:
        raise InputError(
            "only a frame with a camera has a depth image, as one from sg.from_depth does. Give it "
            "an sg.Sensor with intrinsics, or keep it as a cloud, such as PLY or PCD."
        )
    camera, points = frame.sensor.intrinsics, frame.points
    if not np.array_equal(frame.sensor.pose, np.eye(4)):
        points = affine_map(points, np.linalg.inv(frame.sensor.pose))
    return camera, points.float()


def project(frame: Frame) -> tuple[Tensor, Tensor]:
    """Find each point's (N,) pixel, or -1 if out of view, and (N,) float32 depth in metres."""
    camera, points = _as_seen(frame)
    depths = points[:, 2].contiguous()
    if frame.depth is not None:
        return frame.index, depths
    rays = _rays(replace(camera, depth_unit=1.0), frame.device)
    pixels = frame.index.clamp(0, len(rays) - 1)
    # In pixels times depth, which spares a division by depths that may be 0.
    astray = torch.addcmul(points, take_indices(rays, pixels), depths[:, None], value=-1).abs_()
    astray = torch.maximum(astray[:, 0] * camera.fx, astray[:, 1] * camera.fy)
    moved = true_indices((astray >= depths) | (pixels != frame.index))
    if len(moved):
        pixels[moved] = _nearest_pixels(points[moved], camera, rays)
    return pixels, depths


def _nearest_pixels(points: Tensor, camera: Intrinsics, rays: Tensor) -> Tensor:
    """Find the (M,) pixels that see (M, 3) points in the camera's coordinates; -1 for none."""
    slopes = (points / points[:, 2:]).nan_to_num_().clamp_(-1e6, 1e6)
    if camera.distortion == "none" or not any(camera.coefficients):
        columns = (slopes[:, 0] * camera.fx + camera.cx).round().long()
        rows = (slopes[:, 1] * camera.fy + camera.cy).round().long()
        in_view = (columns >= 0) & (columns < camera.width) & (rows >= 0) & (rows < camera.height)
        pixels = rows * camera.width + columns
    else:
        # Searching the rays inverts every lens model alike.
        nearest, distances = kernels.nearest_neighbors(rays, 1, slopes)
        pixels = nearest[:, 0].long()
        beside = torch.where(pixels % camera.width > 0, pixels - 1, pixels + 1) % len(rays)
        in_view = distances[:, 0] < (rays[pixels] - rays[beside]).norm(dim=1)
    return pixels.where(in_view & (points[:, 2] > 0), -1)


def deproject(image: Tensor, intrinsics: Intrinsics, device: torch.device) -> tuple[Tensor, Tensor]:
    """Deproject an (H, W) uint16 CPU image to (N, 3) points on `device` and their (N,) pixels."""
    return kernels.deproject(_rays(intrinsics, device), image.flatten())


def _steps_if_whole(image: Tensor, depth_unit: float) -> Tensor:
    """Convert (H, W) metres to uint16 steps if that loses nothing, else to float32 metres.

    Either way, no return is 0.
    """
    metres = image.detach().float().numpy()
    # Simulators write the largest float where there is no return.
    metres = np.where((metres > 0) & (metres < _FARTHEST), metres, np.float32(0))
    if metres.max() > 255 and not (metres % 1).any():
        returns = metres[metres > 0]
        if np.median(returns) > 255 and np.ptp(returns):
            raise InputError(
                "depth is floats, which are metres, but its values are whole numbers up to "
                f"{returns.max():.0f}, like millimetres. Convert it to uint16, or divide by 1000."
            )
    steps = metres / np.float32(depth_unit)
    whole = steps.round()
    if whole.max() < 65535 and (abs(steps - whole) <= 3e-7 * whole).all():
        return torch.from_numpy(whole.astype(np.uint16))
    return torch.from_numpy(metres)


def _deproject_metres(
    image: Tensor, intrinsics: Intrinsics, device: torch.device
) -> tuple[Tensor, Tensor]:
    metres = image.flatten().to(device)
    index = true_indices(metres > 0)
    rays = take_indices(_rays(replace(intrinsics, depth_unit=1.0), device), index)
    return rays * take_indices(metres, index)[:, None], index


@lru_cache(maxsize=8)
def _camera(intrinsics: Intrinsics) -> Sensor:
    return Sensor(kind="depth", intrinsics=intrinsics)


@lru_cache(maxsize=8)
def _rays(intrinsics: Intrinsics, device: torch.device) -> Tensor:
    """(H * W, 3) float32: the point that one depth step gives at each pixel."""
    slopes = torch.from_numpy(intrinsics.rays()).reshape(-1, 2)
    rays = torch.nn.functional.pad(slopes, (0, 1), value=1.0) * intrinsics.depth_unit
    if not rays.abs().max() * 65535 <= MAX_COORDINATE:
        raise InputError(f"{intrinsics} gives points that are not finite. Check those intrinsics.")
    return rays.to(device, torch.float32)
