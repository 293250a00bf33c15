"""Trajectories as a table of states, and pairs drawn from them."""

from collections.abc import Callable, Iterable
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.progress import shown
from streamgeo.core.tensors import as_tensor


class Transitions:
    """Steps along trajectories, each of frames or a (T, F) array; or along just one.

    Attributes:
        states: (S, F) float64, each once however often it was visited.
        visits: (N,) the state at each time, one trajectory after another.
        starts: (M,) the times that have a next one in their trajectory.
        of_frames: Whether the states were made from frames, by `describe`.
    """

    def __init__(self, trajectories: Any, describe: Callable[[Frame], Tensor]) -> None:
        self.of_frames, self._describe = False, describe
        tables = [table for part in _separated(trajectories) if len(table := self._table(part))]
        if len(widths := {table.shape[1] for table in tables}) > 1:
            raise InputError(f"Every state needs the same length, but they have {sorted(widths)}.")
        lengths = torch.tensor([len(table) for table in tables], dtype=torch.int64)
        self._ends = (lengths.cumsum(0) - 1).repeat_interleave(lengths)
        self.starts = (self._ends > torch.arange(len(self._ends))).nonzero()[:, 0]
        if len(self.starts) == 0:
            raise InputError(
                "The trajectories are too short to learn from: none has two states. Lengthen them."
            )
        rows = torch.cat(tables).numpy()
        # As bytes, rows sort many times faster than with np.unique's axis.
        keys = rows.view(f"V{rows[0].nbytes}")[:, 0]
        _, firsts, visits = np.unique(keys, return_index=True, return_inverse=True)
        self.states, self.visits = torch.from_numpy(rows[firsts]), torch.from_numpy(visits)

    def drawn(self, count: int, generator: Generator) -> Tensor:
        """Draw (count,) of `starts`, at random."""
        return self.starts[torch.randint(len(self.starts), (count,), generator=generator)]

    def pairs(self, times: Tensor, discount: float, generator: Generator) -> Tensor:
        """Draw (2, B) states: at each of `times`, and n steps later with odds discount^n."""
        # The inverse of the geometric distribution, cut off at the trajectory's end.
        room = 1 - discount ** (self._ends[times] - times).float()
        lags = (-room * torch.rand(len(times), generator=generator)).log1p() / np.log(
            discount + 1e-30
        )
        later = torch.minimum(times + 1 + lags.long(), self._ends[times])
        return self.visits[torch.stack([times, later])]

    def _table(self, trajectory: Any) -> Tensor:
        if isinstance(trajectory, Iterable) and not isinstance(trajectory, Tensor | np.ndarray):
            trajectory = [self._state(item) for item in shown(trajectory, "Reading")]
        table = as_states("A trajectory", trajectory).cpu()
        if table.ndim != 2 and len(table):
            raise InputError(
                f"A trajectory must be frames or a (T, F) array, not of shape {tuple(table.shape)}."
            )
        return table

    def _state(self, item: Any) -> Any:
        if isinstance(item, Frame):
            self.of_frames, item = True, self._describe(item)
        return item.detach().cpu().numpy() if isinstance(item, Tensor) else item


def as_states(name: str, value: Any) -> Tensor:
    """Convert `value` as (..., F) finite float64."""
    states = as_tensor(name, value).double()
    if states.ndim == 0 or (states.ndim > 1 and states.shape[-1] == 0):
        raise InputError(f"{name} must have a row of numbers for each state, not {value!r:.80}.")
    if not states.isfinite().all():
        raise InputError(f"{name} holds NaN or infinity. Leave those states out.")
    return states


def _separated(trajectories: Any) -> Iterable[Any]:
    """The trajectories, told from a single one by what comes first."""
    if not isinstance(trajectories, Iterable) or isinstance(trajectories, str | bytes):
        raise InputError(
            f"trajectories must be frames or arrays, not {trajectories!r:.80}. For a path use "
            "sg.Recording(path), and for a stream sg.iterate(stream)."
        )
    items = iter(trajectories)
    first = next(items, ())
    head = first[0] if isinstance(first, list | tuple) and first else first
    is_state = isinstance(head, Frame | Real) if head is first else isinstance(head, Real)
    if is_state or getattr(first, "ndim", 2) < 2:
        return [chain([first], items)]
    return chain([first], items)
