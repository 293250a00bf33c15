"""Replaying a ROS bag: telling one from other paths, and choosing the topic."""

import posixpath
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from streamgeo import FormatError, Frame, InputError, Sensor, StreamGeoError
from streamgeo.geometry import check_sensor, with_sensor
from streamgeo.stream import check_options
from streamgeo_drivers.realsense import playback
from streamgeo_drivers.ros.reader import METADATA, Bag, is_storage
from streamgeo_drivers.ros.topics import reader_for
from streamgeo_drivers.ros.transforms import Link, links_in
from streamgeo_drivers.ros.writer import BagEncoder

ENCODERS = {".mcap": BagEncoder}

# What may lie beside a bag's files without making the folder one of clouds or depth images.
_NOTES = ("", ".yaml", ".yml", ".json", ".md", ".txt", ".log", ".bak", ".db3-wal", ".db3-shm")


def claims(path: Path) -> bool:
    """Tell whether `path` is a ROS bag's file or folder, and not a RealSense recording."""
    if not path.is_dir():
        is_bag = path.suffix.lower() == ".bag" or is_storage(path)
        return is_bag and path.is_file() and not playback.claims(path)
    files = [file for file in path.iterdir() if not file.name.startswith(".")]
    stores = [file for file in files if is_storage(file)]
    if not stores or (path / METADATA).is_file():
        return bool(stores)
    is_bare = all(is_storage(file) or file.suffix.lower() in _NOTES for file in files)
    return is_bare and not playback.claims(stores[0])


def read_capture(
    path: Path, *, topic: str | None = None, sensor: Sensor | str | None = None, **options: Any
) -> Generator[Frame, None, None]:
    """Yield the frames of one topic: point clouds, depth images, or a LiDAR's own messages.

    Args:
        topic: Needed if the bag has several such topics.
        sensor: "lidar", "depth" or an `sg.Sensor`, in place of the one that is recognised.
        options: For that kind of topic; see the functions in `topics`.
    """
    sensor = check_sensor(sensor)
    with _opened(path) as bag:
        readers = {name: read for name in bag.types if (read := reader_for(bag, name))}
        # IMAGE/compressedDepth only repeats IMAGE.
        distinct = [
            name
            for name in readers
            if bag.kind(name) != "CompressedImage" or posixpath.dirname(name) not in readers
        ]
        if topic is None and len(distinct) == 1:
            [topic] = distinct
        if topic not in readers:
            raise _choice_error(bag, topic, list(readers))
        check_options(f"{path} {topic}", readers[topic], bag, topic, **options)
        for frame in readers[topic](bag, topic, **options):
            yield with_sensor(frame, sensor)


def read_transforms(path: Path, *, topic: str | None = None) -> list[Link]:
    """Read the poses of the bag's coordinate frames, for `ops.poses`."""
    with _opened(path) as bag:
        return links_in(bag, topic)


@contextmanager
def _opened(path: Path) -> Iterator[Bag]:
    try:
        with Bag(path) as bag:
            yield bag
    except StreamGeoError:
        raise
    except Exception as error:
        # The errors of sqlite, struct and each decompressor come through as they are.
        raise FormatError(
            f"{path} is truncated or is not a ROS bag ({str(error) or 'it stops short'}). If "
            "its recorder was killed, run rosbag reindex on a .bag, or mcap recover on an .mcap."
        ) from error


def _choice_error(bag: Bag, topic: str | None, usable: list[str]) -> InputError:
    listed = ", ".join(f"{name} ({bag.kind(name)})" for name in sorted(usable or bag.types))
    if not usable:
        return InputError(
            f"{bag.path} has no point clouds, depth images or LiDAR packets. Its topics are: "
            f"{listed or 'none'}."
        )
    problem = "has several topics with points" if topic is None else f"has no points on {topic!r}"
    return InputError(f"{bag.path} {problem}. Pass topic= with one of: {listed}.")
