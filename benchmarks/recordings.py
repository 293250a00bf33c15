"""Recording and replay rates, cost at length, and writers killed at random moments."""

import argparse
import random
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import streamgeo as sg
from benchmarks.harness import DATA, median_ms, print_table
from streamgeo.core.progress import shown
from streamgeo.io import RecordingWriter, open_frames
from tests.io.helpers import kill_writer, numbered, save

ROOM = DATA / "sensors/depth/d435_room_fixed"


def size(files):
    return sum(file.stat().st_size for file in files if file.is_file())


def rates(folder):
    depth, scans = list(open_frames(ROOM)), list(open_frames(DATA / "sensors/lidar/kitti_sequence"))
    for name, frames, hertz, target in (
        ("D435", depth * 10, 30, 150),
        ("KITTI", scans * 75, 10, 60),
    ):
        path = folder / name
        spent = median_ms(lambda p=path, f=frames: save(p, f, overwrite=True), repeats=1)
        yield f"{name}: frames recorded a second", len(frames) * 1e3 / spent, f">= {target}"
        spent = median_ms(lambda p=path: sg.run(sg.replay(p, device="cpu")), repeats=3)
        target = ">= 200" if name == "D435" else "-"
        yield f"{name}: frames replayed a second", len(frames) * 1e3 / spent, target
        hourly = len(list(path.glob("*/c.*"))) / len(frames) * hertz * 3600
        yield f"{name}: files an hour at {hertz} Hz, at most", hourly, "< 25,000"
    ours = size(save(folder / "once", depth).rglob("*"))
    yield "D435: bytes over those of its PNGs", ours / size(ROOM.rglob("*.png")), "<= 1"


def at_length(folder):
    path, times = folder / "long", []
    with RecordingWriter(path) as writer:
        for number in range(10_100):
            frame = numbered(number, 2000)
            start = time.perf_counter()
            writer.write(frame)
            times.append(1e3 * (time.perf_counter() - start))
    yield "ms a frame from frame 10", statistics.median(times[10:110]), "level"
    yield "ms a frame from frame 10,000", statistics.median(times[10_000:]), "level"
    moment = numbered(7777).timestamp_ns

    def open_and_seek():
        recording = sg.Recording(path)
        return recording[recording.seek(moment)]

    yield "ms to open, seek and read among 10,100 frames", median_ms(open_and_seek), "< 50"


def kills(folder, count):
    moments, path = random.Random(0), folder / "killed"
    failures, longest, checked = 0, 0.0, 0
    for number in shown(range(count), "Killing writers"):
        if number % 5 == 0:  # The four that follow resume this recording.
            shutil.rmtree(path, ignore_errors=True)
        try:
            added, lost = kill_writer(path, 1.2 * moments.random() ** 2)
            checked, longest = checked + added, max(longest, lost)
        except (AssertionError, sg.StreamGeoError):
            failures += 1
    yield f"wrong or unreadable after {count} kills ({checked:,} frames)", failures, "0"
    yield "most seconds lost to a kill", longest, "<= 1"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    count = parser.parse_args().kills
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        rows = [*rates(folder), *at_length(folder), *kills(folder, count)]
    print_table("Recordings", ("measure", "streamgeo", "target"), rows)


if __name__ == "__main__":
    main()
