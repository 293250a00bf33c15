"""Every job beside its fastest peer: python -m benchmarks.survey [JOB ...]

A row is a job at its worst. `--all` prints every input and size instead.
"""

import argparse
import math
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import streamgeo as sg

# isort: split
import open3d as o3d
from reactivex import compose
from reactivex.subject import Subject

from benchmarks.harness import peak_mb, print_table
from benchmarks.survey import clouds, files, sensors, shapes  # noqa: F401  They register their jobs.
from benchmarks.survey.inputs import KINDS, Case
from benchmarks.survey.jobs import JOBS
from streamgeo.core.progress import shown

SIZES = (1_000, 30_000, 300_000, 3_000_000)
# The largest size is for the plain capture alone, and each call is repeated for about so long.
PLAIN, SECONDS = "lidar", 0.06


class Row(NamedTuple):
    job: str
    input: str
    points: int
    ms: float
    operator_ms: float
    peak_mb: float
    peer: str
    ratio: float
    growth: float


def timed_ms(call):
    """The median of enough calls. The first counts only if it is too slow to repeat."""
    times = []
    while not times or (times[0] < 0.5 if len(times) == 1 else sum(times[1:]) < SECONDS):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[1:] or times)


@contextmanager
def pushing(operator, frame):
    """A call that sends `frame` through one lasting subscription to `operator`."""
    frames, errors = Subject(), []

    def push():
        frames.on_next(frame)
        for error in errors:
            raise error

    with frames.pipe(operator or compose()).subscribe(on_error=errors.append):
        yield push


def measured(name, kind, case, smaller):
    function, operator, peers, frame = JOBS[name].calls(case)
    with pushing(operator, frame or case.frame) as streamed:
        ours = function or streamed
        # The first call also loads the kernels.
        memory = peak_mb(ours)
        mine, count = timed_ms(ours), len(case.points)
        through = timed_ms(streamed) if operator and mine < 300 else math.nan
    times = {}
    for peer, call in peers.items():
        # Open3D refuses some of the awkward inputs.
        with suppress(RuntimeError):
            times[peer] = timed_ms(call)
    peer = min(times, key=times.get, default="")
    growth = mine / smaller.ms if smaller and count == 10 * smaller.points else math.nan
    return Row(
        name, kind, count, mine, through, memory, peer, times.get(peer, math.nan) / mine, growth
    )


def survey(names, kinds, sizes):
    rows = defaultdict(list)
    inputs = [(kind, n) for kind in kinds for n in sizes if n < SIZES[-1] or kind == PLAIN]
    for kind, count in shown(inputs, "Timing", len(inputs)):
        with tempfile.TemporaryDirectory() as folder:
            case = Case(KINDS[kind](count), Path(folder))
            for name in names:
                if count > JOBS[name].most or (JOBS[name].plain and kind != kinds[0]):
                    continue
                smaller = next((row for row in rows[name][-1:] if row.input == kind), None)
                try:
                    rows[name].append(measured(name, kind, case, smaller))
                except sg.StreamGeoError as error:
                    print(f"{name} refused {kind}, {count:,} points: {error}")
    return [found for found in rows.values() if found]


def shortfall(row):
    return math.inf if math.isnan(row.ratio) else row.ratio / JOBS[row.job].target


def summary(found):
    worst, largest = min(found, key=shortfall), max(found, key=lambda row: row.points)
    against = [""] * 5
    if worst.peer:
        median = statistics.median(row.ratio for row in found if row.peer)
        where = f"{worst.input} {worst.points:,}"
        against = [worst.ratio, where, median, JOBS[worst.job].target, worst.peer]
    growth = max((row.growth for row in found if row.growth > 0), default="")
    return worst.job, *against, growth, f"{largest.points:,}", largest.ms, largest.peak_mb


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    parser.add_argument("--inputs", nargs="+", default=list(KINDS), choices=KINDS)
    parser.add_argument("--sizes", nargs="+", default=SIZES, type=int)
    parser.add_argument("--all", action="store_true")
    given = parser.parse_args()
    o3d.utility.set_verbosity_level(o3d.utility.VerbosityLevel.Error)
    results = survey(given.jobs, given.inputs, sorted(given.sizes))
    results.sort(key=lambda found: min(map(shortfall, found)))
    if given.all:
        print_table("Every run", Row._fields, [row for found in results for row in found])
    columns = "job", "worst ratio", "on", "median", "target", "peer", "growth at 10x", "largest"
    print_table("Worst first", (*columns, "its ms", "its peak MB"), map(summary, results))


if __name__ == "__main__":
    main()
