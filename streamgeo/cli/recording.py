"""`record`: every frame of a sensor into a recording."""

import math
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from streamgeo.cli import terminal
from streamgeo.cli.sources import Input, check_free
from streamgeo.core import options
from streamgeo.core.calls import check_options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.io import files
from streamgeo.stream.drivers.plugins import source_from_url
from streamgeo.stream.runtime.consume import iterate
from streamgeo.stream.sources.live import live


def record(
    source: Input,
    output: Path,
    *,
    seconds: float | None,
    label: str | None,
    append: bool,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Record a sensor until Ctrl-C, the frame limit or `seconds`."""
    if not source.is_live:
        raise InputError(f"{source.name} is not a sensor's URL. For a file, use streamgeo convert.")
    if output.suffix.lower() in (
        *files.CLOUDS,
        ".bag",
        ".pcap",
        ".pcapng",
        ".osf",
        ".db3",
        ".mcap",
    ):
        raise InputError(f"A recording is a zarr folder, so name it {output.with_suffix('.zarr')}.")
    check_free(output, overwrite or append)
    limit = math.inf if seconds is None else options.positive("--seconds", seconds)
    sensor = _LimitedSensor(source_from_url(source.name), source.limit or math.inf, limit, label)
    given = {**source.options, "record": output, "append": append, "overwrite": overwrite}
    check_options(source.name, live, sensor, **given)
    stream = live(sensor, **given, device="cpu")
    with suppress(KeyboardInterrupt), closing(iterate(stream)) as frames:
        for _ in terminal.progress(frames, source.limit):
            pass
    stats = stream.stats
    facts = {"output": str(output), "frames": stats.produced, "bad_packets": stats.bad_packets}
    bad = f", and refused {stats.bad_packets:,} bad packets" if stats.bad_packets else ""
    terminal.report(facts, [f"Recorded {stats.produced:,} frames to {output}{bad}"], as_json)


class _LimitedSensor:
    """A sensor that labels its frames and ends by itself, both ahead of the recorder."""

    def __init__(self, sensor: Any, frames: float, seconds: float, label: str | None) -> None:
        self._sensor, self._left, self._seconds, self._label = sensor, frames, seconds, label
        self._end = math.inf
        self.open, self.close = sensor.open, sensor.close

    def read(self, timeout: float) -> Frame | None:
        if self._left == 0 or time.monotonic() >= self._end:
            raise EOFError
        frame = self._sensor.read(timeout)
        if frame is None:
            return None
        self._left -= 1
        self._end = min(self._end, time.monotonic() + self._seconds)
        return frame if self._label is None else frame.replace(label=self._label)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._sensor, name)

    def __repr__(self) -> str:
        return repr(self._sensor)
