"""From a depth image to a frame."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.intrinsics import Intrinsics
from streamgeo.core.sensor import Sensor
from streamgeo.core.tensors import MAX_COORDINATE, as_tensor, take_rows
from streamgeo.kernels.devices import DeviceLike, resolve_device


def from_depth(
    depth: Any,
    intrinsics: Intrinsics,
    attrs: Mapping[str, Any] | None = None,
    *,
    sensor: Sensor | None = None,
    device: DeviceLike = "cpu",
    **fields: Any,
) -> Frame:
    """The points of a depth image, in the camera's coordinates: x right, y down, z ahead.

    Args:
        depth: (H, W) uint16, in steps of `intrinsics.depth_unit`; 0 and 65535 are no return.
        attrs: (H, W, ...) images aligned with it, such as `colors`.
        sensor: The camera; its kind and intrinsics are filled in.
        fields: The frame's `sequence`, `timestamp_ns`, `clock`, `label` and `info`.
    """
    image = as_tensor("depth", depth, copy=True).cpu()
    if image.dtype != torch.uint16:
        raise InputError(
            f"depth must be uint16, not {image.dtype}. Divide metres by the depth unit and round."
        )
    images = {name: as_tensor(name, values) for name, values in (attrs or {}).items()}
    size = (intrinsics.height, intrinsics.width)
    for name, shape in [("depth", image.shape), *((n, v.shape[:2]) for n, v in images.items())]:
        if shape != size:
            raise InputError(
                f"{name} has shape {tuple(shape)}, but the intrinsics are for {size[0]} rows of "
                f"{size[1]}. Use the intrinsics of this resolution."
            )
    device = resolve_device(device)
    points, index = deproject(image, intrinsics, device)
    sensor = (
        _camera(intrinsics)
        if sensor is None
        else replace(sensor, kind="depth", intrinsics=intrinsics)
    )
    return Frame(torch.empty(0, 3), sensor=sensor, **fields).replace(
        points=points,
        index=index,
        attrs={n: take_rows(v.to(device).flatten(0, 1), index) for n, v in images.items()},
        depth=image,
    )


def deproject(image: Tensor, intrinsics: Intrinsics, device: torch.device) -> tuple[Tensor, Tensor]:
    """(N, 3) points on `device` and their (N,) pixels, from an (H, W) uint16 image on the CPU."""
    return kernels.deproject(_rays(intrinsics, device), image.flatten())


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
