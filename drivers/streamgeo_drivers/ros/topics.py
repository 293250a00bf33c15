"""Turning each kind of topic that holds points into frames."""

import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from streamgeo import FormatError, Frame, InputError, Sensor
from streamgeo.stream import import_extra, options
from streamgeo_drivers.ouster import metadata as ouster_metadata
from streamgeo_drivers.ouster.scans import OusterAssembler
from streamgeo_drivers.packets import all_refused, scans
from streamgeo_drivers.ros import exact, images, messages
from streamgeo_drivers.ros.decoding import is_livox
from streamgeo_drivers.ros.reader import Bag
from streamgeo_drivers.velodyne.frames import Converter
from streamgeo_drivers.velodyne.scans import malformed

# A topic's sensor is recognised from the first of its opening clouds that has enough points.
_OPENING_CLOUDS, _ENOUGH_POINTS = 100, 200


def reader_for(bag: Bag, topic: str) -> Callable[..., Iterator[Frame]] | None:
    """Return the function that reads `topic`, if it holds points."""
    kind = bag.kind(topic)
    if kind in ("Image", "CompressedImage") and bag.types[topic].startswith("sensor_msgs/"):
        encoding = images.encoding_of(bag.first(topic))
        # Infrared images come as mono16 too.
        is_depth = "depth" in topic if encoding == "mono16" else encoding in images.DEPTH_ENCODINGS
        return depth_images if is_depth else None
    if kind == "PacketMsg":
        return ouster_packets if "lidar" in posixpath.basename(topic) else None
    if is_livox(bag.types[topic]):
        return lambda bag, topic: _frames(bag, topic, messages.from_livox)
    return {"PointCloud2": clouds, "VelodyneScan": velodyne_packets}.get(kind)


def clouds(bag: Bag, topic: str) -> Iterator[Frame]:
    """Yield each PointCloud2, all with the same kind of sensor."""
    if topic == exact.CLOUD_TOPIC and bag.types.get(exact.TOPIC) == exact.TYPE:
        return _saved_frames(bag)
    sensor = _topic_sensor(bag, topic)
    lens, without_lens = sensor.intrinsics, replace(sensor, intrinsics=None)

    def to_frame(message: Any) -> Frame:
        fits = lens and (lens.height, lens.width) == (message.height, message.width)
        return messages.from_pointcloud2(message, sensor=sensor if fits else without_lens)

    return _frames(bag, topic, to_frame)


def _saved_frames(bag: Bag) -> Iterator[Frame]:
    """Yield the frames of `ops.save_bag` as they were."""
    rest, sequence = None, -1
    for topic, _, message in bag.messages(exact.TOPIC, exact.CLOUD_TOPIC):
        if topic == exact.TOPIC:
            rest = message
            continue
        frame = rest and exact.unpack(rest, message)
        frame = frame or messages.from_pointcloud2(message, sequence=sequence + 1)
        rest, sequence = None, frame.sequence
        yield frame


def depth_images(
    bag: Bag,
    topic: str,
    *,
    camera_info: str | None = None,
    intrinsics: Any = None,
    depth_unit: float = 0.001,
    rectified: bool | None = None,
) -> Iterator[Frame]:
    """Yield each image through the latest message on `camera_info`, by default the topic beside it.

    Args:
        intrinsics: An `sg.Intrinsics` or (fx, fy, cx, cy), in place of any CameraInfo.
        rectified: By default, whether a word of the topic's name starts with "rect".
    """
    if rectified is None:
        rectified = bool(re.search(r"(?<![a-z])rect", topic))
    to_frame = partial(
        images.from_depth_image,
        rectified=options.flag("rectified", rectified),
        depth_unit=options.positive("depth_unit", depth_unit),
    )
    if intrinsics is not None:
        yield from _frames(bag, topic, partial(to_frame, camera_info=intrinsics))
        return
    # A transport adds its own name to the image's topic.
    plain = re.sub(r"/compressed(Depth)?$", "", topic)
    camera_info = camera_info or bag.beside(plain, "camera_info")
    known = [name for name in bag.types if bag.kind(name) == "CameraInfo"]
    if camera_info not in known:
        raise InputError(
            f"{topic} in {bag.path} needs its CameraInfo. Pass intrinsics=(fx, fy, cx, cy), or "
            f"camera_info= with its topic; the bag has: {', '.join(known) or 'none'}."
        )
    assert camera_info is not None
    latest = bag.first(camera_info)

    def only_images() -> Iterator[tuple[str, int, Any]]:
        nonlocal latest
        for name, time_ns, message in bag.messages(topic, camera_info):
            if name == camera_info:
                latest = message
            else:
                yield name, time_ns, message

    yield from _frames(bag, topic, lambda image: to_frame(image, latest), only_images())


def velodyne_packets(
    bag: Bag,
    topic: str,
    *,
    returns: str = "both",
    model: str | None = None,
    calibration: str | Path | None = None,
) -> Iterator[Frame]:
    """Yield a frame for each message, which the ROS driver has already cut to one turn."""
    converter, refused = Converter(returns, model, calibration), 0
    fault = None
    for packet in (packet for *_, scan in bag.messages(topic) for packet in scan.packets):
        if (fault := malformed(packet.data.tobytes())) is None:
            break
    if fault:
        raise all_refused(f"{topic} in {bag.path}", fault)

    def to_frame(message: Any) -> Frame:
        nonlocal refused
        fields = messages.header_fields(message.header, "lidar")
        good = [packet for packet in message.packets if not malformed(packet.data.tobytes())]
        refused += len(message.packets) - len(good)
        if not good:
            return Frame([], info={"completeness": 0.0, "bad_packets": refused}, **fields)
        times = [messages.nanoseconds(packet.stamp) for packet in good]
        # Drivers differ on whether the header has the first packet's time or the last's.
        fields["timestamp_ns"] = times[0]
        payloads = [packet.data.tobytes() for packet in good]
        try:
            frame = converter(payloads, [time / 1e9 for time in times], **fields)
        except RuntimeError as error:
            raise InputError(
                f"{error} Pass model= for a sensor that does not name itself."
            ) from error
        return frame.with_info(bad_packets=refused)

    return _frames(bag, topic, to_frame)


def ouster_packets(
    bag: Bag, topic: str, *, metadata: str | Path | None = None, returns: str = "first"
) -> Iterator[Frame]:
    """Yield scans, by the JSON file `metadata`, or else by the metadata topic beside `topic`."""
    if metadata is not None:
        info = ouster_metadata.load(metadata)
    elif (name := bag.beside(topic, "metadata")) is not None:
        info = ouster_metadata.parse(bag.first(name).data, f"{name} in {bag.path}")
    else:
        raise FormatError(
            f"{bag.path} has no Ouster metadata beside {topic}. Pass metadata= with the sensor's "
            "JSON file."
        )
    size = import_extra("ouster.sdk.core", extra="ouster").PacketFormat(info).lidar_packet_size
    # Older ROS drivers leave a spare byte after each packet.
    packets = ((m.buf[:size].tobytes(), time_ns) for _, time_ns, m in bag.messages(topic))
    yield from scans(OusterAssembler(info, returns=returns), packets, bag.path)


def _topic_sensor(bag: Bag, topic: str) -> Sensor:
    """Recognise the sensor of a PointCloud2 topic. Each message names its own coordinate frame."""
    fullest = None
    # The replay meets any damage again, after the frames that come before it.
    with suppress(Exception):
        for frame in islice(_frames(bag, topic, messages.from_pointcloud2), _OPENING_CLOUDS):
            if fullest is None or len(frame) > len(fullest):
                fullest = frame
            if len(frame) >= _ENOUGH_POINTS:
                break
    return Sensor() if fullest is None else replace(fullest.sensor, coordinate_frame="sensor")


def _frames(
    bag: Bag, topic: str, to_frame: Callable[[Any], Frame], records: Iterator[Any] | None = None
) -> Iterator[Frame]:
    """Convert a topic's messages, or `records`, number the frames, and name a bad message."""
    sequence = -1
    for count, (_, time_ns, message) in enumerate(records or bag.messages(topic)):
        try:
            frame = to_frame(message)
        except InputError as error:
            raise FormatError(f"Message {count} of {topic} in {bag.path}: {error}") from error
        # Only ROS 1 counts messages, and not every driver fills that in.
        sequence = max(sequence + 1, getattr(message.header, "seq", 0))
        if not frame.timestamp_ns:
            frame = frame.replace(timestamp_ns=time_ns, clock="ros")
        yield frame.replace(sequence=sequence)
