"""Operators that save results or clouds as files, and pass the frames on unchanged."""

from collections.abc import Collection
from io import BytesIO
from typing import Any

from streamgeo.core import disk
from streamgeo.core.frame import Frame
from streamgeo.core.options import names
from streamgeo.io import files
from streamgeo.io.results import ResultWriter, result
from streamgeo.io.series import FileSeries, example_name
from streamgeo.io.trajectories import TrajectoryWriter
from streamgeo.ops.factories import factory
from streamgeo.ops.lifting import Operator, Sink, lift_sink


@factory
def save_results(
    path: disk.PathLike, *, overwrite: bool = False, attrs: Collection[str] = ()
) -> Operator:
    """Write what is known of each frame, but not its points, as a line of a .jsonl or .csv file.

    Args:
        attrs: Attributes to give for each point too.
    """
    target, attrs = ResultWriter(path, overwrite=overwrite).path, names(attrs)

    def open_sink() -> Sink:
        writer = ResultWriter(target, overwrite=overwrite)
        return Sink(
            lambda frame: writer.write(result(frame, attrs)),
            lambda _: writer.close(),
            finish=writer.finish,
        )

    return lift_sink("save_results", open_sink)


@factory
def save_trajectory(
    path: disk.PathLike, *, format: str | None = None, overwrite: bool = False
) -> Operator:
    """Write the sensor's pose at each frame as a line of a TUM or KITTI file.

    Args:
        format: "tum" or "kitti". By default KITTI's if the file's name has "kitti" in it, or is
            one that KITTI uses, such as poses.txt or 01.txt.
    """
    target = TrajectoryWriter(path, format=format, overwrite=overwrite).path

    def open_sink() -> Sink:
        writer = TrajectoryWriter(target, format=format, overwrite=overwrite)
        return Sink(writer.write, lambda _: writer.close(), finish=writer.finish)

    return lift_sink("save_trajectory", open_sink)


@factory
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
    example = example_name(pattern)
    writer = files.handler(files.CLOUDS, "write", example, options)
    # The format itself checks the options that do not depend on the frame.
    if fixed := {name: value for name, value in options.items() if name != "organized"}:
        writer(BytesIO(), example, Frame([]), **fixed)

    def open_sink() -> Sink:
        series = FileSeries(pattern, overwrite=overwrite)

        def save(frame: Frame) -> None:
            series.add(frame, lambda file: files.write(file, frame, attrs=attrs, **options))

        return Sink(save, series.close)

    return lift_sink("write", open_sink)
