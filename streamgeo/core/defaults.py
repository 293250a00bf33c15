"""Running under torch's usual defaults, whatever the host program has made them.

The methods are written for float32, the CPU and no autocast as defaults. Each public function
restores those for the calling thread alone, so the host's other threads see no change.
"""

import inspect
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from streamgeo.core import threads  # noqa: F401  Whatever may use OpenMP has to be safe to fork.

Subject = TypeVar("Subject", bound=Callable[..., Any])

_AUTOCAST_DEVICES = ("cpu", "cuda")
_SPECIAL_METHODS = ("__init__", "__call__", "__getitem__", "__matmul__")

_local = threading.local()


def usual_defaults(subject: Subject) -> Subject:
    """Make a function, or each public method of a class, ignore the host's defaults."""
    if isinstance(subject, type):
        for name, member in list(vars(subject).items()):
            if not name.startswith("_") or name in _SPECIAL_METHODS:
                if inspect.isfunction(member):
                    setattr(subject, name, usual_defaults(member))
                elif isinstance(member, classmethod | staticmethod):
                    setattr(subject, name, type(member)(usual_defaults(member.__func__)))
        return cast(Subject, subject)
    if getattr(subject, "has_usual_defaults", False):
        return subject

    @wraps(subject)
    def call(*args: Any, **kwargs: Any) -> Any:
        if getattr(_local, "is_inside", False):
            return subject(*args, **kwargs)
        # Nearly every host has the usual defaults, and a small cloud would feel the cost of more.
        if _are_usual():
            try:
                _local.is_inside = True
                result = subject(*args, **kwargs)
            finally:
                _local.is_inside = False
        else:
            with restored():
                result = subject(*args, **kwargs)
        return _stepped(result) if inspect.isgenerator(result) else result

    vars(call)["has_usual_defaults"] = True
    return cast(Subject, call)


@contextmanager
def restored() -> Iterator[None]:
    """Give the block float32 and the CPU as defaults, and no autocast."""
    was_inside = getattr(_local, "is_inside", False)
    with ExitStack() as stack:
        if not was_inside:
            if torch.get_default_device().type != "cpu":
                stack.enter_context(torch.device("cpu"))
            if torch.get_default_dtype() != torch.float32:
                stack.enter_context(_Float32())
            for device in filter(torch.is_autocast_enabled, _AUTOCAST_DEVICES):
                stack.enter_context(torch.autocast(device, enabled=False))
        try:
            _local.is_inside = True
            yield
        finally:
            _local.is_inside = was_inside


def _are_usual() -> bool:
    probe = torch.empty(0)
    is_autocast = any(map(torch.is_autocast_enabled, _AUTOCAST_DEVICES))
    return probe.dtype == torch.float32 and probe.is_cpu and not is_autocast


def _stepped(items: Any) -> Generator[Any, None, None]:
    step, end = usual_defaults(next), object()
    with closing(items):
        while (item := step(items, end)) is not end:
            yield item


class _Float32(TorchFunctionMode):
    """Gives float32 wherever torch would fall back on the process's default dtype."""

    _FACTORIES = (
        *(torch.tensor, torch.as_tensor, torch.arange, torch.full, torch.linspace, torch.logspace),
        *(torch.zeros, torch.ones, torch.empty, torch.eye),
    )
    _CASTS = (Tensor.double, Tensor.half, Tensor.bfloat16)

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, default = kwargs or {}, torch.get_default_dtype()
        as_float32 = {**kwargs, "dtype": torch.float32}
        if func in (torch.rand, torch.randn) and kwargs.get("dtype") is None:
            return func(*args, **as_float32)
        result = func(*args, **kwargs)
        if not isinstance(result, Tensor) or result.dtype != default or func in self._CASTS:
            return result
        if _asks_for(default, (*args, *kwargs.values())):
            return result
        # Computed again, since the default dtype may have rounded it differently.
        if func in self._FACTORIES:
            return func(*args, **as_float32)
        if torch.is_autocast_enabled("cpu") and default == torch.get_autocast_dtype("cpu"):
            return result
        if args and isinstance(args[0], Tensor) and func is not torch.where:
            return func(args[0].float(), *args[1:], **kwargs).float()
        return result.float()


def _asks_for(dtype: torch.dtype, value: Any) -> bool:
    """Say whether `value` is `dtype` or holds values of it, and so explains a result of it."""
    if isinstance(value, list | tuple):
        return any(_asks_for(dtype, item) for item in value)
    if isinstance(value, np.ndarray | np.generic):
        return f"torch.{value.dtype}" == str(dtype)
    return value is dtype or (isinstance(value, Tensor) and value.dtype.to_real() == dtype)
