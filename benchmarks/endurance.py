"""Half an hour of a faulty live sensor through a whole chain, with recorder and viewer."""

import argparse
import logging
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing
from itertools import cycle
from pathlib import Path

import streamgeo as sg

# isort: split
import numpy as np
import psutil

from benchmarks.chain import main_chain
from benchmarks.harness import DATA, own_memory_mb, print_table
from benchmarks.interfaces import watched
from streamgeo import ops

DRIVE = DATA / "real/drives/kitti_city"
TIMEOUT = 0.5
PERIODS = 10


def _some(points, random, value):
    return np.where(random.random((len(points), 1)) < 0.3, np.float32(value), points)


# Each takes a scan's (N, 3) points, and gives no more than N.
FLAWS = {
    "empty": lambda points, _: points[:0],
    "all NaN": lambda points, _: points * np.nan,
    "some NaN": lambda points, random: _some(points, random, np.nan),
    "some infinite": lambda points, random: _some(points, random, np.inf),
    "zeros for no return": lambda points, random: _some(points, random, 0),
    "every point twice": lambda points, _: points[np.arange(len(points)) // 2],
    "one point repeated": lambda points, _: points[np.zeros(len(points), int)],
    "a few points": lambda points, random: points[: random.integers(1, 40)],
    "a far outlier": lambda points, random: np.vstack(
        [points[1:], np.float32(random.normal(size=3) * 10 ** random.uniform(3, 12))]
    ),
    "a line": lambda points, _: points * np.float32([1, 0, 0]),
    "a plane": lambda points, _: points * np.float32([1, 1, 0]),
    "noise": lambda points, random: random.random(points.shape, np.float32),
    "map coordinates": lambda points, _: points + np.float64([5e5, 4e6, 100]),
}
OUTAGES = ("pause", "silence", "fault", "absent", "burst", "restart")


class FaultySensor:
    """Cycles through scans, each thinned to a new size, with every flaw and outage in turn.

    Attributes:
        sizes: How many finite points each frame had. `info["serial"]` counts along it.
        injected: How often each flaw and outage came.
    """

    def __init__(self, scans, seconds, *, rate=10, flaw_every=10, outage_every=150):
        self._scans = list(scans)
        self._seconds, self._period = seconds, 1 / rate
        self._flaw_every, self._outage_every = flaw_every, outage_every
        self._flaws, self._outages = cycle(FLAWS), cycle(OUTAGES)
        self._random = np.random.default_rng(0)
        self._faults = self._refusals = self._sequence = 0
        self.sizes, self.injected, self.started = [], Counter(), None
        self.opened = self.closed = 0

    def open(self):
        if self._refusals:
            self._refusals -= 1
            raise sg.SensorError("The sensor is unplugged.")
        self.opened += 1
        self._due = time.monotonic()
        self.started = self.started or self._due

    def close(self):
        self.closed += 1

    def read(self, timeout):
        if self._faults:
            self._faults = 0
            raise sg.SensorError("The sensor was lost.")
        # However slow the machine, everything comes at least once.
        is_whole = len(self.injected) == len(FLAWS) + len(OUTAGES)
        if is_whole and time.monotonic() > self.started + self._seconds:
            raise EOFError
        wait = self._due - time.monotonic()
        time.sleep(max(min(wait, timeout), 0))
        if wait > timeout:
            return None
        self._due += self._period
        frame = self._next_frame()
        if len(self.sizes) % self._outage_every == 0:
            self._begin(next(self._outages))
        return frame

    def _next_frame(self):
        serial = len(self.sizes)
        scan = self._scans[serial % len(self._scans)]
        scan = scan.select(self._random.random(len(scan)) < self._random.uniform(0.5, 1))
        points = scan.points.numpy()
        flaw = next(self._flaws) if (serial + 1) % self._flaw_every == 0 else None
        if flaw:
            self.injected[flaw] += 1
            points = FLAWS[flaw](points, self._random)
        self.sizes.append(int(np.isfinite(points).all(1).sum()))
        self._sequence += 1
        return sg.Frame(
            points,
            {name: values[: len(points)] for name, values in scan.attrs.items()},
            sequence=self._sequence,
            timestamp_ns=round(self._sequence * self._period * 1e9),
            clock="sensor",
            sensor=scan.sensor,
            info={"serial": serial, "flaw": flaw},
        )

    def _begin(self, outage):
        self.injected[outage] += 1
        waits = {"pause": TIMEOUT / 2, "silence": 3 * TIMEOUT, "burst": -8 * self._period}
        self._due += waits.get(outage, 0)
        self._faults = outage in ("fault", "absent")
        self._refusals = 2 * (outage == "absent")
        self._sequence *= outage != "restart"


class Complaints(logging.Handler):
    """Counts what is logged as an error, such as a frame that the viewer could not draw."""

    def __init__(self):
        super().__init__(logging.ERROR)
        self.counts = Counter()

    def emit(self, record):
        self.counts[self.format(record)] += 1


def resources():
    process = psutil.Process()
    return own_memory_mb(), process.num_threads(), process.num_fds()


def denoising_numbers(frame):
    return frame.points, frame.signature, frame.prediction.probabilities


def obstacle_numbers(frame):
    boxes = [(one.box.center, one.box.size, one.track.velocity) for one in frame.objects]
    return frame.points, frame.pose, *(numbers for box in boxes for numbers in box)


# Each chain's operators, and the numbers of a result that must be finite. The ground is marked
# and not removed, so that the points can be counted.
CHAINS = {
    "obstacles": (
        [ops.odometry(), ops.ground(), ops.split_objects(), ops.classify("objects"), ops.track()],
        obstacle_numbers,
    ),
    "denoising": (main_chain(), denoising_numbers),
}


def endure(sensor, chain, path, viewer=None, on_frame=lambda: None):
    """Run `sensor` to its end. Returns rows of a name, what was counted and what it must be."""
    live = sg.live(sensor, record=path, timeout=TIMEOUT, reconnect=True)
    chain, numbers_of = CHAINS[chain]
    results = unsound = disordered = 0
    last = -1
    for frame in sg.iterate(live.pipe(*chain, *[] if viewer is None else [ops.view(viewer)])):
        serial, results = frame.info["serial"], results + 1
        is_finite = all(part.isfinite().all() for part in numbers_of(frame))
        unsound += not is_finite or len(frame) != sensor.sizes[serial]
        disordered += frame.sequence <= last
        last = frame.sequence
        on_frame()
    stats, sent = live.stats, len(sensor.sizes)
    recorded = [(frame.info["serial"], len(frame)) for frame in sg.Recording(path)]
    whole = sum(got == wanted for got, wanted in zip(recorded, enumerate(sensor.sizes)))  # noqa: B905
    outages = sum(sensor.injected[name] for name in ("silence", "fault", "absent"))
    return [
        ("Frames produced", stats.produced, sent),
        ("Frames recorded", len(recorded), sent),
        ("Frames read back in order and at their size", whole, sent),
        (f"Delivered + {stats.dropped} dropped", stats.delivered + stats.dropped, sent),
        ("Results", results, stats.delivered),
        ("Results that are not finite, or lost points", unsound, 0),
        ("Results out of order", disordered, 0),
        (f"Closings, after {outages} outages", sensor.closed, sensor.opened),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--duration", type=float, default=1800, help="seconds")
    parser.add_argument("--chain", choices=CHAINS, default="obstacles")
    parser.add_argument("--scans", default=DRIVE, help="anything that sg.replay takes")
    given = parser.parse_args()
    scans = sg.replay(given.scans, device="cpu")
    sensor = FaultySensor(scans, given.duration, outage_every=min(150, int(given.duration)))
    complaints, periods = Complaints(), []
    logging.getLogger("streamgeo").addHandler(complaints)
    with (
        tempfile.TemporaryDirectory() as folder,
        sg.viewer.Viewer(port=0) as viewer,
        closing(ExitStack()) as visit,
    ):

        def sample():
            elapsed = time.monotonic() - sensor.started
            if len(periods) < PERIODS and elapsed > len(periods) * given.duration / PERIODS:
                # The browser leaves and another comes, which must leave nothing behind either.
                visit.close()
                visit.enter_context(watched(viewer, "reading"))
                periods.append({})
                print(f"{elapsed:.0f} s: MB, threads and handles are {resources()}", flush=True)
            if int(elapsed) not in periods[-1]:
                periods[-1][int(elapsed)] = resources()

        rows = endure(sensor, given.chain, Path(folder) / "run.zarr", viewer, sample)
    rows.append((f"Errors logged, in {viewer.drawn} pictures", complaints.counts.total(), 0))
    medians = np.array([np.median(list(period.values()), axis=0) for period in periods]).T
    for name, values in zip(("Memory, MB", "Threads", "File handles"), medians, strict=True):
        rows.append((f"{name}, by tenths", " ".join(f"{value:.0f}" for value in values), "flat"))
    # The first tenth is left out: the allocator is still finding its size.
    rows.append(
        ("Spread of memory after the first, %", 100 * np.ptp(medians[0, 1:]) / medians[0, 1], "< 5")
    )
    print(dict(sensor.injected), *complaints.counts, sep="\n")
    print_table(f"Endurance over {given.duration:g} s", ["", "measured", "target"], rows)


if __name__ == "__main__":
    main()
