"""Splitting a source into ranges, and joining the workers' results in order."""

import json
import logging
import os
import shutil
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import filelock

from streamgeo import io
from streamgeo.batch.cluster import ClusterError, connected
from streamgeo.batch.job import Job, process, read_part
from streamgeo.core import disk
from streamgeo.core import options as checks
from streamgeo.core.errors import ExistingFileError, InputError
from streamgeo.core.extras import import_extra
from streamgeo.core.progress import progress_bar
from streamgeo.io import claims
from streamgeo.io.recording.stores import is_url
from streamgeo.io.recording.writer import check_target
from streamgeo.io.sequences import input_paths
from streamgeo.ops.chains import Chain
from streamgeo.stream.drivers.plugins import capture_reader, is_sensor_url
from streamgeo.stream.runtime.operator import Step

_PLAN = "plan.json"

_log = logging.getLogger("streamgeo")


@dataclass(frozen=True)
class Summary:
    """What a batch run did.

    Attributes:
        frames: In the source.
        resumed: Those of them that an earlier run had done.
        overlap: Frames that went through the chain ahead of each range.
    """

    frames: int
    resumed: int
    overlap: int
    seconds: float


def run(
    source: disk.PathLike,
    chain: Step | Sequence[Step] | disk.PathLike,
    output: disk.PathLike,
    *,
    workers: int | None = None,
    scheduler: Any = None,
    range_frames: int | None = None,
    overlap: int | None = None,
    attrs: Collection[str] = (),
    overwrite: bool = False,
    device: str = "auto",
    **options: Any,
) -> Summary:
    """Put every frame of a recording, folder or glob through `chain`, and save results in order.

    Finished ranges wait in the folder OUTPUT.parts, so after a stop the same call resumes.

    Args:
        chain: Operators, or the path of a chain file.
        output: A .jsonl or .csv file, or a .zarr recording.
        workers: Local processes of one thread each; by default one a core.
        scheduler: A dask scheduler's address, or a `distributed.Client`, to use instead.
        range_frames: Frames in each task.
        overlap: Earlier frames to run ahead of each range; by default what the operators need.
        attrs: As for `ops.save_results`.
        options: For the source's reader, as in `sg.replay`.
    """
    started = time.monotonic()
    cores = import_extra("dask.system", extra="batch").CPU_COUNT
    if workers is not None and scheduler is not None:
        raise InputError("Give workers or scheduler, not both: a scheduler has its own workers.")
    workers = checks.integer("workers", cores if workers is None else workers, most=1024)
    job = _job(source, chain, output, checks.names(attrs), str(device), options)
    _check_output(job, overwrite)
    needed, described = job.survey()
    overlap = checks.integer("overlap", needed if overlap is None else overlap, least=0)
    job = replace(job, overlap=overlap)
    count = io.count_frames(job.source, **options)
    if range_frames is None:
        # Enough ranges to keep each worker busy to the end, yet long beside their overlap.
        per_worker = -(-count // workers)
        range_frames = max(min(per_worker // 32, 500), min(10 * overlap, per_worker), 1)

    with _planned(job, checks.integer("range_frames", range_frames), overwrite) as (key, size):
        ranges = {
            job.folder / f"{key}-{start:09d}": (start, min(start + size, count))
            for start in range(0, count, size)
        }
        todo = {part: span for part, span in ranges.items() if not part.exists()}
        # Unless the output may be lost, it appears only once it is whole.
        target = job.output if overwrite else job.folder / f"whole{job.output.suffix}"
        with ExitStack() as stack:
            update = stack.enter_context(progress_bar("Frames", count))
            wait = stack.enter_context(_submitted(job, todo, scheduler, workers))
            writer = None
            for part, (start, stop) in ranges.items():
                wait(part)
                writer = writer or stack.enter_context(_writer(job, target, described))
                for item in read_part(job, part):
                    writer.write(item)
                update(advance=stop - start)
            if writer is None:
                stack.enter_context(_writer(job, target, described))
        if not overwrite:
            _check_output(job, overwrite)
            with disk.writing(job.output):
                disk.sync(target)
                target.rename(job.output)
    shutil.rmtree(job.folder, ignore_errors=True)
    done = count - sum(stop - start for start, stop in todo.values())
    return Summary(count, done, overlap, time.monotonic() - started)


def _job(source: Any, chain: Any, output: Any, attrs: Any, device: str, options: Any) -> Job:
    if is_sensor_url(source) or capture_reader(disk.as_path(source)):
        raise InputError(
            f"{source} can only be read from its start, so it cannot be split. Make a recording "
            "of it first, with streamgeo convert or streamgeo record."
        )
    source = str(source if is_url(source) else disk.as_path(source).absolute())
    io.open_frames(source, part=slice(1), **options).close()
    chain = Chain.load(chain) if isinstance(chain, str | os.PathLike) else chain
    operators = tuple(chain) if isinstance(chain, Sequence) else (chain,)
    if not all(map(callable, operators)):
        raise InputError(f"chain must be operators or the path of a chain file, not {chain!r}.")
    return Job(source, options, operators, disk.as_path(output).absolute(), attrs, device)


def _check_output(job: Job, overwrite: bool) -> None:
    claims.check_apart(job.output, input_paths(job.source))
    if job.is_table:
        io.ResultWriter(job.output, overwrite=overwrite)
    elif job.output.suffix.lower() == ".zarr":
        check_target(job.output, append=False, overwrite=overwrite)
    else:
        raise InputError(f"Cannot write results to {job.output}: use .jsonl, .csv or .zarr.")


@contextmanager
def _planned(job: Job, size: int, overwrite: bool) -> Iterator[tuple[str, int]]:
    """Hold the job's folder. Gives the prefix of its parts, and the frames in each."""
    plan: dict[str, Any] = {"fingerprint": job.fingerprint(), "range_frames": size}
    path, lock = job.folder / _PLAN, filelock.FileLock(job.folder / ".lock", timeout=0)
    with disk.writing(job.folder):
        if not path.exists() and any(job.folder.glob("[!.]*")):
            raise ExistingFileError(f"{job.folder} is in the way. Move it, or change the output.")
        is_new = not job.folder.exists()
        job.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise ExistingFileError(
                f"Another run is writing {job.output}. Wait for it, or change the output."
            ) from None
    try:
        with disk.reading(path):
            earlier = json.loads(path.read_bytes()) if path.exists() else plan
            parts = list(job.folder.glob(f"{earlier['fingerprint']}-*"))
        if parts and earlier["fingerprint"] == plan["fingerprint"]:
            plan = earlier
        elif parts and not overwrite:
            raise ExistingFileError(
                f"{job.folder} holds an unfinished run with another chain, model, source or "
                "calibration. Restore those to resume it, or remove the folder to start again."
            )
        with disk.writing(path), disk.replacing(path) as file:
            file.write(json.dumps(plan).encode())
        yield "{fingerprint}-{range_frames}".format(**plan), plan["range_frames"]
    except BaseException:
        if is_new and not any(job.folder.glob("*-*")):  # There is nothing to resume.
            shutil.rmtree(job.folder, ignore_errors=True)
        raise
    finally:
        lock.release()


@contextmanager
def _submitted(
    job: Job, todo: dict[Path, tuple[int, int]], scheduler: Any, workers: int
) -> Iterator[Callable[[Path], None]]:
    """Start the ranges. Gives a function that waits until a part exists."""
    if not todo:
        yield lambda _: None
        return
    import dask
    from distributed import CancelledError, KilledWorker

    with connected(scheduler, min(workers, len(todo))) as client:
        if scheduler is not None:
            _log.info("The dashboard is at %s", client.dashboard_link)
        if not client.nthreads():
            _log.warning("The scheduler has no workers yet. Start some with: dask worker ADDRESS")
        # As a task and not scattered data, so that the scheduler can send it to a new worker.
        shared = client.compute(dask.delayed(job, traverse=False))
        futures = {
            part: client.submit(process, shared, *span, part, pure=False, priority=-span[0])
            for part, span in todo.items()
        }

        def wait(part: Path) -> None:
            try:
                if part in futures:
                    futures[part].result()
            except (KilledWorker, CancelledError) as error:
                start, stop = todo[part]
                raise ClusterError(
                    f"Frames {start} to {stop - 1} were lost: the scheduler went away, or each "
                    "worker that took them died, as for want of memory. The same call resumes."
                ) from error

        try:
            yield wait
        finally:
            if client.status == "running":
                client.cancel([shared, *futures.values()])


def _writer(job: Job, target: Path, described: list[dict[str, Any]]) -> Any:
    if job.is_table:
        return io.ResultWriter(target, overwrite=True)
    return io.RecordingWriter(target, overwrite=True, chain=described)
