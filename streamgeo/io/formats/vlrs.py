"""A LAS file's header and variable-length records, as the bytes that they are.

laspy parses and rewrites them, which shortens names, changes dates and refuses some records.
"""

import base64
import struct
import zlib
from dataclasses import dataclass
from io import BytesIO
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
    file: BinaryIO, envelope: Envelope, points: Any, grid: NDArray[Any], compress: bool
) -> None:
    """Write laspy's record of `points`, whose (2, 3) `grid` is their scales and offsets."""
    layout, header = points.point_format, bytearray(envelope.header)
    records = [record for record in envelope.records if not record.is_extended]
    if compress:
        # Seen in lazrs 0.8: they do not read back as they were written.
        if layout.id in (9, 10) and len(np.unique(np.asarray(points["scanner_channel"]))) > 1:
            raise InputError("LAZ would spoil the waveform fields of several channels. Use .las.")
        laszip = lazrs.LazVlr.new_for_compression(layout.id, layout.num_extra_bytes)
        records.append(Record.of(*_LASZIP, "http://laszip.org", laszip.record_data()))
    before = b"".join(record.head + record.data for record in records) + envelope.padding
    offset, body = len(header) + len(before), points.array.view(np.uint8).data
    if compress:
        # In memory, since lazrs hides why a write to the disk failed. It notes places in the file.
        (buffer := BytesIO()).seek(offset)
        compressor = lazrs.ParLasZipCompressor(buffer, laszip)
        compressor.compress_many(body)
        compressor.done()
        body = buffer.getbuffer()[offset:]
    kind = layout.id | _COMPRESSED * compress
    struct.pack_into("<IIBH", header, 96, offset, len(records), kind, layout.size)
    _put_summary(header, points, grid)
    after = [record for record in envelope.records if record.is_extended]
    places = np.cumsum([offset + len(body), *(len(each.head) + len(each.data) for each in after)])
    if header[25] >= 3:
        waveforms = [at for at, each in zip(places, after, strict=False) if each.key == _WAVEFORMS]
        struct.pack_into("<Q", header, 227, *waveforms[:1] or [0])
        header[6] &= 0xFF if waveforms else ~2
    if header[25] >= 4:
        struct.pack_into("<QI", header, 235, places[0] if after else 0, len(after))
    file.writelines([header, before, body, *(each.head + each.data for each in after)])


def _put_summary(header: bytearray, points: Any, grid: NDArray[Any]) -> None:
    """Put the counts, the grid and the bounds of `points` into `header`."""
    counts = len(points), *np.bincount(points["return_number"], minlength=16)[1:]
    if header[25] >= 4:
        struct.pack_into("<16Q", header, 247, *counts)
    # LAS 1.4 may leave the counts of the older versions at zero.
    if header[25] < 4 or any(header[107:111]):
        struct.pack_into("<6I", header, 107, *counts[:6])
    steps = [(points[n].max(), points[n].min()) if len(points) else (0, 0) for n in "XYZ"]
    bounds = np.array(steps) * grid[0, :, None] + grid[1, :, None]
    stated = np.reshape(struct.unpack_from("<6d", header, 179), (3, 2))
    # Writers differ in whether they take the bounds before or after rounding.
    bounds = np.where(abs(stated - bounds) <= grid[0, :, None] / 2, stated, bounds)
    struct.pack_into("<12d", header, 131, *grid.ravel(), *bounds.ravel())
