"""Operators that save results or clouds as files, and pass the frames on unchanged."""

from collections.abc import Callable, Collection
from io import BytesIO
from itertools import count
from pathlib import Path
from typing import Any

import reactivex
from reactivex import Observable

from streamgeo.core import disk
from streamgeo.core.errors import ExistingFileError, InputError
from streamgeo.core.frame import Frame
from streamgeo.core.options import names
from streamgeo.io import files
from streamgeo.io.results import ResultWriter, result
from streamgeo.ops.lifting import Method, Operator, lift, lift_stateful
from streamgeo.stream import scope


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
