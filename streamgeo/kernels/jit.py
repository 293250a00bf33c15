"""Compiling numba kernels, and spreading them over the cores."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FunctionType
from typing import Any

import torch

from streamgeo.core.threads import kernel_threads
from streamgeo.kernels.compiling import INLINE, inline, intrinsic, serial
from streamgeo.kernels.team import idle_teams, on_team, start_team

__all__ = ["INLINE", "copy_for", "inline", "intrinsic", "parallel", "rehearsal", "serial"]

_is_rehearsal = ContextVar("is_rehearsal", default=False)


@contextmanager
def rehearsal() -> Iterator[None]:
    """Make each parallel kernel in the block load its code for small and for large inputs."""
    token = _is_rehearsal.set(True)
    try:
        yield
    finally:
        _is_rehearsal.reset(token)


def parallel(body: Callable[..., None]) -> Callable[..., None]:
    """Compile `body(start, stop, *args)` into `kernel(count, grain, *args)`.

    The kernel hands out range(count) in pieces of `grain` to `torch.get_num_threads()` threads.
    Tensors among `args` reach the body as NumPy arrays.
    """
    piece = serial(body)
    shared = serial(copy_for(body, on_team, _piece=piece))

    def kernel(count: int, grain: int, *args: Any) -> None:
        args = tuple(arg.numpy() if isinstance(arg, torch.Tensor) else arg for arg in args)
        threads = kernel_threads()
        if threads == 1 or (count <= grain and not _is_rehearsal.get()):
            return piece(0, count, *args)
        if _is_rehearsal.get():
            piece(0, 0, *args)
        idle = idle_teams(threads)
        try:
            team = idle.pop()
        except IndexError:
            team = start_team(threads)
        try:
            shared(team, count, grain, args)
        finally:
            idle.append(team)

    return kernel


def copy_for(owner: Callable[..., Any], loop: Any, **names: Any) -> FunctionType:
    """Copy `loop` with these globals into `owner`'s file, so that numba caches both together."""
    code = loop.__code__.replace(co_filename=owner.__code__.co_filename)
    copy = FunctionType(code, {**loop.__globals__, **names, "__name__": owner.__module__})
    copy.__qualname__ = owner.__qualname__ + loop.__name__
    return copy
