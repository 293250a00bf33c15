"""The training loop that every model shares."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import torch
from rich.console import Console
from rich.progress import Progress, track
from torch import Tensor

from streamgeo.models.checkpoints import Checkpoint

Item = TypeVar("Item")

_WARM_UP = 0.05
_SECONDS_BETWEEN_CHECKPOINTS = 10


def shown(items: Iterable[Item], task: str, total: int | None) -> Iterable[Item]:
    """`items`, with a progress bar if there is a terminal."""
    console = Console(stderr=True)
    return track(items, task, total, console=console) if console.is_terminal else items


@contextmanager
def seeded(seed: int, cards: Sequence[torch.device] = ()) -> Iterator[None]:
    """A block in which torch's own random numbers follow `seed`. The caller's are left alone."""
    with torch.random.fork_rng(devices=cards):
        torch.default_generator.manual_seed(seed)
        for card in cards:
            torch.cuda.default_generators[card.index].manual_seed(seed)
        yield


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
    checkpoint: Checkpoint | None = None,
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
        checkpoint: Resumed if it exists, and saved every few seconds, on Ctrl-C and at the end.
    """
    step, earlier = (0, 0.0) if checkpoint is None else checkpoint.restore(optimizers)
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

    def save() -> float:
        if checkpoint is not None:
            checkpoint.save(optimizers, step, time.monotonic() - start)
        return time.monotonic()

    saved = time.monotonic()
    start, console = saved - earlier, Console(stderr=True)
    gradient = _recorded(differentiate) if replay else differentiate
    try:
        with Progress(console=console, disable=not console.is_terminal) as progress:
            bar = progress.add_task("Training", total=1)
            while step < steps and (spent := (time.monotonic() - start) / seconds) < 1:
                rising = max((step + 1) / (_WARM_UP * steps + 1), spent / _WARM_UP)
                done = max(step / steps, spent)
                progress.update(bar, completed=done)
                for group, peak in zip(groups, peaks, strict=True):
                    group["lr"] = peak * min(rising, 1 - done)
                value = gradient(step)
                for optimizer in optimizers:
                    optimizer.step()
                step += 1
                if after_step is not None:
                    after_step(step - 1, value)
                if time.monotonic() - saved > _SECONDS_BETWEEN_CHECKPOINTS:
                    saved = save()
            progress.update(bar, completed=1)
    except KeyboardInterrupt:
        save()
        raise
    save()
    return step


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
