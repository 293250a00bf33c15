"""The whole chain's speed, memory and start-up: python -m benchmarks.chain"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from multiprocessing import get_context

import numpy as np
import reactivex
from reactivex import operators

import streamgeo as sg
from benchmarks.harness import median_ms, own_memory_mb, print_table
from benchmarks.inputs import D435, KITTI, frames_of
from streamgeo import ops


def main_chain():
    return ops.knn_graph(), ops.learn_metric(), ops.denoise(), ops.persistence(), ops.classify()


def frame_times_ms(stream):
    """The time from each result to the next, after the first five."""
    stamps = [time.perf_counter() for _ in sg.iterate(stream)][5:]
    return [1e3 * (later - earlier) for earlier, later in pairwise(stamps)]


def floor_ms(count):
    """To read the points, and write the graph, the normals and the new points, once each."""
    import torch

    source, target = torch.ones(2**26), torch.ones(2**26)
    bytes_a_ms = 2 * source.nbytes / median_ms(lambda: target.copy_(source))
    return count * (12 + 16 * 8 + 12 + 12) / bytes_a_ms


def speed():
    from benchmarks import peers

    scans, reports = frames_of(KITTI), []
    stream = reactivex.from_iterable(scans * 15).pipe(*main_chain(), ops.measure(reports.append))
    ours = statistics.median(frame_times_ms(stream))
    points, plain = scans[0].points.numpy(), peers.PlainChain()
    search = median_ms(lambda: peers.pykdtree_search(points, 16))
    whole = median_ms(lambda: plain(points))
    print(f"KITTI\n{reports[0]}\n")
    yield "KITTI chain, ms", ours, ""
    yield f"times faster than pykdtree's search alone ({search:.0f} ms)", search / ours, "2.5"
    graph = statistics.median(
        frame_times_ms(reactivex.from_iterable(scans * 15).pipe(ops.knn_graph()))
    )
    yield f"The same for the graph alone, as an operator ({graph:.1f} ms)", search / graph, "8"
    yield f"The chain, times faster than the plain one ({whole:.0f} ms)", whole / ours, "10"
    floor = floor_ms(len(points))
    yield f"times the memory-bandwidth floor ({floor:.2f} ms)", ours / floor, ""
    depth = sg.replay(D435, loop=True, device="cpu").pipe(operators.take(300))
    times = frame_times_ms(depth.pipe(ops.voxel_downsample(0.02), *main_chain()))
    images = frames_of(D435)
    whole = statistics.median(
        frame_times_ms(reactivex.from_iterable(images * 2).pipe(*main_chain()))
    )
    search = median_ms(lambda: peers.pykdtree_search(images[0].points.numpy(), 16))
    yield "Whole D435 chain, ms", whole, ""
    yield f"times faster than pykdtree's search alone ({search:.0f} ms)", search / whole, "6"
    yield "D435 from its PNGs, 2 cm voxels: frames a second", 1e3 / statistics.mean(times), "30"


def memory(count=1000):
    """Runs in a fresh process, which holds no peer."""
    frames = sg.replay(D435, loop=True, device="cpu").pipe(operators.take(count), *main_chain())
    sizes = [own_memory_mb() for _ in sg.iterate(frames)]
    tenths = np.array_split(sizes, 10)
    growth = statistics.mean(tenths[-1]) / statistics.mean(tenths[1]) - 1
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    return [
        ("Peak memory over 1,000 whole D435 frames, MB", peak, "1,000"),
        ("Its growth from frames 100-200 to 900-1,000, %", 100 * growth, "0"),
    ]


def seconds_to_first_demo_frame(cache):
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        command = [sys.executable, "-m", "streamgeo", "demo", "--device", "cpu"]
        options = {"cwd": folder, "env": os.environ | {"NUMBA_CACHE_DIR": cache}, "text": True}
        with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as demo:
            stamps = [time.perf_counter() for line in demo.stdout if line.startswith("frame")]
    return stamps[0] - start


def main():
    with tempfile.TemporaryDirectory() as cache:
        rows = [
            (
                f"{run} `streamgeo demo`, seconds to a frame",
                seconds_to_first_demo_frame(cache),
                goal,
            )
            for run, goal in (("First", "30"), ("Second", "6"))
        ]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        fresh.submit(memory, 30).result()  # Compiling takes memory of its own, once.
        rows += fresh.submit(memory).result()
    print_table("The whole chain", ("figure", "measured", "target"), [*speed(), *rows])


if __name__ == "__main__":
    main()
