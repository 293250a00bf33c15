"""Time and peak memory of the commands on a huge cloud: python -m benchmarks.huge

It needs Linux, and 3 GB of disk at the default size.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import print_table

COMMANDS = {"info": [], "convert": ["out{}"], "denoise": ["out{}"]}


def write_survey(path, count):
    """Save rolling ground in map coordinates and flight lines, with colour, intensity and time."""
    import numpy as np

    import streamgeo as sg

    rng, side = np.random.default_rng(0), 0.2 * count**0.5
    y, x = np.linspace(0, side, count), rng.uniform(0, side, count)
    z = 8 * np.sin(x / 40) * np.cos(y / 55) + rng.normal(0, 0.02, count)
    attrs = {
        "colors": rng.integers(0, 256, (count, 3), np.uint8),
        "intensity": rng.integers(0, 4096, count, np.int32),
    }
    is_las = path.suffix in (".las", ".laz")
    if path.suffix != ".xyz":
        attrs["gps_time"] = 3e8 + y
    frame = sg.Frame(np.column_stack([x + 5e5, y + 4e6, z]).round(3), attrs)
    sg.write(path, frame, **({"scale": 1e-3} if is_las else {}))
    if is_las:
        import laspy

        # Another program's file, of which every standard field becomes an attribute.
        data = laspy.read(path)
        data.header.vlrs = [one for one in data.header.vlrs if one.user_id != "streamgeo"]
        for name in ("return_number", "number_of_returns", "scan_direction_flag", "classification"):
            data[name] = np.ones(count, np.uint8)
        data.scan_angle, data.point_source_id = x.astype(np.int16), 1 + (y / 100).astype(np.uint16)
        data.write(path)


def measured(arguments, folder):
    """Run a command, and give its seconds, its CPU seconds and its peak resident GB."""
    start = time.perf_counter()
    line = [sys.executable, "-m", "streamgeo", *arguments]
    _, status, usage = os.wait4(subprocess.Popen(line, cwd=folder).pid, 0)
    if status:
        sys.exit(f"streamgeo {' '.join(arguments)} failed.")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024e-9


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--points", type=int, default=20_000_000)
    parser.add_argument("--formats", nargs="+", default=["laz", "las", "ply", "pcd", "xyz"])
    parser.add_argument("--commands", nargs="+", default=list(COMMANDS), choices=COMMANDS)
    given, rows = parser.parse_args(), []
    for ending in given.formats:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"in.{ending}")
            # In a process of its own, since a child's peak counts from its parent's.
            writer = multiprocessing.Process(target=write_survey, args=(path, given.points))
            writer.start()
            writer.join()
            for command in given.commands:
                outputs = [name.format(path.suffix) for name in COMMANDS[command]]
                figures = measured([command, path.name, *outputs], folder)
                rows.append((ending, path.stat().st_size / 1e6, command, *figures))
                for name in outputs:
                    Path(folder, name).unlink()
    columns = "format", "file MB", "command", "seconds", "CPU seconds", "peak GB"
    print_table(f"{given.points:,} points", columns, rows)


if __name__ == "__main__":
    main()
