"""The chain's speed in different hosts: python -m benchmarks.host [OTHER_CHECKOUT]

Each figure comes from fresh processes that import torch or streamgeo first, on an idle machine and
beside a program that takes one core. Another checkout, if given, takes turns with this one.
"""

import json
import os
import statistics
import subprocess
import sys
from contextlib import ExitStack
from itertools import product
from pathlib import Path

from benchmarks.harness import DATA, print_table

ROUNDS = 3

PROGRAM = """
import {first}, json, statistics, reactivex
import streamgeo as sg
from reactivex import operators
from streamgeo import ops
from benchmarks.chain import frame_times_ms, main_chain
from benchmarks.inputs import D435, KITTI, frames_of

scans = reactivex.from_iterable(frames_of(KITTI) * 10)
depth = sg.replay(D435, loop=True, device="cpu").pipe(operators.take(80))
streams = scans.pipe(*main_chain()), depth.pipe(ops.voxel_downsample(0.02), *main_chain())
print(json.dumps([statistics.median(frame_times_ms(stream)) for stream in streams]))
"""


def frame_ms(checkout, first, is_busy):
    """The median milliseconds a frame, on KITTI and on the D435 at 2 cm, in a new process."""
    paths = {"PYTHONPATH": f"{checkout}{os.pathsep}{checkout / 'drivers'}"}
    tuning = ("GOMP_SPINCOUNT", "OMP_WAIT_POLICY", "MKL_CBWR")
    environment = {name: value for name, value in os.environ.items() if name not in tuning}
    with ExitStack() as stack:
        if is_busy:
            other = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: 0"]))
            stack.callback(other.kill)
        printed = subprocess.check_output(
            [sys.executable, "-c", PROGRAM.format(first=first)],
            cwd=checkout,
            env=environment | paths | {"STREAMGEO_DATA": str(DATA.resolve())},
        )
    return json.loads(printed)


def main():
    checkouts = [Path(__file__).parents[1], *(Path(name).resolve() for name in sys.argv[1:])]
    times = {case: [] for case in product((False, True), ("streamgeo", "torch"), checkouts)}
    for _ in range(ROUNDS):
        for (is_busy, first, checkout), found in times.items():
            found.append(frame_ms(checkout, first, is_busy))
    rows = [
        (
            "one core taken" if is_busy else "idle",
            first,
            checkout.name,
            *map(statistics.median, zip(*found, strict=True)),
        )
        for (is_busy, first, checkout), found in times.items()
    ]
    columns = ("machine", "imported first", "checkout", "KITTI, ms", "D435 at 2 cm, ms")
    print_table("The chain in its host", columns, rows)


if __name__ == "__main__":
    main()
