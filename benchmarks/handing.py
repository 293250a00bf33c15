"""How much of its rate a chain keeps with the viewer, a bag or Rerun attached.

python -m benchmarks.handing SCANS DEPTH_IMAGES
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import islice

import numpy as np
import reactivex
import viser

import streamgeo as sg
from streamgeo import ops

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


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scans")
    parser.add_argument("depth_images")
    parser.add_argument("--frames", type=int, default=40)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    objects = ops.remove_ground(), ops.split_objects(), ops.classify("objects"), ops.track()
    jobs = {
        "obstacles": (given.scans, [ops.odometry(), *objects]),
        "denoising": (given.depth_images, [ops.denoise()]),
    }
    with tempfile.TemporaryDirectory() as folder, watched_viewer() as viewer:
        sinks = {
            "alone": [],
            "viewer": [ops.view(viewer)],
            "bag": [ops.save_bag(f"{folder}/a.mcap", overwrite=True)],
            "Rerun": [ops.log_rerun(f"{folder}/a.rrd", overwrite=True)],
        }
        print(f"{'':<20}{'ms a frame':>12}{'rate kept':>11}{'CPU ms':>9}{'by CPU':>9}")
        for job, (source, chain) in jobs.items():
            frames = list(islice(sg.replay(source), given.frames))
            milliseconds(frames[:4], [*chain, *sinks["bag"], *sinks["Rerun"]])
            rounds = [
                [milliseconds(frames, [*chain, *sink]) for sink in sinks.values()]
                for _ in range(given.rounds)
            ]
            times = np.min(rounds, axis=0)
            for name, (wall, cpu), kept in zip(sinks, times, times[0] / times, strict=True):
                print(f"{job:<12}{name:<8}{wall:>12.1f}{kept[0]:>11.0%}{cpu:>9.1f}{kept[1]:>9.0%}")


if __name__ == "__main__":
    main()
