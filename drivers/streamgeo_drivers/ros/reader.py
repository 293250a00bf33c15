"""A bag's messages, whatever files hold them. Nothing here knows of frames."""

import posixpath
import re
from collections.abc import Generator
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from streamgeo import FormatError
from streamgeo.stream import import_extra
from streamgeo_drivers.ros.decoding import decoder
from streamgeo_drivers.ros.storage import McapFile, Ros1File, SqliteFile, Storage

METADATA = "metadata.yaml"


class Bag:
    """A ROS 1 file, or a ROS 2 folder or file, open within a `with` block.

    Attributes:
        types: The message type of each topic that has messages, such as "sensor_msgs/msg/Image".
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def __enter__(self) -> "Bag":
        with ExitStack() as stack:
            self._files = [_open(path, stack) for path in _storage_paths(self.path)]
            self._stack = stack.pop_all()
        self.types = {
            topic: channel.type for file in self._files for topic, channel in file.channels.items()
        }
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def messages(self, *topics: str) -> Generator[tuple[str, int, Any], None, None]:
        """Yield (topic, time of recording in ns, message) in order."""
        for file in self._files:
            if present := file.channels.keys() & topics:
                decoders = {topic: decoder(file.channels[topic]) for topic in present}
                for topic, time_ns, raw in file.records(present):
                    yield topic, time_ns, decoders[topic](raw)

    def first(self, topic: str) -> Any:
        """Return the first message on `topic`."""
        with closing(self.messages(topic)) as messages:
            return next(messages)[2]

    def kind(self, topic: str) -> str:
        """Return the topic's message type without its package."""
        return self.types[topic].rpartition("/")[2]

    def beside(self, topic: str, name: str) -> str | None:
        """Return the topic `name` in the namespace of `topic`, if the bag has it."""
        sibling = posixpath.join(posixpath.dirname(topic), name)
        return sibling if sibling in self.types else None


def is_storage(path: Path) -> bool:
    """Tell by its name whether `path` is one of a ROS 2 bag's files."""
    name = path.name.lower()
    return name.removesuffix(".zstd").endswith((".db3", ".mcap")) and not name.startswith("._")


def _storage_paths(path: Path) -> list[Path]:
    """List a bag's files in order. A file that its folder's metadata names stands for them all."""
    if not path.is_dir():
        listed = _listed_paths(path.parent) if is_storage(path) else []
        return listed if path in listed else [path]
    return _listed_paths(path) or sorted(
        filter(is_storage, path.iterdir()),
        # The recorder counts its files without padding, and 10 comes after 9.
        key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(20), file.name),
    )


def _listed_paths(folder: Path) -> list[Path]:
    if not (folder / METADATA).is_file():
        return []
    yaml = import_extra("ruamel.yaml", extra="ros").YAML(typ="safe")
    bag = (yaml.load(folder / METADATA) or {}).get("rosbag2_bagfile_information", {})
    # Early versions put the folder's name before each file's.
    return [folder / Path(name).name for name in bag.get("relative_file_paths", ())]


def _open(path: Path, stack: ExitStack) -> Storage:
    if not path.is_file():
        raise FormatError(
            f"{path} is missing from its bag. Copy it there, or remove {METADATA} to play the rest."
        )
    if not is_storage(path):
        return Ros1File(
            stack.enter_context(import_extra("rosbags.rosbag1", extra="ros").Reader(path))
        )
    if path.suffix.lower() == ".zstd":
        packed, path = path, Path(stack.enter_context(TemporaryDirectory()), path.stem)
        with packed.open("rb") as source, path.open("wb") as target:
            import_extra("zstandard", extra="ros").ZstdDecompressor().copy_stream(source, target)
    return McapFile(path) if path.suffix.lower() == ".mcap" else SqliteFile(path)
