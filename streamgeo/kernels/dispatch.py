"""Choosing among the forms of a primitive.

A primitive is defined by its torch form, in `kernels/NAME.py`. A function of the same name in
`kernels/cpu/NAME.py` (numba) or `kernels/cuda/NAME.py` (Triton) replaces it on that device.
"""

import os
import shutil
import sysconfig
from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from importlib.util import find_spec
from inspect import unwrap
from pathlib import Path
from typing import Any, TypeVar, cast

import torch

Function = TypeVar("Function", bound=Callable[..., Any])


def primitive(plain: Function) -> Function:
    """Run the best form for the device of the first argument."""

    @wraps(plain)
    def run(first: torch.Tensor, *args: Any, **options: Any) -> Any:
        if not first.is_cuda:
            return form_for("cpu", plain)(first, *args, **options)
        # Triton launches on the current GPU, whichever one the tensors are on.
        with torch.cuda.device(first.device):
            return form_for("cuda", plain)(first, *args, **options)

    return cast(Function, run)


def torch_form(function: Function) -> Function:
    """Get a primitive's torch implementation, which runs on any device and passes gradients."""
    return cast(Function, unwrap(function))


@cache
def form_for(device_type: str, plain: Callable[..., Any]) -> Callable[..., Any]:
    """Find the implementation of a primitive for "cpu" or "cuda"; `plain` if there is no other."""
    package, _, name = plain.__module__.rpartition(".")
    module = f"{package}.{device_type}.{name}"
    if find_spec(module) is None or (device_type == "cuda" and triton_problem()):
        return plain
    return getattr(import_module(module), plain.__name__, plain)


def triton_problem() -> str | None:
    """Say what keeps Triton's kernels from running, and the remedy; None if nothing does."""
    if find_spec("triton") is None:
        return "Triton is missing: run pip install triton"
    if os.environ.get("TRITON_INTERPRET") == "1":
        return None
    # Triton builds its launcher from C on first use, and looks for these.
    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    if not any(map(shutil.which, compilers)):
        return "Triton needs a C compiler: install gcc, or name one in CC"
    if not Path(sysconfig.get_path("include", "posix_prefix"), "Python.h").is_file():
        return "Triton needs Python's C headers: install them, as in apt install python3-dev"
    return None
