"""Tallies of time and drops, and the reports made from them."""

from collections import deque
from dataclasses import dataclass

import numpy as np

# Percentiles cover this many of the latest frames, so that memory stays flat.
WINDOW = 10_000


@dataclass(frozen=True)
class StageReport:
    """One stage's figures. Times are in milliseconds, and NaN if nothing was timed."""

    name: str
    frames: int
    dropped: int
    mean_ms: float
    p50_ms: float
    p99_ms: float


@dataclass(frozen=True)
class Report:
    """What `ops.measure` saw since it was subscribed. `str(report)` is a table.

    Attributes:
        frames: How many reached `measure`.
        seconds: Time since the subscription.
        stages: Those before `measure`, source first.
        age: Time from a frame's arrival on this host to `measure`; None unless the stream is live.
    """

    frames: int
    seconds: float
    stages: tuple[StageReport, ...]
    age: StageReport | None

    @property
    def dropped(self) -> int:
        return sum(stage.dropped for stage in self.stages)

    def __str__(self) -> str:
        lines = [f"{'stage':<20}{'frames':>9}{'dropped':>9}{'p50 ms':>10}{'p99 ms':>10}"]
        for row in (*self.stages, *filter(None, [self.age])):
            times = "" if np.isnan(row.p50_ms) else f"{row.p50_ms:>10.2f}{row.p99_ms:>10.2f}"
            lines.append(f"{row.name:<20}{row.frames:>9}{row.dropped:>9}{times}")
        return "\n".join(lines)


class Tally:
    """The running count of one stage's frames, drops and times."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.frames = 0
        self.dropped = 0
        self._seconds = 0.0
        self._latest: deque[float] = deque(maxlen=WINDOW)

    def add(self, seconds: float) -> None:
        """Count a frame that took `seconds`."""
        self.frames += 1
        self._seconds += seconds
        self._latest.append(seconds)

    @property
    def last_ms(self) -> float:
        """The milliseconds that the latest frame took; NaN before the first."""
        return 1e3 * self._latest[-1] if self._latest else np.nan

    def plus(self, later: "Tally") -> "Tally":
        """Add up this tally and a `later` one of the same stage."""
        total = Tally(self.name)
        total.frames, total.dropped = self.frames + later.frames, self.dropped + later.dropped
        total._seconds = self._seconds + later._seconds
        total._latest = self._latest + later._latest.copy()
        return total

    def report(self) -> StageReport:
        """Summarise the counts, and the times in milliseconds."""
        times = [np.nan] * 3
        if self._latest:
            times = [self._seconds / self.frames, *np.percentile(self._latest.copy(), (50, 99))]
        return StageReport(self.name, self.frames, self.dropped, *(1e3 * float(t) for t in times))
