"""Replaying a function's many small CUDA launches as one CUDA graph."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

# Shapes that keep changing are never captured, and at most this many are remembered.
_SIGHTINGS = 3
_SHAPES = 16

_capturing = threading.Lock()


class Captured:
    """`function` of tensors and Nones, which on CUDA runs as a graph once its shapes recur.

    It must give one tensor, read no value on the host, and depend on nothing else that changes.
    """

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self._function = function
        self._seen: OrderedDict[Any, int | _Graph] = OrderedDict()
        self._lock = threading.Lock()

    def __call__(self, first: Tensor, *others: Tensor | None) -> Tensor:
        inputs = (first, *others)
        if not first.is_cuda or first.numel() == 0 or first.requires_grad:
            return self._function(*inputs)
        stream = torch.cuda.current_stream(first.device)
        key = (stream, *(None if x is None else (x.shape, x.dtype) for x in inputs))
        with self._lock, torch.cuda.device(first.device), torch.no_grad():
            state = self._seen.pop(key, 0)
            if isinstance(state, int):
                state = state + 1 if state + 1 < _SIGHTINGS else _Graph(self._function, inputs)
            self._seen[key] = state
            if len(self._seen) > _SHAPES:
                self._seen.popitem(last=False)
            return self._function(*inputs) if isinstance(state, int) else state.replay(inputs)

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy, or another process, captures its own graphs.
        return Captured, (self._function,)


def recorded(job: Callable[[int], Tensor], device: torch.device) -> Callable[[int], Tensor]:
    """A training step, with its backward pass, that on a card replays the kernels of step 0."""
    if device.type != "cuda":
        return job
    # A graph records only the current card's stream.
    with torch.cuda.device(device):
        # Kernels have to be compiled, and workspaces allocated, before the recording starts.
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):
                job(0)
        with torch.cuda.graph(graph, stream=stream):
            result = job(0)

    def replay(_: int) -> Tensor:
        graph.replay()
        return result

    return replay


class _Graph:
    def __init__(self, function: Callable[..., Tensor], inputs: tuple[Tensor | None, ...]) -> None:
        # Not inference tensors, which a later call outside inference mode could not write to.
        with torch.inference_mode(False), torch.no_grad(), _capturing:
            self._inputs = [None if x is None else x.clone() for x in inputs]
            self._graph, side = torch.cuda.CUDAGraph(), _side_stream(torch.cuda.current_device())
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                # Libraries set up a stream's handles on first use, which cannot be captured.
                function(*self._inputs)
                self._graph.capture_begin(capture_error_mode="thread_local")
                try:
                    self._result = function(*self._inputs)
                finally:
                    self._graph.capture_end()
            torch.cuda.current_stream().wait_stream(side)

    def replay(self, inputs: tuple[Tensor | None, ...]) -> Tensor:
        for mine, given in zip(self._inputs, inputs, strict=True):
            if mine is not None and given is not None:
                mine.copy_(given)
        self._graph.replay()
        return self._result.clone()


@cache
def _side_stream(card: int) -> torch.cuda.Stream:
    return torch.cuda.Stream(card)
