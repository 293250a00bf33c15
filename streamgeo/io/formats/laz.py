"""Checks of a LAZ file's chunks. lazrs sets aside whatever they claim, and aborts if it cannot."""

import os
import struct
from typing import Any, BinaryIO

import lazrs

from streamgeo.io.formats.bodies import check_room

_UNCHUNKED = 1
# How many layers each kind of item has in LAS 1.4. Extra bytes have one each.
_LAYERS = {10: 9, 11: 1, 12: 2, 13: 1}


def checked_chunks(file: BinaryIO, header: Any) -> int:
    """Check that every chunk fits the file, and count them."""
    record = header.vlrs.get("LasZipVlr")[0].record_data
    compressor, count = struct.unpack_from("<H30xH", record)
    items = list(struct.iter_unpack("<HH2x", record[34 : 34 + 6 * count]))
    point_bytes = sum(size for _, size in items)
    if point_bytes != header.point_format.size:
        raise ValueError("its compressed points are not the size that its header gives")
    if compressor == _UNCHUNKED and max(items)[0] < min(_LAYERS):
        return 1
    chunks = _chunk_table(file, header.offset_to_point_data, record)
    counts = [points for points, _ in chunks]
    # A chunk of fixed size counts as full, though the last one seldom is.
    if header.point_count > sum(counts) or (len(counts) > 1 and max(counts) > header.point_count):
        raise ValueError(f"its chunks do not hold the {header.point_count:,} points that it claims")
    layers = sum(_LAYERS.get(kind, size) for kind, size in items if kind >= min(_LAYERS))
    start = header.offset_to_point_data + 8
    for points, size in chunks:
        file.seek(start)
        check_room(file, size)
        if layers and points:
            # A chunk starts with a whole point, its count, and the size of each layer.
            file.seek(start + point_bytes + 4)
            if sum(struct.unpack(f"<{layers}I", file.read(4 * layers))) > size:
                raise ValueError("a chunk claims more bytes than it has")
        start += size
    return len(chunks)


def _chunk_table(file: BinaryIO, start: int, record: bytes) -> list[tuple[int, int]]:
    """Read each chunk's counts of points and bytes."""
    file.seek(start)
    [place] = struct.unpack("<q", file.read(8))
    if place == -1:  # A writer that could not go back puts it at the end.
        file.seek(-8, os.SEEK_END)
        [place] = struct.unpack("<q", file.read(8))
    file.seek(start)
    check_room(file, place - start - 1)
    file.seek(place)
    if struct.unpack("<4xI", file.read(8))[0] > place - start:
        raise ValueError("it claims more chunks than it has room for")
    file.seek(start)
    return lazrs.read_chunk_table(file, lazrs.LazVlr(record))
