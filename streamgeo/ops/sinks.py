"""Operators that save results or clouds as files, and pass the frames on unchanged."""

from collections.abc import Collection
from io import BytesIO
from typing import Any

import reactivex
from reactivex import Observable

from streamgeo.core import disk
from streamgeo.core.frame import Frame
from streamgeo.core.options import names
from streamgeo.io import files
from streamgeo.io.results import ResultWriter, result
from streamgeo.io.series import FileSeries, file_name
from streamgeo.ops.lifting import Operator, lift, lift_stateful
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
        path: A name with {name} (of the frame's own file, less its ending), {number} (from 0),
            {sequence} or {timestamp_ns} in it, such as "out/{sequence:06d}.ply". "out/scan.pcd"
            stands for "out/scan_{number:06d}.pcd". In a folder "out", frames from a folder keep
            their files' names, and others get "{number:06d}.ply". A name that comes again gets
            _2, _3 and so on.
        overwrite: Replace files that exist, but for those that the stream reads.
    """
    pattern = disk.as_path(path)
    attrs = None if attrs is None else names(attrs)
    example = file_name(pattern, 0, Frame([], timestamp_ns=0))
    writer = files.handler(files.CLOUDS, "write", example, options)
    # The format itself checks the options that do not depend on the frame.
    if fixed := {name: value for name, value in options.items() if name != "organized"}:
        writer(BytesIO(), example, Frame([]), **fixed)

    def operator(frames: Observable[Frame]) -> Observable[Frame]:
        def saved(_: Any) -> Observable[Frame]:
            series = FileSeries(pattern, overwrite=overwrite)

            def save(frame: Frame) -> Frame:
                series.add(frame, lambda file: files.write(file, frame, attrs=attrs, **options))
                return frame

            written = frames.pipe(lift_stateful("write", lambda: save, warm=False, memory=None))
            ended = written.do_action(on_error=series.close, on_completed=series.close)
            return ended.finally_action(series.close)

        return reactivex.defer(saved)

    return operator
