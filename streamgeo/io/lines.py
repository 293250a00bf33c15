"""A text file that grows by a line a frame."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from io import FileIO
from threading import Lock
from typing import Any, Self

from streamgeo.core import disk
from streamgeo.core.errors import ExistingFileError
from streamgeo.io import claims

_RELEASED_BYTES = 2**22


class LineWriter:
    """Writes each line at once, so a stop loses none.

    The path is left alone until the first line, or until `finish`. From then on a second writer
    is refused, and the file holds whole lines only, even if the disk fills.
    """

    def __init__(self, path: disk.PathLike, *, overwrite: bool = False) -> None:
        self.path, self._overwrite = disk.as_path(path).absolute(), overwrite
        if self.path.is_dir() or (self.path.exists() and not overwrite):
            raise ExistingFileError(
                f"{path} exists already. Choose another path or, for a file, pass overwrite=True."
            )
        self._file: FileIO | None = None
        self._output, self._size = claims.Output(), 0
        self._lock, self._is_closed = Lock(), False

    def append(self, make_lines: Callable[[], str | Sequence[Any]]) -> None:
        """Append lines, or pieces of bytes, whole or not at all. They are made under the lock."""
        with self._lock, disk.writing(self.path):
            if self._is_closed:
                return
            file = self._open()
            made = make_lines()
            parts: Any = [made.encode(errors="backslashreplace")] if isinstance(made, str) else made
            try:
                for part in parts:
                    unwritten = memoryview(part)
                    while unwritten:
                        unwritten = unwritten[file.write(unwritten) :]
            except BaseException:
                with suppress(OSError):  # A pipe cannot take anything back.
                    file.truncate(file.seek(self._size))
                raise
            before, self._size = self._size, self._size + sum(map(len, parts))
            if before // _RELEASED_BYTES < self._size // _RELEASED_BYTES:
                disk.release(file.fileno())

    def finish(self) -> None:
        """Close the file, and make an empty one if there was no line."""
        with self._lock, disk.writing(self.path):
            if not self._is_closed:
                self._open()
        self.close()

    def close(self) -> None:
        """Close the file, without creating one."""
        with self._lock, disk.writing(self.path):
            self._is_closed = True
            self._output.close()
            if self._file is not None:
                self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self.finish() if error_type is None else self.close()

    def _open(self) -> FileIO:
        if self._file is None:
            self._output.check(self.path)
            self.path.parent.mkdir(parents=True, exist_ok=True)
            try:
                # Not "w", which would empty the file before the lock says whose it is.
                file = FileIO(self.path, "a" if self._overwrite else "x")
                _lock(file)
            except (FileExistsError, BlockingIOError):
                raise ExistingFileError(
                    f"Another run is writing {self.path}. Stop that one, or choose another path."
                ) from None
            if os.fstat(file.fileno()).st_size:
                file.truncate(0)
            self._file = file
        return self._file


def _lock(file: FileIO) -> None:
    """Hold `file` until it is closed. If another writer does, close it and raise."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            raise
        except OSError:  # Some network disks have no locks.
            pass
