"""What `robustness_report` finds, and its tables."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from streamgeo.core.frame import Frame

_BUDGETS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05)


class Band(NamedTuple):
    """A part of the spectrum, in fractions of it from the lowest frequency.

    Attributes:
        accuracy: With the band taken out of the coordinates. The model relies on it if this is low.
        energy: Its mean fraction of the squared change in the attacks that succeeded.
    """

    low: float
    high: float
    accuracy: float
    energy: float


class Defended(NamedTuple):
    """Accuracy behind a defence, on the clouds as they were and as the attack left them."""

    clean: float
    attacked: float


class Trial(NamedTuple):
    """Frames that were given a change of spectrum.

    Attributes:
        frames: Their samples afterwards.
        success: The fraction that the model takes for another class. NaN if there are none.
        distortion: The mean RMS distance that points moved, in radii of the cloud.
        error: The mean relative gap between their eigenvalues and those aimed at.
    """

    frames: tuple[Frame, ...]
    success: float
    distortion: float
    error: float


class Perturbation(NamedTuple):
    """One change of spectrum for all the frames.

    Attributes:
        change: (k,) the fraction by which each eigenvalue after the 0 grows.
        fitted: The first frames, on which it was found.
        unseen: The others, deformed to it with no look at the model.
        shuffled: The same, with the fractions in random order: what any change that large does.
    """

    change: Tensor
    fitted: Trial
    unseen: Trial
    shuffled: Trial


@dataclass(frozen=True, eq=False)
class Robustness:
    """What `robustness_report` found. `str` gives it as tables.

    Only frames that the model labelled correctly are tested, and every fraction is of those M.

    Attributes:
        given: How many frames there were.
        rows: The indices of the M among them.
        frames: Their samples as the attack left them, centred and with z up.
        answers: The model's labels for those.
        succeeded: (M,) whether that is the target, or for no target any other class.
        distortions: (M,) RMS distance that the points moved, in radii of the cloud.
        universal: The universal perturbation, if it was asked for.
    """

    given: int
    rows: tuple[int, ...]
    frames: tuple[Frame, ...] = field(repr=False)
    answers: tuple[str | None, ...]
    succeeded: Tensor
    distortions: Tensor
    bands: tuple[Band, ...]
    defences: Mapping[str, Defended]
    universal: Perturbation | None = field(default=None, repr=False)

    @property
    def success(self) -> float:
        """The fraction of the tested frames on which the attack succeeded."""
        return self.success_within(torch.inf)

    @property
    def distortion(self) -> float:
        """The mean over the successes; NaN if there is none."""
        return float(self.distortions[self.succeeded].mean())

    def success_within(self, distortion: float) -> float:
        """Return the fraction of frames fooled within `distortion`, in radii of the cloud."""
        return int((self.succeeded & (self.distortions <= distortion)).sum()) / len(self.rows)

    def __str__(self) -> str:
        lines = [f"{len(self.rows)} of {self.given} frames were labelled correctly, and tested."]
        lines += [f"The attack succeeded on {self.success:.0%} of them."]
        if self.success:
            lines[-1] += f" Points moved {self.distortion:.2%} of the radius on average."
        lines += ["", f"{'moved at most':<16}{'success':>16}"]
        lines += [f"{most:<16.1%}{self.success_within(most):>16.0%}" for most in _BUDGETS]
        lines += ["", f"{'band':<16}{'right without it':>16}{'attack energy':>16}"]
        for low, high, accuracy, energy in self.bands:
            lines += [f"{f'{low:.0%} to {high:.0%}':<16}{accuracy:>16.0%}{energy:>16.0%}"]
        lines += ["", f"{'defence':<16}{'right, clean':>16}{'right, attacked':>16}"]
        lines += [f"{name:<16}{a:>16.0%}{b:>16.0%}" for name, (a, b) in self.defences.items()]
        if self.universal is not None:
            lines += ["", f"{'universal':<16}{'success':>16}{'moved':>16}{'spectrum off by':>16}"]
            for name in ("fitted", "unseen", "shuffled"):
                frames, success, moved, error = getattr(self.universal, name)
                row = f"{f'{name}, {len(frames)}':<16}{success:>16.0%}{moved:>16.1%}{error:>16.1%}"
                lines += [row] if frames else []
        return "\n".join(lines)
