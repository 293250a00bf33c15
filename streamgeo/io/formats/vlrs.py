"""A LAS file's header and variable-length records, as the bytes that they are.

laspy parses and rewrites them, which shortens names, changes dates and refuses some records.
"""

import base64
import os
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any, BinaryIO

import lazrs
import numpy as np
from numpy.typing import NDArray

from streamgeo.core.errors import InputError
from streamgeo.io.formats.bodies import check_room

# A frame carries its records everywhere. Those larger than this together are waveforms.
MAX_KEPT = 2**26
MAX_SHORT = 2**16 - 1

_HEADS = {False: struct.Struct("<2x16sHH32s"), True: struct.Struct("<2x16sHQ32s")}
_WAVEFORMS = ("LASF_Spec", 65535)
_LASZIP = ("laszip encoded", 22204)
_COMPRESSED = 0x80


@dataclass(frozen=True)
class Record:
    """A record's `head` and `data`. An extended one comes after the points."""

    head: bytes
    data: bytes

    @classmethod
    def of(cls, owner: str, number: int, description: str, data: bytes) -> "Record":
        """Build a record with the user ID `owner` and the record ID `number`."""
        return cls(
            _HEADS[False].pack(owner.encode(), number, len(data), description.encode()), data
        )

    @property
    def is_extended(self) -> bool:
        return len(self.head) == _HEADS[True].size

    @property
    def key(self) -> tuple[str, int]:
        """The user's and the record's ID."""
        owner, number, *_ = _HEADS[self.is_extended].unpack(self.head)
        return owner.partition(b"\0")[0].decode("latin-1"), number


@dataclass
class Envelope:
    """All of a LAS file but its points.

    Attributes:
        padding: What lies between the records and the points.
        left_out: The names of the records that cannot be kept.
    """

    header: bytes
    records: list[Record]
    padding: bytes
    left_out: list[str]


def pack(data: bytes) -> str:
    """Compress bytes into text that JSON can hold."""
    return base64.b64encode(zlib.compress(data, 1)).decode()


def unpack(text: str) -> bytes:
    """Undo `pack`, up to MAX_KEPT bytes."""
    return zlib.decompressobj().decompress(base64.b64decode(text), MAX_KEPT)


def read_envelope(file: BinaryIO) -> Envelope:
    """Read the header and records, checking the counts that laspy takes on trust."""
    start = file.read(104)
    if not start.startswith(b"LASF") or len(start) < 104:
        raise ValueError("it does not start with a LAS header")
    size, offset, count = struct.unpack_from("<HII", start, 94)
    file.seek(0)
    check_room(file, max(offset, count * _HEADS[False].size))
    envelope = Envelope(file.read(size), [], b"", [])
    _read_records(file, envelope, count, False)
    if file.tell() > offset:
        raise ValueError("its records run into its points")
    envelope.padding = file.read(min(offset - file.tell(), MAX_KEPT))
    place, count = 0, 0
    if envelope.header[25] >= 4:
        place, count = struct.unpack_from("<QI", envelope.header, 235)
    elif envelope.header[25] == 3 and envelope.header[6] & 2:  # It holds its own waveforms.
        [place], count = struct.unpack_from("<Q", envelope.header, 227), 1
    if place and count:
        file.seek(0)
        check_room(file, place + count * _HEADS[True].size)
        file.seek(place)
        _read_records(file, envelope, count, True)
    file.seek(0)
    return envelope


def _read_records(file: BinaryIO, envelope: Envelope, count: int, is_extended: bool) -> None:
    room = MAX_KEPT
    for _ in range(count):
        head = file.read(_HEADS[is_extended].size)
        size, key = _HEADS[is_extended].unpack(head)[2], Record(head, b"").key
        check_room(file, size)
        # COPC's records say where the chunks of this very file lie.
        if key[0] == "copc" or size > room:
            envelope.left_out.append(f"{key[0]} {key[1]}")
            file.seek(size, 1)
        elif (record := Record(head, file.read(size))).key != _LASZIP:
            envelope.records.append(record)
            room -= size


def write_file(
    file: BinaryIO,
    envelope: Envelope,
    layout: Any,
    parts: Iterable[Any],
    grid: NDArray[Any],
    compress: bool,
) -> None:
    """Write laspy's records of the point format `layout`, with (2, 3) scales and offsets `grid`."""
    header, summary = bytearray(envelope.header), _Summary()
    records = [record for record in envelope.records if not record.is_extended]
    if compress:
        laszip = lazrs.LazVlr.new_for_compression(layout.id, layout.num_extra_bytes)
        records.append(Record.of(*_LASZIP, "http://laszip.org", laszip.record_data()))
    file.writelines([header, *(each.head + each.data for each in records), envelope.padding])
    offset, channels = file.tell(), set()
    with _compressing(file, laszip) if compress else nullcontext(file.write) as write:
        for points in parts:
            # Seen in lazrs 0.8: they do not read back as they were written.
            if compress and layout.id in (9, 10):
                channels.update(np.unique(np.asarray(points["scanner_channel"])).tolist())
            if len(channels) > 1:
                raise InputError(
                    "LAZ would spoil the waveform fields of several channels. Use .las."
                )
            summary.add(points)
            write(points.array.view(np.uint8).data)
    kind, end = layout.id | _COMPRESSED * compress, file.seek(0, os.SEEK_END)
    struct.pack_into("<IIBH", header, 96, offset, len(records), kind, layout.size)
    summary.put(header, grid)
    after = [record for record in envelope.records if record.is_extended]
    places = np.cumsum([end, *(len(each.head) + len(each.data) for each in after)])
    if header[25] >= 3:
        waveforms = [at for at, each in zip(places, after, strict=False) if each.key == _WAVEFORMS]
        struct.pack_into("<Q", header, 227, *waveforms[:1] or [0])
        header[6] &= 0xFF if waveforms else ~2
    if header[25] >= 4:
        struct.pack_into("<QI", header, 235, places[0] if after else 0, len(after))
    file.writelines(each.head + each.data for each in after)
    file.seek(0)
    file.write(header)


@contextmanager
def _compressing(file: BinaryIO, laszip: Any) -> Iterator[Callable[[Any], object]]:
    """Yield a function that compresses points' bytes into `file`."""
    errors: list[BaseException] = []

    def watched(method: Callable[..., Any], *args: Any) -> Any:
        try:
            return method(*args)
        except BaseException as error:
            errors.append(error)
            raise

    methods = {name: partial(watched, getattr(file, name)) for name in ("write", "seek", "flush")}
    try:
        compressor = lazrs.ParLasZipCompressor(SimpleNamespace(**methods), laszip)
        yield compressor.compress_many
        compressor.done()
    finally:
        # lazrs hides why a write failed, be it a full disk or Ctrl-C.
        for error in errors:
            raise error


class _Summary:
    """The counts and bounds of the points that have been written."""

    def __init__(self) -> None:
        self._returns = np.zeros(16, np.int64)
        self._ends: list[list[int]] = []

    def add(self, points: Any) -> None:
        if len(points):
            self._returns += np.bincount(points["return_number"], minlength=16)
            self._ends += [[end(points[name]) for name in "XYZ"] for end in (np.min, np.max)]

    def put(self, header: bytearray, grid: NDArray[Any]) -> None:
        """Put the counts, the grid and the bounds into `header`."""
        counts = self._returns.sum(), *self._returns[1:]
        if header[25] >= 4:
            struct.pack_into("<16Q", header, 247, *counts)
        # LAS 1.4 may leave the counts of the older versions at zero.
        if header[25] < 4 or any(header[107:111]):
            struct.pack_into("<6I", header, 107, *counts[:6])
        steps = np.sort(self._ends or [[0, 0, 0]], axis=0)[[-1, 0]].T
        bounds = steps * grid[0, :, None] + grid[1, :, None]
        stated = np.reshape(struct.unpack_from("<6d", header, 179), (3, 2))
        # Writers differ in whether they take the bounds before or after rounding.
        bounds = np.where(abs(stated - bounds) <= grid[0, :, None] / 2, stated, bounds)
        struct.pack_into("<12d", header, 131, *grid.ravel(), *bounds.ravel())
