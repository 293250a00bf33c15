"""Opening a ROS bag, and choosing the topic to replay."""

from collections.abc import Generator
from pathlib import Path
from typing import Any

from streamgeo import FormatError, Frame, InputError, StreamGeoError
from streamgeo.stream import check_options
from streamgeo_drivers.realsense import playback
from streamgeo_drivers.ros.topics import Bag, reader_for


def claims(path: Path) -> bool:
    if path.is_dir():
        return (path / "metadata.yaml").is_file() and any(map(_is_storage, path.iterdir()))
    is_bag = path.suffix.lower() == ".bag" or _is_storage(path)
    return is_bag and path.is_file() and not playback.claims(path)


def read_capture(
    path: Path, *, topic: str | None = None, **options: Any
) -> Generator[Frame, None, None]:
    """The frames of one topic: point clouds, depth images, or Velodyne or Ouster packets.

    Args:
        topic: Needed if the bag has several such topics.
        options: For that kind of topic; see the functions in `topics`.
    """
    if _is_storage(path) and path.is_file() and (path.parent / "metadata.yaml").is_file():
        path = path.parent
    try:
        with Bag(path) as bag:
            readers = {name: read for name in bag.types if (read := reader_for(bag, name))}
            if topic is None and len(readers) == 1:
                [topic] = readers
            if topic not in readers:
                raise _choice_error(bag, topic, list(readers))
            check_options(f"{path} {topic}", readers[topic], bag, topic, **options)
            yield from readers[topic](bag, topic, **options)
    except StreamGeoError:
        raise
    except Exception as error:
        # rosbags lets the errors of sqlite, struct and each decompressor through as they are.
        raise FormatError(
            f"{path} is truncated or is not a ROS bag ({error}). If its recorder was killed, or a "
            "ROS 2 bag lacks its metadata.yaml, run rosbag reindex or ros2 bag reindex."
        ) from error


def _is_storage(path: Path) -> bool:
    return path.name.lower().removesuffix(".zstd").endswith((".db3", ".mcap"))


def _choice_error(bag: Bag, topic: str | None, usable: list[str]) -> InputError:
    listed = ", ".join(f"{name} ({bag.types[name]})" for name in sorted(usable or bag.types))
    if not usable:
        return InputError(
            f"{bag.path} has no point clouds, depth images or LiDAR packets. Its topics are: "
            f"{listed or 'none'}."
        )
    problem = "has several topics with points" if topic is None else f"has no points on {topic!r}"
    return InputError(f"{bag.path} {problem}. Pass topic= with one of: {listed}.")
