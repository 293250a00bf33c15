"""The frames at a path: a recording, a file, a folder or a glob."""

import glob
import os
import re
from collections.abc import Generator
from contextlib import closing
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamgeo.core import disk
from streamgeo.core.defaults import usual_defaults
from streamgeo.core.errors import FormatError, InputError, MissingFileError
from streamgeo.core.frame import Frame
from streamgeo.core.threads import serial_torch
from streamgeo.io import claims, files
from streamgeo.io.formats.calibration import find_intrinsics, is_color_name, own_intrinsics
from streamgeo.io.formats.depth import find_color
from streamgeo.io.layouts import find_layout
from streamgeo.io.recording.stores import is_recording, is_url
from streamgeo.io.results import CSV_START
from streamgeo.kernels.devices import DeviceLike, resolve_device

if TYPE_CHECKING:
    from streamgeo.io.recording.dataset import Recording

_RECORDING_OPTIONS = ("skip_damaged", "max_points", "storage_options")
# Where RGB-D and KITTI data sets keep their frames.
_SUBFOLDERS = ("depth", "velodyne", "velodyne_points/data")
_ANNOTATION = re.compile(r"(.+?)[_.-](?:labels?|masks?|seg|segmentation|instances?)", re.IGNORECASE)
_NOTES = re.compile(r"readme|licen[cs]e|notes|calib|times|timestamps|(.+_)?poses", re.I)


@usual_defaults
def open_frames(
    path: Any, *, device: DeviceLike = "cpu", part: slice = slice(None), **options: Any
) -> Generator[Frame, None, None]:
    """Iterate lazily over the frames at `path`. A bad path or option raises at once.

    Files come in natural order (2 before 10), and are numbered from 0 in `sequence`. In a folder
    or a glob, `info["file"]` names each. KITTI's and TUM's layouts give times and poses too.

    Args:
        part: Which of the frames, by position.
        options: Those of `sg.read`; for a recording, `skip_damaged` and those of `sg.Recording`.
    """
    device = resolve_device(device)
    if not isinstance(part, slice):
        raise InputError(f"part must be a slice, such as slice(100, 200), not {part!r}.")
    if is_recording(path):
        skip_damaged = options.pop("skip_damaged", False)
        recording = _recording(path, device, options)
        frames_of_part = recording[part].frames(skip_damaged=skip_damaged)
        return frames_of_part if skip_damaged else _placed(frames_of_part, part, len(recording))
    paths = list_files(path)
    is_one_file = paths == [disk.as_path(path)]
    intrinsics_of, layout_of = cache(find_intrinsics), cache(find_layout)

    @serial_torch
    def read(number: int) -> Frame:
        file, given = paths[number], options
        if file.suffix.lower() == ".png" and options.get("intrinsics") is None:
            # Searching for each image anew would take time in the square of their number.
            given = {**options, "intrinsics": own_intrinsics(file) or intrinsics_of(file.parent)}
        try:
            frame = files.read(file, device=device, **given).replace(sequence=number)
        except (InputError, FormatError) as error:
            if is_one_file or file.suffix.lower() != ".png" or _is_sixteen_bit(file):
                raise
            raise type(error)(
                f"{error} To leave such files out, choose the frames with a glob, such as "
                f"{file.parent / '*[0-9].png'}."
            ) from error
        frame = layout_of(file.parent).describe(frame, file)
        frame = frame.with_position(number, len(paths))
        return frame if is_one_file else frame.with_info(file=file.name)

    def frames(ready: list[Frame]) -> Generator[Frame, None, None]:
        layouts = map(layout_of, {file.parent for file in paths})
        with claims.reading([*paths[part], *(file for one in layouts for file in one.files)]):
            while ready:
                yield ready.pop()
            yield from map(read, numbers[1:])

    numbers = range(len(paths))[part]
    return frames([read(number) for number in numbers[:1]])


def _placed(
    frames: Generator[Frame, None, None], part: slice, count: int
) -> Generator[Frame, None, None]:
    with closing(frames):
        for frame, index in zip(frames, range(count)[part], strict=False):
            yield frame.with_position(index, count)


def count_frames(path: Any, **options: Any) -> int:
    """Count the frames that `open_frames` would give, without reading any."""
    options.pop("skip_damaged", None)
    return len(_recording(path, "cpu", options) if is_recording(path) else list_files(path))


def input_paths(path: Any) -> set[Path]:
    """Find the local files or the recording that `open_frames` reads at `path`, resolved."""
    if is_recording(path):
        return set() if is_url(path) else {disk.as_path(path).resolve()}
    return {file.resolve() for file in list_files(path)}


def companion_files(path: disk.PathLike, **options: Any) -> list[Path]:
    """Find the files that shape the frames of `list_files(path)`, such as intrinsics and poses."""
    named = [value for value in options.values() if isinstance(value, str | os.PathLike)]
    found = [file for file in map(disk.as_path, filter(None, named)) if file.is_file()]
    intrinsics_of = cache(find_intrinsics)
    paths = list_files(path)
    for folder in dict.fromkeys(file.parent for file in paths):
        found += find_layout(folder).files
    for file in paths:
        if file.suffix.lower() == ".png":
            if options.get("intrinsics") is None:
                found.append(own_intrinsics(file) or intrinsics_of(file.parent))
            if options.get("color", True) is True and (color := find_color(file)):
                found.append(color)
    return list(dict.fromkeys(found))


def _recording(path: Any, device: DeviceLike, options: dict[str, Any]) -> "Recording":
    from streamgeo.io.recording.dataset import Recording

    for name in options.keys() - _RECORDING_OPTIONS:
        raise InputError(
            f"{name} is not an option for {path}. A recording takes "
            f"{', '.join(_RECORDING_OPTIONS)}."
        )
    return Recording(path, device=device, **options)


def list_files(path: disk.PathLike, *, meshes: bool = False) -> list[Path]:
    """List the point-cloud files of a file name, a folder or a glob, in natural order.

    Args:
        meshes: Also list the files that only `read_mesh` opens.
    """
    path = disk.as_path(path)
    endings = {*files.CLOUDS, *(files.MESHES if meshes else ())}
    with disk.reading(path):
        if path.is_dir():
            subfolders = (path / name for name in _SUBFOLDERS if (path / name).is_dir())
            found = _without_annotations(_frames_in(next(subfolders, path), endings))
        elif path.exists():
            return [path]
        elif re.search(r"[*?[]", str(path)):
            matches = map(Path, glob.glob(str(path), recursive=True))
            clouds = [match for match in matches if _is_cloud(match, endings)]
            found = _without_annotations(_without_colors(clouds))
        else:
            raise disk.missing(path)
    if not found:
        raise MissingFileError(
            f"Found no point clouds at {path}. Their names end in one of "
            f"{', '.join(files.CLOUDS)}. For a capture or a recording, give its own name."
        )
    return sorted(found, key=_natural)


def _frames_in(folder: Path, endings: set[str]) -> list[Path]:
    """List a folder's clouds, without the calibration, notes and pictures among them."""
    found = [path for path in folder.iterdir() if _is_cloud(path, endings)]
    suffixes = {path.suffix.lower() for path in found}
    if ".png" in suffixes:
        images = _without_colors([path for path in found if path.suffix.lower() == ".png"])
        others = suffixes - {".png", ".txt", ".csv"}
        if images and not others:
            return images
        if images and _is_sixteen_bit(images[0]):
            raise InputError(
                f"it holds both depth images and {', '.join(sorted(others))} files. Choose with a "
                f"glob, such as {folder / '*.png'}."
            )
    return [
        path
        for path in found
        if path.suffix.lower() != ".png"
        and not (
            path.suffix.lower() in (".txt", ".csv")
            and (".bin" in suffixes or _NOTES.fullmatch(path.stem))
        )
    ]


def _is_cloud(path: Path, endings: set[str]) -> bool:
    suffix = path.suffix.lower()
    if suffix not in endings or path.name[0] == "." or path.is_dir():
        return False
    if suffix != ".csv":
        return True
    start = _start(path, 1024)
    is_labels = path.stem.lower() == "boxes" and b"yaw" in start.lower()
    return not is_labels and not start.startswith(CSV_START)


def _is_sixteen_bit(image: Path) -> bool:
    return _start(image, 25)[24:] == b"\x10"


def _start(path: Path, count: int) -> bytes:
    with path.open("rb") as file:
        return file.read(count)


def _without_colors(paths: list[Path]) -> list[Path]:
    def is_color(path: Path) -> bool:
        named = is_color_name(path.stem) or path.stem.endswith("_color")
        return path.suffix.lower() == ".png" and named and not _is_sixteen_bit(path)

    return [path for path in paths if not is_color(path)]


def _without_annotations(paths: list[Path]) -> list[Path]:
    """Leave out an image such as 7_labels.png, if 7.png is among the paths."""
    images = {path for path in paths if path.suffix.lower() == ".png"}
    named = ((path, _ANNOTATION.fullmatch(path.stem)) for path in images)
    annotations = {path for path, name in named if name and path.with_stem(name[1]) in images}
    return [path for path in paths if path not in annotations]


def _natural(path: Path) -> tuple[list[Any], str]:
    # Ten digits before a point are seconds since 1970, and what follows is their fraction.
    parts = re.split(r"((?<![0-9])[0-9]{10}\.[0-9]+|[0-9]+)", str(path).lower())
    return [Decimal(part) if n % 2 else part for n, part in enumerate(parts)], str(path)
