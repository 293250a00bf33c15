"""The options with which numba compiles every kernel."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba

_njit: Callable[..., Any] = numba.njit
INLINE: Any = {"error_model": "numpy", "forceinline": True}

inline = _njit(**INLINE, no_cpython_wrapper=True, no_cfunc_wrapper=True)
"""Compiles a helper that only kernels call."""

intrinsic: Callable[..., Any] = numba.extending.intrinsic
"""Makes a function for kernels to call from one that emits LLVM instructions."""


def serial(body: Callable[..., Any]) -> Any:
    """Compile a kernel that runs on the calling thread, and cache it if any folder can hold it."""
    kernel = _njit(nogil=True, error_model="numpy")(body)
    with suppress(RuntimeError):  # The install and the home folder are both read-only.
        kernel.enable_caching()
    return kernel
