"""The training loop that every model shares."""

import math
import time
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from streamgeo.core import options
from streamgeo.core.progress import progress_bar
from streamgeo.learning.checkpoints import Checkpoint

_WARM_UP = 0.05
_ENDLESS = 10**9
_SECONDS_BETWEEN_CHECKPOINTS = 10
_SHORT_RUN, _FRESH_BATCHES = 300, 10


def check_limits(steps: int | None, seconds: float | None) -> tuple[int | None, float]:
    """Check a training's `steps` and `seconds` for `fit`. Steps of None mean the default."""
    limit = math.inf if seconds is None else options.positive("seconds", seconds)
    if steps is None:
        return None if seconds is None else _ENDLESS, limit
    return options.integer("steps", steps), limit


@torch.enable_grad()
def fit(
    optimizers: Sequence[torch.optim.Optimizer],
    loss: Callable[[int], Tensor],
    steps: int,
    *,
    seconds: float = math.inf,
    clip: float | None = None,
    after_step: Callable[[int, Tensor], None] | None = None,
    checkpoint: Checkpoint | None = None,
) -> int:
    """Minimise `loss(step)`, and return the number of steps taken.

    Each rate climbs to the one that its optimizer was made with, and then falls to zero at the
    end of `steps` or of `seconds`, whichever comes first.

    Args:
        clip: The limit on the gradient's norm.
        after_step: Is given each step's number and loss.
        checkpoint: Resumed if it exists, and saved every few seconds, on Ctrl-C and at the end.
    """
    step, earlier = (0, 0.0) if checkpoint is None else checkpoint.restore(optimizers)
    groups = [group for optimizer in optimizers for group in optimizer.param_groups]
    peaks = [group["lr"] for group in groups]
    weights = [weight for group in groups for weight in group["params"]]

    def save() -> float:
        if checkpoint is not None:
            checkpoint.save(optimizers, step, time.monotonic() - start)
        return time.monotonic()

    saved = time.monotonic()
    start = saved - earlier
    try:
        with progress_bar("Training", 1) as update:
            # However short the time, there is one step.
            while step < steps and (spent := bool(step) * (time.monotonic() - start) / seconds) < 1:
                rising = max((step + 1) / (_WARM_UP * steps + 1), spent / _WARM_UP)
                done = max(step / steps, spent)
                update(completed=done)
                for group, peak in zip(groups, peaks, strict=True):
                    group["lr"] = peak * min(rising, 1 - done)
                for weight in weights:
                    weight.grad = None
                value = loss(step)
                value.backward()
                if clip is not None:
                    torch.nn.utils.clip_grad_norm_(weights, clip)
                for optimizer in optimizers:
                    optimizer.step()
                step += 1
                if after_step is not None:
                    after_step(step - 1, value.detach())
                if time.monotonic() - saved > _SECONDS_BETWEEN_CHECKPOINTS:
                    saved = save()
    except KeyboardInterrupt:
        save()
        raise
    save()
    return step


@torch.no_grad()
def refresh_batch_norms(network: nn.Module, loss: Callable[[int], Tensor], steps: int) -> None:
    """Measure the batch statistics of the final weights, if `fit` took only a few `steps`.

    The running means trail by tens of steps. After a long run, whose weights have all but stopped
    by then, that does no harm. After a short one it can leave a model that answers at random.
    """
    norms = [x for x in network.modules() if isinstance(x, nn.BatchNorm1d) and x.training]
    if steps >= _SHORT_RUN or not norms:
        return
    momenta = [norm.momentum for norm in norms]
    for batch in range(min(steps, _FRESH_BATCHES)):
        for norm in norms:
            norm.momentum = 1 / (batch + 1)
        loss(steps + batch)
    for norm, momentum in zip(norms, momenta, strict=True):
        norm.momentum = momentum
