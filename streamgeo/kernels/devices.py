"""Every choice that depends on the compute device, and getting things onto it."""

import platform
from copy import deepcopy
from functools import lru_cache
from itertools import chain
from typing import Any, TypeVar

import torch

from streamgeo.core.errors import DeviceError, InputError

DeviceLike = torch.device | str
Value = TypeVar("Value")


def resolve_device(device: DeviceLike) -> torch.device:
    """Find the device that "auto", "cpu", "cuda" or "cuda:N" means on this machine.

    "auto" is the current GPU if that has passed its self-check, and otherwise the CPU.
    """
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() and _has_passed() else "cpu"
    try:
        chosen = torch.device(device)
    except (RuntimeError, TypeError):
        chosen = None
    if chosen is None or chosen.type not in ("cpu", "cuda"):
        raise InputError(f'device must be "auto", "cpu", "cuda" or "cuda:N", not {device!r}.')
    if chosen.type == "cpu":
        return chosen
    gpus = torch.cuda.device_count()
    if (chosen.index or 0) >= gpus:
        raise DeviceError(
            f"device={str(device)!r} was asked for, but torch {torch.__version__} sees {gpus} "
            'CUDA GPUs. Choose the device "cpu", or install the driver and a CUDA build of torch.'
        )
    return chosen if chosen.index is not None else torch.device("cuda", torch.cuda.current_device())


def _has_passed() -> bool:
    # Imported here, so that a machine with no GPU pays nothing.
    from streamgeo.kernels.gpu_check import current_verdict

    return current_verdict().problem is None


def device_names() -> dict[str, str]:
    """Describe each of this machine's devices, by the name that `resolve_device` takes."""
    names = {"cpu": f"{platform.machine()}, {torch.get_num_threads()} threads"}
    for number in range(torch.cuda.device_count()):
        gpu = torch.cuda.get_device_properties(number)
        names[f"cuda:{number}"] = f"{gpu.name}, {gpu.total_memory / 2**30:.0f} GiB"
    return names


def by_device(device: torch.device, *, cpu: Value, cuda: Value) -> Value:
    """Choose a setting, such as a batch size, that differs between a CPU and a GPU."""
    return cuda if device.type == "cuda" else cpu


def bf16_autocast(
    device: torch.device, enabled: bool = True, *, on_gpu: bool = False
) -> torch.autocast:
    """Run a block's matrix products in bfloat16, on a processor that does those natively.

    On a GPU they do so only with `on_gpu`.
    """
    native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    kind, is_wanted = ("cuda", on_gpu) if device.type == "cuda" else ("cpu", native)
    # Inside a host's own autocast, cached copies of the weights would outlast a training step.
    return torch.autocast(kind, torch.bfloat16, enabled and is_wanted, cache_enabled=False)


def wait_for(device: torch.device) -> None:
    """Return when the work that this thread has given `device` is done."""
    if device.type == "cuda":
        torch.cuda.current_stream(device).synchronize()


def upload(values: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy CPU `values` to `device` through pinned memory, so that the host does not wait."""
    return values if device.type == "cpu" else values.pin_memory().to(device, non_blocking=True)


@lru_cache(maxsize=256)
def constant(values: tuple[float, ...], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """Get a cached tensor of `values`, uploaded only once. Never write into it."""
    with torch.inference_mode(False):
        return torch.tensor(values, dtype=dtype, device=device)


class Replicas:
    """A trained module on each device that asks for it. The module itself stays where it is."""

    def __init__(self, module: torch.nn.Module) -> None:
        self._module = module
        self._copies: dict[torch.device, Any] = {}

    def on(self, device: torch.device) -> Any:
        """Get the module on `device`, copying it there the first time."""
        if device not in self._copies:
            weight = next(chain(self._module.parameters(), self._module.buffers()), None)
            is_there = weight is None or weight.device == device
            self._copies[device] = self._module if is_there else deepcopy(self._module).to(device)
        return self._copies[device]

    def __reduce__(self) -> tuple[Any, ...]:
        # Another process may have other GPUs, and a batch run must not depend on earlier use.
        return Replicas, (self._module,)
