"""What a worker does: one range of frames through the chain, into a file of its own."""

import hashlib
import io as memory
import json
import pickle
import shutil
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import reactivex
import torch

from streamgeo import io
from streamgeo.core import disk
from streamgeo.core.errors import FileError, InputError
from streamgeo.core.frame import Frame
from streamgeo.io.recording.contents import Contents
from streamgeo.io.recording.stores import is_recording
from streamgeo.io.results import SUFFIXES
from streamgeo.io.sequences import companion_files
from streamgeo.stream.runtime.consume import iterate
from streamgeo.stream.runtime.consume import run as run_stream
from streamgeo.stream.runtime.operator import Operator, Step, inspecting

# The key in `info` that says whether a frame is in the range, or only leads up to it.
_IN_RANGE = "in_batch_range"


@dataclass(frozen=True)
class Job:
    """All that decides the results. It is sent to each worker once."""

    source: str
    options: dict[str, Any]
    operators: tuple[Step, ...]
    output: Path
    attrs: tuple[str, ...]
    device: str
    overlap: int = 0

    @property
    def folder(self) -> Path:
        """Where finished ranges are kept until the run ends."""
        return self.output.with_name(f"{self.output.name}.parts")

    @property
    def is_table(self) -> bool:
        return self.output.suffix.lower() in SUFFIXES

    def survey(self) -> tuple[int, list[dict[str, Any]]]:
        """Find how many frames the operators look back in all, and their names and options."""
        found: list[Operator] = []

        def note(operator: Operator) -> None:
            if operator.memory is None:
                raise InputError(
                    f"{operator.name} needs the whole stream, so it cannot run on ranges of "
                    "frames. Leave it out of the chain, or run without workers."
                )
            found.append(operator)

        # Subscribed too, since some operators, such as fan_out, pipe others only then.
        with inspecting(note):
            run_stream(reactivex.empty().pipe(*self.operators))
        return sum(one.memory or 0 for one in found), [one.description for one in found]

    def fingerprint(self) -> str:
        """Hash the chain, its models, the options and the state of every file read."""
        import cloudpickle

        class ByValue(cloudpickle.Pickler):
            def reducer_override(self, value: Any) -> Any:
                # torch's own pickles hold addresses, which differ from run to run.
                if isinstance(value, torch.Tensor):
                    return list, (value.tolist(),)
                return super().reducer_override(value)

        if is_recording(self.source):
            storage = self.options.get("storage_options")
            content: Any = Contents(self.source, storage_options=storage).header.encode()
        else:
            paths = [*io.list_files(self.source), *companion_files(self.source, **self.options)]
            stats = ((str(file), file.stat()) for file in paths)
            content = [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats]
        try:
            # Credentials may be renewed between two runs.
            options = {k: v for k, v in self.options.items() if k != "storage_options"}
            ByValue(data := memory.BytesIO()).dump((replace(self, options=options), content))
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(
                f"The chain cannot be sent to a worker: {error}. Make such an object inside the "
                "start function of ops.lift_stateful."
            ) from error
        return hashlib.sha256(data.getvalue()).hexdigest()[:16]


def process(job: Job, start: int, stop: int, part: Path) -> None:
    """Put the results for frames `start` to `stop` at `part`, whole or not at all."""
    if not job.folder.is_dir():
        raise FileError(
            f"A worker cannot see {job.folder}. Put the output on a disk that every worker has, "
            "under the same path."
        )
    with disk.writing(part), closing(_results(job, start, stop)) as results:
        if job.is_table:
            with disk.replacing(part) as file:
                for frame in results:
                    file.write(json.dumps(io.result(frame, job.attrs)).encode() + b"\n")
            return
        staged = disk.partial_name(job.folder)
        try:
            with io.RecordingWriter(staged) as writer:
                for frame in results:
                    writer.write(frame)
            # A worker that was given up for dead may have finished the range after all.
            if not part.exists():
                staged.rename(part)
        finally:
            shutil.rmtree(staged, ignore_errors=True)


def read_part(job: Job, part: Path) -> Iterator[Any]:
    """Yield the rows or frames that `process` left."""
    if job.is_table:
        with disk.reading(part), part.open("rb") as file:
            yield from map(json.loads, file)
    else:
        yield from io.Recording(part)


def _results(job: Job, start: int, stop: int) -> Any:
    def frames() -> Iterator[Frame]:
        lead_in = slice(max(start - job.overlap, 0), start)
        for in_range, part in ((False, lead_in), (True, slice(start, stop))):
            for frame in io.open_frames(job.source, device=job.device, part=part, **job.options):
                yield frame.with_info(**{_IN_RANGE: in_range}) if job.overlap else frame

    with closing(iterate(reactivex.from_iterable(frames()).pipe(*job.operators))) as results:
        for frame in results:
            if not isinstance(frame, Frame) or (job.overlap and _IN_RANGE not in frame.info):
                raise InputError(
                    "In a batch run each stage has to emit frames, and keep their info. Make them "
                    "with frame.select, frame.with_points or frame.with_info."
                )
            info = dict(frame.info)
            if info.pop(_IN_RANGE, True):
                yield frame.replace(info=info)
