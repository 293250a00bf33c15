"""Writing a recording so that a crash at any moment leaves whole frames only."""

import atexit
import json
import secrets
import shutil
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import filelock
import numpy as np
from numpy.typing import NDArray

from streamgeo.core import disk
from streamgeo.core.errors import ExistingFileError, FileError, FormatError, InputError
from streamgeo.core.frame import Frame
from streamgeo.io import claims
from streamgeo.io.recording import records, shards
from streamgeo.io.recording.contents import Contents
from streamgeo.io.recording.layout import FRAMES, METADATA, NO_TIME, RECORDS, Array, Header
from streamgeo.io.recording.stores import is_url

# Seconds that a frame waits for others to share its commit.
_COMMIT_DELAY = 0.25
# `write` waits for the disk while an uncommitted frame is older than this.
_MAX_BACKLOG = 0.75
# Where an overwritten recording waits until its writer closes, inside the frames array's folder.
_REPLACED = ".replaced"


class RecordingWriter:
    """Adds frames to the zarr recording at `path`. Close it, or use it in a `with` block.

    A thread commits what has been written a few times a second, whether or not more follows.

    Args:
        append: Continue the recording if there is one.
        overwrite: Replace the recording if there is one. Nothing else is ever replaced.
        settings: What made the frames, in values that JSON can hold.
        chain: The operators that made them, likewise. It may be filled until the first `write`.
    """

    def __init__(
        self,
        path: disk.PathLike,
        *,
        append: bool = False,
        overwrite: bool = False,
        settings: Mapping[str, Any] | None = None,
        chain: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        self.path = check_target(path, append=append, overwrite=overwrite).absolute()
        run = {
            "id": secrets.token_hex(8),
            "started": datetime.now(UTC).isoformat(timespec="seconds"),
            "streamgeo": version("streamgeo"),
            "settings": json.loads(records.to_json("settings", settings or {})),
            "chain": chain,
        }
        self._arrays: set[Array] = set()
        self._unsynced: set[Path] = set()
        self._waiting_since: list[float] = []  # When each uncommitted batch was begun.
        self._batch_open = False
        self._closed = False
        self._latest = NO_TIME
        self._error: BaseException | None = None
        self._state = threading.Condition()
        # Inside an array's folder, where zarr does not take other files for members.
        self._scratch = self.path / FRAMES.name
        self._lock = filelock.FileLock(self._scratch / ".lock", timeout=0, thread_local=False)
        self._output = claims.Output()
        try:
            with disk.writing(self.path):
                self._open(append=append, overwrite=overwrite, run=run)
        except BaseException:
            self._output.close()
            raise
        self._committer = threading.Thread(
            target=self._keep_committing, name="streamgeo-commit", daemon=True
        )
        self._committer.start()
        atexit.register(self.close)

    def write(self, frame: Frame) -> None:
        """Add a frame, from any device. Everything but its `graph` is kept."""
        if not isinstance(frame, Frame):
            raise InputError(f"Only an sg.Frame can be recorded, not {type(frame).__name__}.")
        with self._state, disk.writing(self.path):
            self._state.wait_for(self._disk_keeps_up)
            if self._closed:
                raise FileError(f"{self.path} is closed. Open it again with append=True.")
            if self._error is not None:
                raise self._error
            header = self._header
            record = {"frame": header.frames, **records.encode_record(frame, self._put)}
            text = records.to_json(f"The info or label of frame {header.frames}", record).encode()
            start = self._append(RECORDS, np.frombuffer(text, np.uint8))
            stamp = NO_TIME if frame.timestamp_ns is None else frame.timestamp_ns
            latest = max(self._latest, min(stamp, 2**63 - 1))
            header.rows[FRAMES.name] = header.frames
            self._append(FRAMES, np.array([[start, start + len(text), latest]], np.int64))
            header.frames += 1
            self._latest = latest
            if not self._batch_open:
                self._batch_open = True
                self._waiting_since.append(time.monotonic())
                self._state.notify_all()

    def close(self, error: BaseException | None = None) -> None:
        """Commit every frame written, and let another writer in. Closing again does nothing.

        Args:
            error: What ended the run. If it went on to read the recording that it had
                overwritten, that recording is put back.
        """
        with self._state:
            if self._closed:
                return
            self._closed = True
            self._state.notify_all()
        atexit.unregister(self.close)
        try:
            self._committer.join()
            with disk.writing(self.path):
                replaced = self._scratch / _REPLACED
                if replaced.exists() and self._is_own_input(error):
                    return self._restore(replaced)
                shutil.rmtree(replaced, ignore_errors=True)
                if self._error is not None:
                    raise self._error
                # While it is written, an array's length runs ahead to the end of its shard.
                for array in self._arrays:
                    shards.set_length(self.path, array, self._header.rows[array.name])
        finally:
            self._output.close()
            self._lock.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.close(error)

    def _open(self, *, append: bool, overwrite: bool, run: dict[str, Any]) -> None:
        if not (self.path / METADATA).exists():
            _create(self.path)
        elif not (append or overwrite):
            raise _exists(self.path)
        elif overwrite:
            self._output.claim(self.path)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise ExistingFileError(
                f"{self.path} is being recorded by another writer. Stop that one, or choose "
                "another path."
            ) from None
        try:
            contents = Contents(self.path)
            header = self._header = Header() if overwrite else contents.header
            self._latest = _latest_time(contents, header.frames)
            header.runs.append({"first_frame": header.frames, **run})
            replaced = self._scratch / _REPLACED
            shutil.rmtree(replaced, ignore_errors=True)  # A writer that was killed leaves it.
            if overwrite:
                (replaced / FRAMES.name).mkdir(parents=True)
                shutil.copy(self.path / METADATA, replaced)
            self._publish(header)
            if overwrite:
                _move_arrays(self.path, replaced)
                shards.set_length(self.path, FRAMES, 0)
        except BaseException:
            self._lock.release()
            raise

    def _is_own_input(self, error: BaseException | None) -> bool:
        return isinstance(error, claims.OwnInputError) and error.path in self._output.replaced

    def _restore(self, replaced: Path) -> None:
        self._publish(Header())
        discarded = replaced / _REPLACED
        (discarded / FRAMES.name).mkdir(parents=True)
        _move_arrays(self.path, discarded)
        _move_arrays(replaced, self.path)
        (replaced / METADATA).replace(self.path / METADATA)
        shutil.rmtree(replaced)

    def _put(self, name: str, values: NDArray[Any]) -> dict[str, Any]:
        place = {"dtype": values.dtype.name, "shape": values.shape}
        if values.size == 0:
            return place
        array = Array.for_field(name, values.dtype.name, values.shape[1:])
        return {"array": array.name, "start": self._append(array, values), **place}

    def _append(self, array: Array, rows: NDArray[Any]) -> int:
        # A resumed recording goes on in new shards, clear of whatever the crash left behind.
        step = array.chunk_rows if array in self._arrays or array == FRAMES else array.shard_rows
        start = -(-self._header.rows.get(array.name, 0) // step) * step
        if array == FRAMES and array not in self._arrays:
            shards.set_length(self.path, array, (start // array.shard_rows + 1) * array.shard_rows)
        self._unsynced |= shards.append_rows(self.path, array, start, rows)
        self._header.rows[array.name] = start + len(rows)
        self._arrays.add(array)
        return start

    def _disk_keeps_up(self) -> bool:
        waiting = self._waiting_since
        late = bool(waiting) and time.monotonic() - waiting[0] > _MAX_BACKLOG
        return not late or self._error is not None

    def _keep_committing(self) -> None:
        try:
            while self._commit():
                pass
        except BaseException as error:
            # After a failed fsync nothing says what reached the disk, so nothing more is committed.
            with self._state:
                self._error = error
                self._state.notify_all()

    def _commit(self) -> bool:
        """Wait for frames and commit them. False once the writer is closed and none is left."""
        with self._state:
            self._state.wait_for(lambda: self._batch_open or self._closed)
            if not self._batch_open:
                return False
            due = self._waiting_since[0] + _COMMIT_DELAY
            self._state.wait_for(lambda: self._closed, due - time.monotonic())
            frames = self._header.frames
            header = replace(self._header, rows={**self._header.rows, FRAMES.name: frames})
            unsynced, self._unsynced, self._batch_open = self._unsynced, set(), False
        for path in unsynced:
            disk.sync(path)
        self._publish(header)
        with self._state:
            del self._waiting_since[0]
            self._state.notify_all()
        return True

    def _publish(self, header: Header) -> None:
        with disk.replacing(self.path / METADATA, scratch=self._scratch) as file:
            file.write(header.encode())


class LateWriter:
    """A stream's `RecordingWriter`, which leaves the path alone until it is first needed.

    Make it before subscribing to the stream, so that it learns of all that the stream reads.
    """

    def __init__(self, path: Path, **options: Any) -> None:
        self._path, self._options, self._output = path, options, claims.Output()
        self._lock, self._is_closed = threading.Lock(), False
        self._writer: RecordingWriter | None = None

    def open(self) -> RecordingWriter | None:
        """Open the recording, unless another thread has closed this writer by now."""
        with self._lock:
            if self._writer is None and not self._is_closed:
                if self._options.get("overwrite"):
                    self._output.check(self._path)
                self._writer = RecordingWriter(self._path, **self._options)
                self._output.close()
            return self._writer

    def save(self, frame: Frame) -> Frame:
        """Add `frame` to the recording, and return it."""
        if writer := self.open():
            writer.write(frame)
        return frame

    def close(self, error: BaseException | None = None) -> None:
        """Close the recording, as `RecordingWriter.close` does."""
        with self._lock:
            self._is_closed = True
        self._output.close()
        if self._writer is not None:
            self._writer.close(error)


def check_target(path: disk.PathLike, *, append: bool, overwrite: bool) -> Path:
    """Return `path` if a recording may be written there, and otherwise raise."""
    if append and overwrite:
        raise InputError("append and overwrite exclude each other. Pass one of them.")
    target = disk.as_path(path)
    if is_url(path) or target.suffix.lower() == ".zip":
        raise InputError(f"Cannot record to {path}: record to a local folder, then copy or zip it.")
    with disk.writing(target):
        if target.exists():
            if not (append or overwrite):
                raise _exists(target)
            if not target.is_dir() or (any(target.iterdir()) and not (target / METADATA).exists()):
                raise ExistingFileError(
                    f"{target} exists and is not a recording. Remove it, or choose another path."
                )
    return target


def _exists(path: Path) -> ExistingFileError:
    return ExistingFileError(
        f"{path} exists already. Pass append=True to continue it or overwrite=True to replace it, "
        "or choose another path."
    )


def _create(path: Path) -> None:
    """Put an empty recording at `path` in one step, so that it opens from its first moment."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    # An empty folder that is there already may be a mount point, which cannot be replaced.
    in_place = path.exists()
    staged = path if in_place else disk.partial_name(path.parent)
    try:
        (staged / FRAMES.name).mkdir(parents=True)
        shards.set_length(staged, FRAMES, 0)
        with disk.replacing(staged / METADATA) as file:
            file.write(Header().encode())
        if not in_place:
            staged.rename(path)
            disk.sync(path.parent)
    except OSError:
        if not in_place:
            shutil.rmtree(staged, ignore_errors=True)
        if (path / METADATA).exists():
            raise _exists(path) from None
        raise


def _move_arrays(root: Path, target: Path) -> None:
    """Move a recording's arrays, and leave its lock and whatever else the user keeps there."""
    for folder in root.iterdir():
        if folder.name == FRAMES.name:
            for shard in folder.glob("c.*"):
                shard.rename(target / FRAMES.name / shard.name)
            with suppress(FileNotFoundError):
                shutil.copy(folder / METADATA, target / FRAMES.name)
        elif (folder / METADATA).exists():
            folder.rename(target / folder.name)


def _latest_time(contents: Contents, frames: int) -> int:
    for number in reversed(range(frames)):
        with suppress(FormatError):
            return contents.latest_time(number)
    return NO_TIME
