"""Operators that save frames and pass them on unchanged."""

from collections.abc import Callable, Collection, Mapping
from io import BytesIO
from itertools import count
from pathlib import Path
from threading import Lock
from typing import Any

import reactivex
from reactivex import Observable, abc
from reactivex.disposable import CompositeDisposable, Disposable

from streamgeo.core.errors import ExistingFileError, InputError
from streamgeo.core.frame import Frame
from streamgeo.core.options import names
from streamgeo.io import disk, files
from streamgeo.io.recording.records import to_json
from streamgeo.io.recording.writer import RecordingWriter, check_target
from streamgeo.io.results import ResultWriter, result
from streamgeo.ops.lifting import Method, Operator, lift, lift_stateful
from streamgeo.stream import scope


def record(
    path: disk.PathLike,
    *,
    append: bool = False,
    overwrite: bool = False,
    settings: Mapping[str, Any] | None = None,
) -> Operator:
    """Add each frame to a crash-safe zarr recording, which is whole before the stream ends.

    The path is left alone until the first frame, so a source that fails to start costs nothing.

    Args:
        append: Continue the recording at `path` if there is one.
        overwrite: Replace it.
        settings: Notes of your own, in values that JSON can hold. The operators before this
            one are saved with their options anyway.
    """
    target = check_target(path, append=append, overwrite=overwrite).absolute()
    to_json("settings", settings)
    modes = {"append": append, "overwrite": overwrite}

    def operator(frames: Observable[Frame]) -> Observable[Frame]:
        def subscribe(
            observer: abc.ObserverBase[Frame], scheduler: abc.SchedulerBase | None = None
        ) -> abc.DisposableBase:
            after = scope.current()
            after.remember("record", None)
            check_target(target, **modes)
            chain: list[dict[str, Any]] = []
            writer = _LateWriter(
                lambda: RecordingWriter(target, settings=settings, chain=chain, **modes)
            )

            def finish(error: Exception | None = None) -> None:
                try:
                    if error is None:
                        writer.open()
                    writer.close()
                except Exception as failure:
                    error = error or failure
                observer.on_completed() if error is None else observer.on_error(error)

            try:
                saved = frames.pipe(lift("record", writer.save, warm=False))
                overwritten = after.overwritten + ((target.resolve(),) if overwrite else ())
                with scope.upstream(chains=(*after.chains, chain), overwritten=overwritten):
                    running = saved.subscribe(observer.on_next, finish, finish, scheduler=scheduler)
            except BaseException:
                writer.close()
                raise
            return CompositeDisposable(running, Disposable(writer.close))

        return Observable(subscribe)

    return operator


class _LateWriter:
    """A writer that opens when it is first needed, unless another thread has closed it by then."""

    def __init__(self, make: Callable[[], RecordingWriter]) -> None:
        self._make, self._lock, self._is_closed = make, Lock(), False
        self._writer: RecordingWriter | None = None

    def open(self) -> RecordingWriter | None:
        with self._lock:
            if self._writer is None and not self._is_closed:
                self._writer = self._make()
            return self._writer

    def save(self, frame: Frame) -> Frame:
        if writer := self.open():
            writer.write(frame)
        return frame

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        if self._writer is not None:
            self._writer.close()


def save_results(
    path: disk.PathLike, *, overwrite: bool = False, attrs: Collection[str] = ()
) -> Operator:
    """Write what is known of each frame, but not its points, as a line of a .jsonl or .csv file.

    Args:
        attrs: Attributes to give for each point too.
    """
    target, attrs = ResultWriter(path, overwrite=overwrite).path, names(attrs)

    def operator(frames: Observable[Frame]) -> Observable[Frame]:
        def saved(_: Any) -> Observable[Frame]:
            scope.current().remember("save_results", None)
            writer = ResultWriter(target, overwrite=overwrite)

            def save(frame: Frame) -> Frame:
                writer.write(result(frame, attrs))
                return frame

            written = frames.pipe(lift("save_results", save, warm=False))
            return written.do_action(on_completed=writer.finish).finally_action(writer.close)

        return reactivex.defer(saved)

    return operator


def write(
    path: disk.PathLike,
    *,
    overwrite: bool = False,
    attrs: Collection[str] | None = None,
    **options: Any,
) -> Operator:
    """Save each frame as a file of its own, with the options of `sg.write`.

    Args:
        path: A name with {number} (from 0), {sequence} or {timestamp_ns} in it, such as
            "out/{sequence:06d}.ply". "out/scan.pcd" stands for "out/scan_{number:06d}.pcd", and
            a folder "out" for "out/{number:06d}.ply".
        overwrite: Replace files that exist.
    """
    name_of = _namer(disk.as_path(path))
    attrs = None if attrs is None else names(attrs)
    writer = files.handler(files.CLOUDS, "write", name_of(0, 0, 0), options)
    # The format itself checks the options that do not depend on the frame.
    if fixed := {name: value for name, value in options.items() if name != "organized"}:
        writer(BytesIO(), name_of(0, 0, 0), Frame([]), **fixed)

    def start() -> Method:
        numbers = count()

        def save(frame: Frame) -> Frame:
            target = name_of(next(numbers), frame.sequence, frame.timestamp_ns)
            if not overwrite and target.exists():
                raise ExistingFileError(
                    f"{target} exists already. Pass overwrite=True, or choose another path."
                )
            files.write(target, frame, attrs=attrs, **options)
            return frame

        return save

    return lift_stateful("write", start, warm=False, memory=None)


def _namer(path: Path) -> Callable[[int, int, int | None], Path]:
    pattern = str(path)
    if "{" not in pattern:
        ending = ".pcd.bin" if pattern.endswith(".pcd.bin") else path.suffix
        if path.is_dir() or not ending:
            pattern = str(path / "{number:06d}.ply")
        else:
            pattern = pattern.removesuffix(ending) + "_{number:06d}" + ending

    def name_of(number: int, sequence: int, timestamp_ns: int | None) -> Path:
        fields = {"number": number, "sequence": sequence, "timestamp_ns": timestamp_ns}
        try:
            return Path(
                pattern.format(number, **{n: v for n, v in fields.items() if v is not None})
            )
        except (LookupError, ValueError, AttributeError) as error:
            raise InputError(
                f"Cannot fill in {pattern} ({error!r}). It may use {{number}}, {{sequence}} and, "
                "if the frames have one, {timestamp_ns}."
            ) from error

    return name_of
