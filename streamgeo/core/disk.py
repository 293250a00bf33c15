"""Paths, atomic writes, and errors that name the file."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from traceback import walk_tb
from typing import BinaryIO

from streamgeo.core.errors import (
    FileError,
    FormatError,
    InputError,
    MissingFileError,
    StreamGeoError,
)

PathLike = str | os.PathLike[str]

MAX_POINTS = 200_000_000


def as_path(path: PathLike) -> Path:
    """Check `path` and expand its `~`."""
    if not isinstance(path, str | os.PathLike) or path == "" or "\0" in str(path):
        raise InputError(f"path must be the name of a file or folder, not {path!r}.")
    # Path.expanduser raises on a name such as "~scan.ply".
    return Path(os.path.expanduser(path))


def missing(path: object) -> MissingFileError:
    """Make the error for a path that does not exist."""
    return MissingFileError(f"{path} does not exist. Check the name and the working directory.")


def check_count(count: int, max_points: int) -> None:
    """Refuse a number of points that a header claims, before memory is set aside for them."""
    if count < 0:
        raise ValueError(f"it claims {count} points")
    if count > max_points:
        raise InputError(
            f"it has {count:,} points, past the limit of {max_points:,}. If that is right and "
            "there is memory for them, pass a larger max_points."
        )


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Give whatever goes wrong in a parser the file's name and one of streamgeo's types."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot read {name}: {error}") from error
    except (StreamGeoError, MemoryError, ImportError, Warning):
        raise
    except Exception as error:
        if _is_unrelated(error):
            raise
        if isinstance(error, FileNotFoundError):
            raise missing(error.filename or name) from error
        if isinstance(error, OSError) and error.errno:
            raise FileError(f"Cannot read {name}: {error.strerror}.") from error
        # On damaged input the format libraries raise nearly every type there is.
        cause = error if type(error) is ValueError else f"{type(error).__name__}: {error}"
        raise FormatError(
            f"{name} is damaged or in another format: {str(cause).rstrip('.')}. "
            "Copy or export it again."
        ) from error


def _is_unrelated(error: Exception) -> bool:
    """Tell whether an error arose in compiling or importing, which no file's content causes."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__))
    return any(
        module.startswith(("numba", "llvmlite", "importlib._bootstrap")) for module in modules
    )


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Give the system's errors the name of what was being written, and a remedy."""
    try:
        yield
    except StreamGeoError:
        raise
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "The disk is full: free some space" if full else "Check the path and its rights"
        if blocking := next((parent for parent in path.parents if os.path.isfile(parent)), None):
            remedy = f"{blocking} is a file, and not a folder: choose another path"
        named = FileError(f"Cannot write {path} ({error.strerror or error}). {remedy}.")
        named.errno = error.errno
        raise named from error


@contextmanager
def replacing(path: Path, *, scratch: Path | None = None) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` atomically once it is complete and synced.

    It is written beside `path`, or in the folder `scratch`.
    """
    path = path.resolve()
    partial = partial_name(scratch or path.parent)
    try:
        with partial.open("xb+") as file:
            if path.is_file():
                shutil.copymode(path, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    sync(path.parent)


def release(descriptor: int) -> None:
    """Start writing a growing file out, and take what is written already from the system's cache.

    The next writes then reuse that memory, which is several times quicker in a virtual machine,
    and a long run does not push other files out of the cache.
    """
    if hasattr(os, "posix_fadvise"):
        with suppress(OSError):  # A pipe has no cache.
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def partial_name(folder: Path) -> Path:
    """Make a hidden, random name in `folder` for a file that is being written."""
    return folder / f".{secrets.token_hex(6)}.partial"


def sync(path: Path) -> None:
    """Wait until a file's bytes, or a folder's names, are on the disk."""
    folder = path.is_dir()
    if folder and os.name == "nt":  # Windows cannot open a folder.
        return
    descriptor = os.open(path, os.O_RDONLY if folder else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
