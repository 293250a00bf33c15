"""How much of its rate a chain keeps with the viewer, a bag or Rerun attached.

python -m benchmarks.handing SCANS DEPTH_IMAGES
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import reactivex
import viser

import streamgeo as sg
from benchmarks.harness import print_table
from streamgeo import ops
from streamgeo.core.progress import shown

# Takes what the viewer sends and draws nothing, as a browser on another machine costs this one.
CLIENT = """
import sys, msgspec
from websockets.sync.client import connect
with connect(sys.argv[1], subprotocols=[sys.argv[2]], proxy=None, max_size=None) as socket:
    socket.send(msgspec.msgpack.encode(dict(
        type="ViewerCameraMessage", wxyz=(1, 0, 0, 0), position=(3, 3, 3), look_at=(0, 0, 0),
        up_direction=(0, 0, 1), fov=1.0, near=0.01, far=1e3, image_height=800, image_width=1200)))
    for _ in socket:
        pass
"""


@contextmanager
def watched_viewer():
    with sg.viewer.Viewer(port=0, quiet=True) as viewer:
        address = viewer.url.replace("http", "ws").replace("?token=", "")
        command = [sys.executable, "-c", CLIENT, address, f"viser-v{viser.__version__}"]
        with subprocess.Popen(command) as client:
            try:
                while not viewer.drawn and client.poll() is None:
                    viewer.show(np.eye(3))
                    time.sleep(0.1)
                yield viewer
            finally:
                client.terminate()


def milliseconds(frames, chain):
    """Time a frame by the clock, and by the CPU time of all this process's threads."""
    start = np.array([time.perf_counter(), time.process_time()])
    sg.run(reactivex.from_iterable(frames).pipe(*chain))
    return 1e3 * ([time.perf_counter(), time.process_time()] - start) / len(frames)


def compared(frames, chain, sinks, rounds, folder):
    """Give each sink's (rounds, 2) times, and the mean of those alone just before and after it."""

    def run(stages):
        times = milliseconds(frames, stages)
        # Deleting the last run's file is no part of the next one's work.
        for file in folder.iterdir():
            file.unlink()
        return times

    attached, alone, before = defaultdict(list), defaultdict(list), run(chain)
    for _ in shown(range(rounds), "Timing"):
        for name, sink in sinks.items():
            attached[name].append(run([*chain, sink]))
            after = run(chain)
            alone[name].append((before + after) / 2)
            before = after
    return {name: (np.array(attached[name]), np.array(alone[name])) for name in sinks}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scans")
    parser.add_argument("depth_images")
    parser.add_argument("--frames", type=int, default=70, help="of a run; depth images get twice")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--jobs", nargs="+", default=["obstacles", "denoising"])
    parser.add_argument("--sinks", nargs="+", default=["viewer", "bag", "Rerun"])
    given = parser.parse_args()
    objects = ops.remove_ground(), ops.split_objects(), ops.classify("objects"), ops.track()
    scans = list(islice(sg.replay(given.scans), given.frames))
    # The denoiser remembers nothing, so its images may come round again.
    images = list(islice(cycle(sg.replay(given.depth_images)), 2 * given.frames))
    jobs = {
        "obstacles": (scans, [ops.odometry(), *objects]),
        "denoising": (images, [ops.denoise()]),
    }
    rows = []
    with tempfile.TemporaryDirectory() as folder, watched_viewer() as viewer:
        every = {
            "viewer": ops.view(viewer),
            "bag": ops.save_bag(f"{folder}/a.mcap", overwrite=True),
            "Rerun": ops.log_rerun(f"{folder}/a.rrd", overwrite=True),
        }
        sinks = {name: every[name] for name in given.sinks}
        for job in given.jobs:
            frames, chain = jobs[job]
            milliseconds(frames[:8], [*chain, *sinks.values()])
            found = compared(frames, chain, sinks, given.rounds, Path(folder))
            for name, (attached, alone) in found.items():
                low, kept, high = np.percentile(100 * alone[:, 0] / attached[:, 0], (25, 50, 75))
                times = *np.median(alone, axis=0), *np.median(attached, axis=0)
                rows.append((job, name, *times, f"{kept:.1f} %", f"{low:.1f} to {high:.1f}"))
    columns = (
        "chain",
        "sink",
        "ms alone",
        "CPU ms",
        "ms with it",
        "CPU ms",
        "rate kept",
        "quartiles",
    )
    print_table("A frame, by the median of the rounds", columns, rows)


if __name__ == "__main__":
    main()
