"""Appending to zarr shards in place, and reading them with every chunk checked.

zarr's own writer rewrites a whole shard for each append, and its reader gives zeros for a lost
chunk. A shard here starts with its index, an (offset, length) pair a chunk, so an append adds
bytes at the end and fills in unused pairs: it never touches what is already committed.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from numcodecs import Blosc
from numpy.typing import NDArray

from streamgeo.core.disk import replacing
from streamgeo.io.recording.layout import METADATA, Array
from streamgeo.io.recording.stores import Store

_ENTRY = 16
_CHECKSUM = 4
_BLOSC_HEADER = 16


def append_rows(root: Path, array: Array, start: int, rows: NDArray[Any]) -> set[Path]:
    """Write `rows` from row `start`, the first of a chunk. Returns the paths that need a sync."""
    codec = Blosc(**array.blosc(), shuffle=Blosc.SHUFFLE, blocksize=2**20)
    touched = set()
    for shard, slot, part in _shard_parts(array, start, len(rows)):
        path = root / array.shard_key(shard)
        chunks = [
            _encode(codec, rows[first : first + array.chunk_rows], array.chunk_rows)
            for first in part
        ]
        fresh = slot == 0 or not path.exists()
        if fresh:
            path.parent.mkdir(exist_ok=True)
            set_length(root, array, (shard + 1) * array.shard_rows)
            touched |= {path.parent, root}
        with path.open("wb" if fresh else "r+b") as file:
            if fresh:
                file.write(b"\xff" * _ENTRY * array.shard_chunks)
            lengths = np.array([len(chunk) for chunk in chunks])
            end = max(file.seek(0, os.SEEK_END), _ENTRY * array.shard_chunks)
            file.seek(end)
            file.writelines(chunks)
            file.seek(_ENTRY * slot)
            entries = np.stack([end + lengths.cumsum() - lengths, lengths], axis=1)
            file.write(entries.astype("<u8").tobytes())
        touched.add(path)
    return touched


def set_length(root: Path, array: Array, rows: int) -> None:
    """Rewrite an array's metadata so that it has `rows` rows."""
    with replacing(root / array.name / METADATA) as file:
        file.write(array.metadata(rows))


def read_rows(store: Store, array: Array, start: int, stop: int) -> NDArray[Any]:
    """Read rows `start`, the first of a chunk, to `stop`. Raises ValueError for damage."""
    size = array.chunk_rows * array.row_bytes
    chunks = [
        chunk
        for shard, slot, part in _shard_parts(array, start, stop - start)
        for chunk in _checked_chunks(store, array.shard_key(shard), slot, len(part), size)
    ]
    rows = np.empty((len(chunks), size), np.uint8)
    codec = Blosc()
    for chunk, out in zip(chunks, rows, strict=True):
        codec.decode(chunk, out)
    return rows.view(array.dtype).reshape(-1, *array.row_shape)[: stop - start].copy()


def _shard_parts(array: Array, start: int, count: int) -> Iterator[tuple[int, int, range]]:
    """Yield (shard, first chunk slot, each chunk's first row) for `count` rows from `start`."""
    firsts = range(0, count, array.chunk_rows)
    shard, slot = divmod(start // array.chunk_rows, array.shard_chunks)
    while firsts:
        room = array.shard_chunks - slot
        yield shard, slot, firsts[:room]
        shard, slot, firsts = shard + 1, 0, firsts[room:]


def _encode(codec: Blosc, rows: NDArray[Any], chunk_rows: int) -> bytes:
    if len(rows) < chunk_rows:
        padded = np.zeros((chunk_rows, *rows.shape[1:]), rows.dtype)
        padded[: len(rows)] = rows
        rows = padded
    data = codec.encode(rows)
    return data + _checksum(data)


def _checksum(data: bytes) -> bytes:
    return google_crc32c.value(data).to_bytes(_CHECKSUM, "little")


def _checked_chunks(store: Store, key: str, slot: int, count: int, size: int) -> Iterator[bytes]:
    """Yield `count` verified chunks, of `size` bytes when decoded, from `slot` of a shard."""
    try:
        index = store.read(key, _ENTRY * slot, _ENTRY * (slot + count))
    except FileNotFoundError:
        raise ValueError(f"{key} is missing") from None
    if len(index) != _ENTRY * count:
        raise ValueError(f"{key} is cut short")
    entries = np.frombuffer(index, "<u8").reshape(count, 2).tolist()
    first, stop = entries[0][0], sum(entries[-1])
    if not 0 < stop - first <= count * (size + _BLOSC_HEADER + _CHECKSUM) or stop > 2**40:
        raise ValueError(f"the index of {key} is damaged")
    data = store.read(key, first, stop)
    for offset, length in entries:
        end = offset - first + length
        chunk, checksum = data[offset - first : end - _CHECKSUM], data[end - _CHECKSUM : end]
        if checksum != _checksum(chunk) or int.from_bytes(chunk[4:8], "little") != size:
            raise ValueError(f"a chunk in {key} fails its checksum")
        yield chunk
