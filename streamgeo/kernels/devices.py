"""Choosing the compute device."""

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
