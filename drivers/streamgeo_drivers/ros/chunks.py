"""Laying out an MCAP file.

mcap's own writer copies each message four times, which would slow a chain by a third or more.
So chunks are framed here, and mcap writes the small records.
"""

import struct
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from streamgeo.stream import import_extra
from streamgeo_drivers.ros.cdr import Parts, definition
from streamgeo_drivers.ros.storage import LIBRARY

_MAGIC = b"\x89MCAP0\r\n"
# Opcode and length, and then: channel, sequence and two times; or two times, size, checksum, the
# length of an empty compression's name, and size again.
_MESSAGE, _CHUNK = struct.Struct("<BQHIQQ"), struct.Struct("<BQQQQIIQ")
_MESSAGE_OPCODE, _CHUNK_OPCODE, _PREFIX = 5, 6, 9


class McapLayout:
    """Gives the bytes of a ROS 2 bag whose topics have these `types`, a chunk at a time."""

    def __init__(self, types: Mapping[str, str]) -> None:
        self._records: Any = import_extra("mcap.records", extra="ros")
        self._builder = import_extra("mcap.data_stream", extra="ros").RecordBuilder
        self._types = types
        self._channels: dict[str, Any] = {}
        self._schemas: list[Any] = []
        self._counts: Counter[int] = Counter()
        self._index, self._times = bytearray(), [0, 0]
        self._size = self._chunks = 0

    def chunk(
        self, messages: Mapping[str, Parts], time_ns: int, stamp_ns: int, sequence: int
    ) -> Parts:
        """Lay out a message for each of some topics. `time_ns` must rise from call to call."""
        records = self._records
        before = self._start() + b"".join(self._declare(topic) for topic in messages)
        body: Parts = []
        indexes, offsets = b"", {}
        for topic, parts in messages.items():
            channel, length = self._channels[topic].id, _MESSAGE.size - _PREFIX + _length(parts)
            offsets[channel] = len(indexes)
            indexes += self._encode(records.MessageIndex(channel, [(time_ns, _length(body))]))
            fields = channel, sequence % 2**32, time_ns, stamp_ns
            body += [_MESSAGE.pack(_MESSAGE_OPCODE, length, *fields), *parts]
        size, checksum = _length(body), 0
        for part in body:
            checksum = zlib.crc32(part, checksum)
        start, length = self._size + len(before), _CHUNK.size + size
        head = _CHUNK.pack(
            _CHUNK_OPCODE, length - _PREFIX, time_ns, time_ns, size, checksum, 0, size
        )
        self._index += self._encode(
            records.ChunkIndex(
                message_start_time=time_ns,
                message_end_time=time_ns,
                chunk_start_offset=start,
                chunk_length=length,
                message_index_offsets={n: start + length + at for n, at in offsets.items()},
                message_index_length=len(indexes),
                compression="",
                compressed_size=size,
                uncompressed_size=size,
            )
        )
        self._counts.update(offsets.keys())
        self._times = [self._times[0] if self._chunks else time_ns, time_ns]
        self._size, self._chunks = start + length + len(indexes), self._chunks + 1
        return [before + head, *body, indexes]

    def end(self) -> Parts:
        """Lay out the summary and the footer."""
        records, closing = self._records, self._start() + self._encode(self._records.DataEnd(0))
        statistics = records.Statistics(
            message_count=self._counts.total(),
            schema_count=len(self._schemas),
            channel_count=len(self._channels),
            attachment_count=0,
            metadata_count=0,
            chunk_count=self._chunks,
            message_start_time=self._times[0],
            message_end_time=self._times[1],
            channel_message_counts=self._counts,
        )
        summary = self._encode(*self._schemas, *self._channels.values(), statistics)
        footer = self._encode(records.Footer(self._size + len(closing), 0, 0))
        return [closing + summary + self._index + footer + _MAGIC]

    def _start(self) -> bytes:
        header = self._records.Header(profile="ros2", library=LIBRARY)
        return b"" if self._size else _MAGIC + self._encode(header)

    def _declare(self, topic: str) -> bytes:
        if topic in self._channels:
            return b""
        number, name = len(self._channels) + 1, self._types[topic]
        text, notes = definition(name).encode(), {"offered_qos_profiles": ""}
        schema = self._records.Schema(id=number, name=name, encoding="ros2msg", data=text)
        channel = self._records.Channel(
            id=number, schema_id=number, topic=topic, message_encoding="cdr", metadata=notes
        )
        self._schemas.append(schema)
        self._channels[topic] = channel
        return self._encode(schema, channel)

    def _encode(self, *records: Any) -> bytes:
        builder = self._builder()
        for record in records:
            record.write(builder)
        return bytes(builder.end())


def _length(parts: Sequence[Any]) -> int:
    return sum(map(len, parts))
