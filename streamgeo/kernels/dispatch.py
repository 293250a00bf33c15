"""Choosing among the forms of a primitive.

A primitive is defined by its torch form, in `kernels/NAME.py`. A function of the same name in
`kernels/cpu/NAME.py` (numba) or `kernels/cuda/NAME.py` (Triton) replaces it on that device.
"""

from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeVar, cast

import torch

Function = TypeVar("Function", bound=Callable[..., Any])


def primitive(torch_form: Function) -> Function:
    """Run the best form for the device of the first argument. `__wrapped__` is the torch form."""

    @wraps(torch_form)
    def run(first: torch.Tensor, *args: Any, **options: Any) -> Any:
        if not first.is_cuda:
            return form_for("cpu", torch_form)(first, *args, **options)
        # Triton launches on the current card, whichever one the tensors are on.
        with torch.cuda.device(first.device):
            return form_for("cuda", torch_form)(first, *args, **options)

    return cast(Function, run)


@cache
def form_for(device_type: str, torch_form: Callable[..., Any]) -> Callable[..., Any]:
    package, _, name = torch_form.__module__.rpartition(".")
    module = f"{package}.{device_type}.{name}"
    if find_spec(module) is None or (device_type == "cuda" and find_spec("triton") is None):
        return torch_form
    return getattr(import_module(module), torch_form.__name__, torch_form)
