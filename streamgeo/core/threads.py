"""Keeping torch's OpenMP threads out of the chain's way, without changing the host's settings.

Each parallel torch call waits for all of OpenMP's threads, which then spin for milliseconds. Once
another program takes a core, every such call costs a time slice. The spin is fixed when torch
loads, so the chain's steps keep their torch calls, which are small, on the calling thread.
"""

import ctypes
import os
import threading
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import torch

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_LIBRARIES = [
    ctypes.CDLL(str(path)) for path in Path(torch.__file__).parent.glob("lib/libtorch_cpu.*")
]
_SOFT_PAUSE = 1
# On more points than this, a torch call gains more from other cores than a time slice costs.
_LARGE_CLOUD = 2_000_000


def _native(name: str) -> Callable[[int], Any]:
    """Find a function of torch's OpenMP or MKL; in a build without it, one that does nothing."""
    return next((getattr(lib, name) for lib in _LIBRARIES if hasattr(lib, name)), lambda _: 0)


# These hold for the calling thread alone. torch.set_num_threads would reach the host's too.
_set_openmp_threads = _native("omp_set_num_threads")
_set_mkl_threads = _native("MKL_Set_Num_Threads_Local")
_stop_openmp_threads = _native("omp_pause_resource_all")

_local = threading.local()

# A forked child would wait for ever on its parent's OpenMP threads. Both start new ones on demand.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lambda: _stop_openmp_threads(_SOFT_PAUSE))


def kernel_threads() -> int:
    """Give the number of threads for a numba kernel: torch's, as the host has set it."""
    return getattr(_local, "threads", 0) or torch.get_num_threads()


def _is_large(argument: Any) -> bool:
    points = getattr(argument, "points", None)
    return isinstance(points, torch.Tensor) and points.shape[0] > _LARGE_CLOUD


def serial_torch(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make `function` run its torch calls on the calling thread. Kernels still use every core."""

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        threads = torch.get_num_threads()
        if threads == 1 or any(map(_is_large, args)):
            return function(*args, **kwargs)
        mkl_threads = _set_mkl_threads(1)
        try:
            _local.threads = threads
            _set_openmp_threads(1)
            return function(*args, **kwargs)
        finally:
            _local.threads = 0
            _set_openmp_threads(threads)
            _set_mkl_threads(mkl_threads)

    return call
