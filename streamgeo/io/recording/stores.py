"""Reading byte ranges from a folder, a zip file, an fsspec URL or a zarr store."""

import copy
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from streamgeo.core.disk import as_path, missing, reading
from streamgeo.core.errors import MissingExtraError
from streamgeo.io.recording.layout import METADATA

Fetch = Callable[[str, int, int | None], bytes]


def is_url(source: object) -> bool:
    """Tell whether `source` is a URL."""
    return isinstance(source, str) and "://" in source


def is_recording(source: Any) -> bool:
    """Tell whether `source` is meant as a recording rather than as point-cloud files."""
    if is_url(source) or hasattr(source, "supports_listing"):
        return True
    path = as_path(source)
    with reading(path):
        named = path.suffix.lower() in (".zarr", ".zip") and path.exists()
        return named or (path / METADATA).exists()


class Store:
    """The files of one recording. It may be used from any thread, and sent to other processes."""

    def __init__(self, source: Any, storage_options: dict[str, Any] | None = None) -> None:
        local = not (is_url(source) or hasattr(source, "supports_listing"))
        self.name = str(source)
        self._source = as_path(source).absolute() if local else source
        self.path = self._source.resolve() if local else None
        self._options = storage_options or {}
        self._opened: tuple[int, Fetch] | None = None
        with reading(source):
            if local and not self._source.exists():
                raise missing(source)

    def read(self, key: str, start: int = 0, stop: int | None = None) -> bytes:
        """Read bytes `start` to `stop` of the file `key`, or raise FileNotFoundError."""
        # A forked process would share an open zip's file position with its parent.
        if self._opened is None or self._opened[0] != os.getpid():
            self._opened = os.getpid(), self._open()
        data = self._opened[1](key, start, stop)
        # Simple web servers answer a range with the whole file.
        return data[start:stop] if stop is not None and len(data) > stop - start else data

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_opened": None}

    def _open(self) -> Fetch:
        source = self._source
        if isinstance(source, Path) and source.is_dir():
            return partial(_read_local, source)
        if not isinstance(source, Path | str):
            # Copying a ZipStore opens its file anew, which would empty one that is being written.
            return partial(_read_zarr, copy.copy(source) if source.read_only else source)
        import fsspec

        try:
            files, root = fsspec.url_to_fs(str(source), **self._options)
        except ImportError as error:
            raise MissingExtraError(f"{source} needs another package: {error}") from error
        if isinstance(source, Path) or (root.endswith(".zip") and "::" not in source):
            files = fsspec.filesystem("zip", fo=files.open(root), skip_instance_cache=True)
            # Zipping the folder itself, not its contents, puts everything one level down.
            root = min(files.glob(f"**/{METADATA}"), key=len, default="").rpartition("/")[0]
        return partial(_read_fsspec, files, root.rstrip("/"))


def _read_local(root: Path, key: str, start: int, stop: int | None) -> bytes:
    with open(os.path.join(root, key), "rb") as file:
        file.seek(start)
        return file.read(None if stop is None else stop - start)


def _read_fsspec(files: Any, root: str, key: str, start: int, stop: int | None) -> bytes:
    try:
        return files.cat_file(f"{root}/{key}" if root else key, start=start or None, end=stop)
    except KeyError as error:  # How a zip says it.
        raise FileNotFoundError(key) from error


def _read_zarr(store: Any, key: str, start: int, stop: int | None) -> bytes:
    from zarr.abc.store import RangeByteRequest
    from zarr.buffer import default_buffer_prototype

    # zarr has no public way onto its event loop, to which a remote store's session is bound.
    from zarr.core.sync import sync

    part = None if stop is None else RangeByteRequest(start, stop)
    found = sync(store.get(key, default_buffer_prototype(), part))
    if found is None:
        raise FileNotFoundError(key)
    return found.to_bytes()
