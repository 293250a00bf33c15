"""`record`, `convert` and `denoise`: frames from a source into a recording or files."""

import math
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from reactivex import operators

from streamgeo import io, ops
from streamgeo.cli import terminal
from streamgeo.cli.sources import Input, check_free
from streamgeo.core import options
from streamgeo.core.errors import ExistingFileError, FormatError, InputError
from streamgeo.core.frame import Frame
from streamgeo.io import files
from streamgeo.io.disk import as_path
from streamgeo.ops.lifting import Operator
from streamgeo.stream.consume import iterate
from streamgeo.stream.live import live
from streamgeo.stream.plugins import check_options, source_from_url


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
    if not source.is_live:
        raise InputError(f"{source.name} is not a sensor's URL. For a file, use streamgeo convert.")
    if output.suffix.lower() in (*files.CLOUDS, ".bag", ".pcap", ".db3", ".mcap"):
        raise InputError(f"A recording is a zarr folder, so name it {output.with_suffix('.zarr')}.")
    check_free(output, overwrite or append)
    limit = math.inf if seconds is None else options.positive("--seconds", seconds)
    sensor = _Take(source_from_url(source.name), source.limit or math.inf, limit, label)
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


class _Take:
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


def convert(
    source: Input,
    output: Path,
    stages: Sequence[Operator],
    *,
    label: str | None = None,
    overwrite: bool,
    as_json: bool,
) -> None:
    if not stages and _converted_mesh(source, output, overwrite):
        return terminal.report({"output": str(output)}, [f"Saved the mesh to {output}"], as_json)
    if label is not None:
        stages = [*stages, ops.lift("label", lambda frame: frame.replace(label=label))]
    frames, total = source.open(), source.count()
    results = iterate(frames.pipe(*stages).pipe(_sink(output, total, overwrite)))
    count, points, moved = 0, 0, 0.0
    try:
        with suppress(*[KeyboardInterrupt] * source.is_live), closing(results):
            for frame in terminal.progress(results, total):
                count, points = count + 1, points + len(frame)
                moved += frame.info.get("moved", 0)
    except ExistingFileError as error:
        raise ExistingFileError(str(error).replace("overwrite=True", "--overwrite")) from error
    facts: dict[str, Any] = {"output": str(output), "frames": count, "points": points}
    line = f"Saved {count:,} frame{'s' * (count != 1)}, {points:,} points, to {output}"
    if moved and stages:
        facts["moved"] = moved / count
        line += f". Points moved {1e3 * moved / count:.3g} mm on average"
    terminal.report(facts, [line], as_json)


def _sink(output: Path, total: int | None, overwrite: bool) -> Operator:
    if output.suffix.lower() == ".zarr":
        check_free(output, overwrite)
        return ops.record(output, overwrite=overwrite)
    numbered = ops.write(output, overwrite=overwrite)  # It also checks the format.
    if total != 1 or "{" in str(output) or not output.suffix or as_path(output).is_dir():
        return numbered
    check_free(output, overwrite)
    return operators.do_action(lambda frame: io.write(output, frame))


def _converted_mesh(source: Input, output: Path, overwrite: bool) -> bool:
    """Save a mesh as a mesh, if the source is one and the output's format has faces."""
    path = as_path(source.name)
    if not (path.is_file() and {path.suffix.lower(), output.suffix.lower()} <= files.MESHES.keys()):
        return False
    try:
        mesh = io.read_mesh(path)
    except (FormatError, InputError):
        if path.suffix.lower() in files.CLOUDS:
            return False
        raise
    if len(mesh.faces):
        check_free(output, overwrite)
        io.write_mesh(output, mesh)
    return len(mesh.faces) > 0
