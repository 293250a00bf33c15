"""Compiling numba kernels, and spreading them over the cores safely.

Kernels are cached on disk by the date of their own file. After changing a helper that lives in
another file, delete the `__pycache__` folders.
"""

import os
import threading
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import numba
import numpy as np
import torch

_njit: Callable[..., Any] = numba.njit
_OPTIONS = {"nogil": True, "cache": True, "error_model": "numpy"}
INLINE: Any = {"error_model": "numpy", "forceinline": True}

serial = _njit(**_OPTIONS)
"""Compiles a kernel that runs on the calling thread."""

inline = _njit(**INLINE, no_cpython_wrapper=True, no_cfunc_wrapper=True)
"""Compiles a helper that only kernels call."""

intrinsic: Callable[..., Any] = numba.extending.intrinsic
"""Makes a function for kernels to call from one that emits LLVM instructions."""

# numba's fallback thread pool aborts the process if two threads enter it at once, and OpenMP's
# does not survive a fork. Whoever cannot have the pool works alone.
_fallback_pool = threading.Lock()
_pool_owner: int | None = None


def parallel(body: Callable[..., None]) -> Callable[..., None]:
    """Compile `body(start, stop, *args)` into `kernel(count, grain, *args)`.

    The kernel hands out range(count) in pieces of `grain` to `torch.get_num_threads()` threads.
    Tensors among `args` reach the body as NumPy arrays.
    """
    piece = serial(body)
    shared = _njit(parallel=True, **_OPTIONS)(copy_for(body, _share_out, _piece=piece))

    def kernel(count: int, grain: int, *args: Any) -> None:
        args = tuple(arg.numpy() if isinstance(arg, torch.Tensor) else arg for arg in args)
        pool_is_safe = _start_pool()
        threads = torch.get_num_threads()
        if threads == 1 or count <= grain or _pool_owner != os.getpid():
            piece(0, count, *args)
        elif pool_is_safe:
            shared(threads, count, grain, np.zeros(1, np.int64), args)
        else:
            with _fallback_pool:
                shared(threads, count, grain, np.zeros(1, np.int64), args)

    return kernel


def copy_for(owner: Callable[..., Any], loop: Any, **names: Any) -> FunctionType:
    """`loop` with these global names, as part of `owner`'s file, so both are cached together."""
    code = loop.__code__.replace(co_filename=owner.__code__.co_filename)
    copy = FunctionType(code, {**loop.__globals__, **names, "__name__": owner.__module__})
    copy.__qualname__ = owner.__qualname__ + loop.__name__
    return copy


@cache
def _start_pool() -> bool:
    """Start numba's threads, and say whether several threads may use them at once."""
    global _pool_owner
    _pool_owner = os.getpid()
    threads = torch.get_num_threads()
    numba.get_num_threads()
    # numba shares torch's OpenMP runtime, and resets its thread count on starting.
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)
    return numba.threading_layer() != "workqueue"


_piece: Any = None


def _share_out(threads: int, count: int, grain: int, taken: Any, args: tuple[Any, ...]) -> None:
    # Pieces go to whichever thread is free, so a core that is busy elsewhere delays nobody.
    for _ in numba.prange(threads):
        start = _fetch_add(taken, grain)
        while start < count:
            _piece(start, min(start + grain, count), *args)
            start = _fetch_add(taken, grain)


@intrinsic
def _fetch_add(_: Any, counter: Any, step: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = context.make_array(counter)(context, builder, args[0]).data
        return builder.atomic_rmw("add", address, args[1], "monotonic")

    return numba.int64(counter, numba.int64), emit
