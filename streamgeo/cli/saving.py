"""`record`, `convert` and `denoise`: frames from a source into a recording or files."""

import math
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import reactivex
from reactivex import operators

from streamgeo import io, ops
from streamgeo.cli import terminal
from streamgeo.cli.sources import Input, check_free
from streamgeo.core import options
from streamgeo.core.disk import as_path
from streamgeo.core.errors import ExistingFileError, InputError
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh
from streamgeo.io import files
from streamgeo.kernels.devices import resolve_device
from streamgeo.ops.lifting import Operator
from streamgeo.ops.opening import mesh_at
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
    only_moves: bool = False,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Save the frames after `stages`. If those only move points, a mesh keeps its faces."""
    keeps_faces = (only_moves or not stages) and output.suffix.lower() in files.MESHES
    mesh = mesh_at(source.name) if keeps_faces else None
    if mesh is not None:
        check_free(output, overwrite)
    if mesh is not None and not stages:
        io.write_mesh(output, mesh)
        return terminal.report({"output": str(output)}, [f"Saved the mesh to {output}"], as_json)
    if label is not None:
        stages = [*stages, ops.lift("label", lambda frame: frame.replace(label=label))]
    if mesh is None:
        frames, total = source.open(), source.count()
        sink = _sink(output, total, overwrite)
    else:
        frames, total = reactivex.of(Frame(mesh.vertices).to(resolve_device(source.device))), 1
        sink = _mesh_sink(mesh, output)
    results = iterate(frames.pipe(*stages).pipe(sink))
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


def _mesh_sink(mesh: Mesh, output: Path) -> Operator:
    """Saves the mesh with its vertices where a frame of them has been moved to."""

    def save(frame: Frame) -> None:
        io.write_mesh(output, Mesh(frame.points[frame.index.argsort()], mesh.faces))

    return operators.do_action(save)
