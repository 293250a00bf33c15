"""Saving a stream's frames as a file each, with no file replaced by a later frame."""

import shutil
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Self

from streamgeo.core import disk
from streamgeo.core.errors import ExistingFileError, InputError
from streamgeo.core.frame import Frame
from streamgeo.io import claims, files

# A depth image drops attributes and hidden points, and the scanners' formats are only read.
_KEPT_FORMATS = (files.CLOUDS | files.MESHES).keys() - {".png", *files.READ_ONLY}


def is_folder(pattern: Path) -> bool:
    """Tell whether a pattern of `ops.write` names a folder to put the files in."""
    return "{" not in str(pattern) and (pattern.is_dir() or not pattern.suffix)


def is_plain_name(pattern: Path) -> bool:
    """Tell whether a pattern of `ops.write` is the name of one file, with no field to fill in."""
    return "{" not in str(pattern) and not is_folder(pattern)


def file_name(path: Path, number: int, frame: Frame) -> Path:
    """Name the file for the `number`th frame of a stream, by the rules of `ops.write`."""
    pattern, source = str(path), Path(str(frame.info.get("file", "")))
    stem, ending = _split(source)
    stem = stem or f"{number:06d}"
    if "{" not in pattern:
        if is_folder(path):
            keeps_format = source.suffix.lower() in _KEPT_FORMATS
            return path / (stem + (ending if keeps_format else ".ply"))
        return _with_tag(path, f"{number:06d}")
    fields = {"number": number, "name": stem, "sequence": frame.sequence}
    if frame.timestamp_ns is not None:
        fields["timestamp_ns"] = frame.timestamp_ns
    try:
        return Path(pattern.format(number, **fields))
    except (LookupError, ValueError, AttributeError) as error:
        raise InputError(
            f"Cannot fill in {pattern} ({error!r}). It may use {{name}}, {{number}}, {{sequence}} "
            "and, if the frames have one, {timestamp_ns}."
        ) from error


def example_name(pattern: Path) -> Path:
    """Give a name by which to check a pattern's format; the user's own, if that is plain."""
    return pattern if is_plain_name(pattern) else file_name(pattern, 0, Frame([], timestamp_ns=0))


class FileSeries:
    """The files that one run writes. Those that it replaces are kept, hidden, until `close`.

    Make it before subscribing to the stream, so that it learns of all that the stream reads.

    Args:
        pattern: As for `ops.write`.
        is_single: There is one frame, and `pattern` is the very name of its file.
    """

    def __init__(self, pattern: Path, *, overwrite: bool, is_single: bool = False) -> None:
        self._pattern, self._is_single, self._count = pattern, is_single, 0
        self._overwrite, self._output = overwrite, claims.Output()
        self._uses: dict[str, int] = {}
        self._created: list[Path] = []
        self._hidden_name = disk.partial_name(Path())
        self._lock, self._is_closed = threading.Lock(), False

    @property
    def has_added_numbers(self) -> bool:
        """Whether a file has been given a number that its pattern did not ask for."""
        return self._count > 0 and not self._is_single and is_plain_name(self._pattern)

    def add(self, frame: Frame, write: Callable[[Path], None]) -> None:
        """Call `write` with the frame's path, or with NAME_2 and so on if the run has used it."""
        with self._lock, disk.writing(self._pattern):
            if self._is_closed:
                return
            path = (
                self._pattern if self._is_single else file_name(self._pattern, self._count, frame)
            )
            self._count += 1
            # Numbered names cannot come again, so a run that lasts all day need not keep them.
            if "file" in frame.info or path == file_name(self._pattern, self._count, frame):
                path = self._unused(path)
            if not path.exists():
                write(path)
                if self._output.inputs:
                    self._created.append(path)
                return
            self._output.check(path)
            if not self._overwrite or path.is_dir():
                raise ExistingFileError(
                    f"{path} exists already. Pass overwrite=True, or choose another path."
                )
            self._output.claim(path)
            self._keep(path.resolve())
            write(path)

    def close(self, error: BaseException | None = None) -> None:
        """Delete the replaced files, or undo the run if `error` says that it reads one of them."""
        with self._lock:
            if self._is_closed:
                return
            self._is_closed = True
            self._output.close()
            if isinstance(error, claims.OwnInputError):
                for path in self._created:
                    path.unlink(missing_ok=True)
                for path in self._output.replaced:
                    self._hidden(path).replace(path)
            for folder in {self._hidden(path).parent for path in self._output.replaced}:
                shutil.rmtree(folder, ignore_errors=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.close(error)

    def _unused(self, path: Path) -> Path:
        # Some file systems take names that differ in case for the same one.
        while (key := str(path.resolve()).casefold()) in self._uses:
            self._uses[key] += 1
            path = _with_tag(path, str(self._uses[key]))
        self._uses[key] = 1
        return path

    def _hidden(self, path: Path) -> Path:
        return path.parent / self._hidden_name / path.name

    def _keep(self, path: Path) -> None:
        self._hidden(path).parent.mkdir(exist_ok=True)
        try:
            self._hidden(path).hardlink_to(path)
        except OSError:  # FAT and some network disks have no links.
            shutil.copy2(path, self._hidden(path))


def _split(path: Path) -> tuple[str, str]:
    ending = ".pcd.bin" if path.name.endswith(".pcd.bin") else path.suffix
    return path.name.removesuffix(ending), ending


def _with_tag(path: Path, tag: str) -> Path:
    stem, ending = _split(path)
    return path.with_name(f"{stem}_{tag}{ending}")
