"""Choosing the compute device, and getting small things onto it without waiting for it."""

from functools import lru_cache

import torch

from streamgeo.core.errors import DeviceError, InputError

DeviceLike = torch.device | str


def resolve_device(device: DeviceLike) -> torch.device:
    """The device that "auto", "cpu", "cuda" or "cuda:N" means on this machine."""
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        chosen = torch.device(device)
    except (RuntimeError, TypeError):
        chosen = None
    if chosen is None or chosen.type not in ("cpu", "cuda"):
        raise InputError(f'device must be "auto", "cpu", "cuda" or "cuda:N", not {device!r}.')
    if chosen.type == "cpu":
        return chosen
    cards = torch.cuda.device_count()
    if (chosen.index or 0) >= cards:
        raise DeviceError(
            f"device={str(device)!r} was asked for, but torch {torch.__version__} sees {cards} "
            'CUDA cards. Pass device="cpu", or install the driver and a CUDA build of torch.'
        )
    return chosen if chosen.index is not None else torch.device("cuda", torch.cuda.current_device())


def upload(values: torch.Tensor, device: torch.device) -> torch.Tensor:
    """CPU `values` on `device`, through pinned memory, so that the host does not wait."""
    return values if device.type == "cpu" else values.pin_memory().to(device, non_blocking=True)


@lru_cache(maxsize=256)
def constant(values: tuple[float, ...], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """A shared tensor of `values`, which crosses to the device only once. Never write into it."""
    with torch.inference_mode(False):
        return torch.tensor(values, dtype=dtype, device=device)
