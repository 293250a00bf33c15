"""Timing, inputs and tables for the benchmarks."""

import ctypes
import math
import os
import re
import statistics
import time
from pathlib import Path

import psutil
from rich.console import Console
from rich.table import Table

DATA = Path(os.environ.get("STREAMGEO_DATA", Path(__file__).parents[2] / "shared" / "data"))


def timed(job, *args, **options):
    """The result of one call, and its seconds."""
    start = time.perf_counter()
    return job(*args, **options), time.perf_counter() - start


def median_ms(job, *, repeats=7):
    """The median time of `job()` in milliseconds, after one call to warm it up."""
    job()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times)


def own_memory_mb():
    """Resident memory less the pages of libraries, which the system drops and loads as it likes."""
    memory = psutil.Process().memory_info()
    return (memory.rss - memory.shared) / 1e6


def peak_mb(job):
    """How far resident memory rises during `job()`. It needs Linux."""
    # Freed memory that the allocator keeps would hide the rise.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = psutil.Process().memory_info().rss
    job()
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return (1024 * int(peak) - before) / 1e6


def print_table(title, columns, rows):
    """Print `rows` under the `columns`' names, with floats to three significant digits."""
    table = Table(*columns, title=title)
    for row in rows:
        table.add_row(*(_cell(value) for value in row))
    Console(width=140, markup=False).print(table)


def _cell(value):
    if isinstance(value, float) and math.isnan(value):
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value)
