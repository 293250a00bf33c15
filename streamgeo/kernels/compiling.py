"""The options with which numba compiles every kernel."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

_njit: Callable[..., Any] = numba.njit
INLINE: Any = {"error_model": "numpy", "forceinline": True}

inline = _njit(**INLINE, no_cpython_wrapper=True, no_cfunc_wrapper=True)
"""Compiles a helper that only kernels call."""

intrinsic: Callable[..., Any] = numba.extending.intrinsic
"""Makes a function for kernels to call from one that emits LLVM instructions."""


@cache
def _helper_dates() -> float:
    return sum(path.stat().st_mtime for path in sorted(Path(__file__).parent.rglob("*.py")))


class _Cache(FunctionCache):
    """numba's cache, less its first import of all that compiling needs, scipy's BLAS included.

    That takes a fifth of a second. Cached code needs only the runtime, and a miss imports the rest.
    """

    def __init__(self, body: Callable[..., Any]) -> None:
        super().__init__(body)
        # numba dates a kernel by its own file, and would keep one whose helpers have changed.
        self._cache_file._source_stamp = self._cache_file._source_stamp, _helper_dates()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def serial(body: Callable[..., Any]) -> Any:
    """Compile a kernel that runs on the calling thread, and cache it if any folder can hold it."""
    kernel = _njit(nogil=True, error_model="numpy")(body)
    with suppress(RuntimeError):  # The install and the home folder are both read-only.
        kernel._cache = _Cache(body)
    return kernel
