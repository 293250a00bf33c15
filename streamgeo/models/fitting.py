"""The training loop that every model shares."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import torch
from rich.console import Console
from rich.progress import track
from torch import Tensor

Item = TypeVar("Item")

_WARM_UP = 0.05


def shown(items: Iterable[Item], task: str, total: int) -> Iterable[Item]:
    """`items`, with a progress bar if there is a terminal."""
    console = Console(stderr=True)
    return track(items, task, total, console=console) if console.is_terminal else items


@torch.enable_grad()
def fit(
    optimizers: Sequence[torch.optim.Optimizer],
    loss: Callable[[int], Tensor],
    steps: int,
    *,
    seconds: float = math.inf,
    clip: float | None = None,
    replay: bool = False,
    after_step: Callable[[int, Tensor], None] | None = None,
) -> int:
    """Minimise `loss(step)`, and return the number of steps taken.

    Each rate climbs to the one that its optimizer was made with, and then falls to zero at the
    end of `steps` or of `seconds`, whichever comes first.

    Args:
        clip: The longest that the gradient may be.
        replay: Record the loss's kernels once and replay them, which saves a small network most
            of its time on a card. The loss must then run on CUDA alone, with fixed shapes, and
            ignore `step`.
        after_step: Is given each step's number and loss.
    """
    groups = [group for optimizer in optimizers for group in optimizer.param_groups]
    peaks = [group["lr"] for group in groups]
    weights = [weight for group in groups for weight in group["params"]]

    def differentiate(step: int) -> Tensor:
        for weight in weights:
            weight.grad = None
        value = loss(step)
        value.backward()
        if clip is not None:
            torch.nn.utils.clip_grad_norm_(weights, clip)
        return value.detach()

    start = time.monotonic()
    gradient = _recorded(differentiate) if replay else differentiate
    for step in shown(range(steps), "Training", steps):
        spent = (time.monotonic() - start) / seconds
        if spent >= 1:
            return step
        rising = max((step + 1) / (_WARM_UP * steps + 1), spent / _WARM_UP)
        for group, peak in zip(groups, peaks, strict=True):
            group["lr"] = peak * min(rising, 1 - max(step / steps, spent))
        value = gradient(step)
        for optimizer in optimizers:
            optimizer.step()
        if after_step is not None:
            after_step(step, value)
    return steps


def _recorded(job: Callable[[int], Tensor]) -> Callable[[int], Tensor]:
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
