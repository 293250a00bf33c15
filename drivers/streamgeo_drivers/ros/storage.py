"""The three kinds of file that hold ROS messages, read as far as each message's bytes.

ROS 2's two are not left to rosbags: ouster-sdk pins a release of it that refuses Jazzy's bags,
and any file without its metadata.yaml.
"""

import logging
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol

from streamgeo.stream import import_extra

Record = tuple[str, int, bytes]

# How the bags that we write name their writer.
LIBRARY = "streamgeo"


_log = logging.getLogger("streamgeo")


class Channel(NamedTuple):
    """How a topic's messages are written.

    Attributes:
        type: Such as "sensor_msgs/msg/Image".
        encoding: "ros1" or "cdr". An MCAP file may hold others.
        definition: The type's .msg or IDL text; empty if the file has none.
    """

    type: str
    encoding: str
    definition: str


class Storage(Protocol):
    """One file. `channels` has each of its topics that has messages."""

    channels: dict[str, Channel]

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        """Yield (topic, time of recording in ns, bytes) in order."""


class Ros1File:
    """A ROS 1 bag, through an open `rosbags.rosbag1.Reader`."""

    def __init__(self, reader: Any) -> None:
        self._reader = reader
        self.channels = {
            # Newer releases of rosbags wrap the definition.
            c.topic: Channel(c.msgtype, "ros1", getattr(c.msgdef, "data", c.msgdef))
            for c in reader.connections
            if c.msgcount
        }

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        connections = [c for c in self._reader.connections if c.topic in topics]
        for connection, time_ns, raw in self._reader.messages(connections):
            yield connection.topic, time_ns, raw


class SqliteFile:
    """A .db3 file of ROS 2."""

    def __init__(self, path: Path) -> None:
        # A killed recorder leaves its last messages in the log, which "immutable" would ignore.
        has_log = path.with_name(f"{path.name}-wal").is_file()
        self._address = f"{path.resolve().as_uri()}?{'mode=ro' if has_log else 'immutable=1'}"
        definitions = {}
        with self._connect() as database:
            if database.execute("PRAGMA table_info(message_definitions)").fetchall():
                query = "SELECT topic_type, encoded_message_definition FROM message_definitions"
                definitions = dict(database.execute(query))
            topics = database.execute(
                "SELECT name, type, serialization_format FROM topics "
                "WHERE EXISTS (SELECT 1 FROM messages WHERE topic_id = topics.id)"
            )
            self.channels = {
                topic: Channel(kind, encoding, definitions.get(kind, ""))
                for topic, kind, encoding in topics
            }

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        with self._connect() as database:
            yield from database.execute(
                "SELECT name, timestamp, data FROM messages JOIN topics ON topic_id = topics.id "
                f"WHERE name IN ({', '.join('?' * len(topics))}) ORDER BY timestamp",
                list(topics),
            )

    def _connect(self) -> "closing[sqlite3.Connection]":
        # A stream may be closed by another thread than the one that read it.
        return closing(sqlite3.connect(self._address, uri=True, check_same_thread=False))


class McapFile:
    """An MCAP file. One that lacks its index, as a killed recorder's does, is read in sequence."""

    def __init__(self, path: Path) -> None:
        self._path, self._mcap = path, import_extra("mcap.reader", extra="ros")
        self._checks = {"validate_crcs": True, "record_size_limit": path.stat().st_size}
        summary = None
        # Whatever is wrong with the file is raised when reading in sequence gets there.
        with path.open("rb") as file, suppress(Exception):
            summary = self._mcap.SeekingReader(file, **self._checks).get_summary()
        self._is_indexed = bool(summary and summary.chunk_indexes and summary.channels)
        self.channels: dict[str, Channel] = {}
        if summary and summary.schemas and summary.channels and summary.statistics:
            counts = summary.statistics.channel_message_counts
            for channel in summary.channels.values():
                if counts.get(channel.id) or not counts:
                    self._add(summary.schemas.get(channel.schema_id), channel)
            return
        self._is_indexed = False
        try:
            for schema, channel, _ in self._messages(None):
                if channel.topic not in self.channels:
                    self._add(schema, channel)
        except Exception:
            if not self.channels:
                raise

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        for _, channel, message in self._messages(topics):
            yield channel.topic, message.log_time, message.data

    def _messages(self, topics: Collection[str] | None) -> Iterator[Any]:
        reader = self._mcap.SeekingReader if self._is_indexed else self._mcap.NonSeekingReader
        with self._path.open("rb") as file:
            # Without the index, sorting by time would take the whole file into memory.
            try:
                yield from reader(file, **self._checks).iter_messages(
                    topics, log_time_order=self._is_indexed
                )
            except Exception:
                if not _is_killed_run(file):
                    raise
                if topics is None:
                    _log.warning("%s was not closed. It ends at its last whole frame.", self._path)

    def _add(self, schema: Any, channel: Any) -> None:
        name = schema.name if schema else "unknown"
        kind = name.replace("/", "/msg/") if name.count("/") == 1 else name
        is_text = schema and schema.encoding in ("ros1msg", "ros2msg", "ros2idl")
        definition = schema.data.decode() if is_text else ""
        self.channels[channel.topic] = Channel(kind, channel.message_encoding, definition)


def _is_killed_run(file: BinaryIO) -> bool:
    """Tell whether reading got to the end of a bag of ours that lacks its closing bytes."""
    if file.read(1):
        return False
    file.seek(0)
    start = file.read(64)
    file.seek(-8, 2)
    return LIBRARY.encode() in start and file.read() != start[:8]
