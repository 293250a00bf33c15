"""Reading each kind of topic that holds points."""

import posixpath
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

from streamgeo import FormatError, Frame, InputError
from streamgeo.stream import import_extra, options
from streamgeo_drivers.ouster import metadata as ouster_metadata
from streamgeo_drivers.ouster.scans import OusterAssembler
from streamgeo_drivers.packets import scans
from streamgeo_drivers.ros import messages
from streamgeo_drivers.velodyne.frames import Converter
from streamgeo_drivers.velodyne.scans import malformed

# ROS 2 bags from before Iron do not hold the definitions of their messages.
_VENDOR_TYPES = {
    "velodyne_msgs/msg/VelodynePacket": "builtin_interfaces/Time stamp\nuint8[1206] data",
    "velodyne_msgs/msg/VelodyneScan": "std_msgs/Header header\nVelodynePacket[] packets",
    "ouster_msgs/msg/PacketMsg": "uint8[] buf",
    "ouster_sensor_msgs/msg/PacketMsg": "uint8[] buf",
}


class Bag:
    """A ROS 1 file or ROS 2 folder, open within a `with` block.

    Attributes:
        types: The message type of each topic that has messages, without its package.
    """

    def __init__(self, path: Path) -> None:
        highlevel = import_extra("rosbags.highlevel", extra="ros")
        self.path = path
        self._reader = highlevel.AnyReader([path], default_typestore=_typestore())

    def __enter__(self) -> "Bag":
        self._reader.open()
        used = [connection for connection in self._reader.connections if connection.msgcount]
        self.types = {c.topic: c.msgtype.rpartition("/")[2] for c in used}
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()

    def messages(self, *topics: str) -> Iterator[tuple[str, int, Any]]:
        """(topic, time of recording, message) in order."""
        connections = [c for c in self._reader.connections if c.topic in topics]
        for connection, time_ns, raw in self._reader.messages(connections):
            yield connection.topic, time_ns, self._reader.deserialize(raw, connection.msgtype)

    def first(self, topic: str) -> Any:
        return next(self.messages(topic))[2]

    def beside(self, topic: str, name: str) -> str | None:
        """The topic `name` in the namespace of `topic`, if the bag has it."""
        sibling = posixpath.join(posixpath.dirname(topic), name)
        return sibling if sibling in self.types else None


def reader_for(bag: Bag, topic: str) -> Callable[..., Iterator[Frame]] | None:
    """The function that reads `topic`, if it holds points."""
    kind = bag.types[topic]
    if kind == "Image":
        encoding = bag.first(topic).encoding
        # Infrared images come as mono16 too.
        is_depth = (
            "depth" in topic if encoding == "mono16" else encoding in messages.DEPTH_ENCODINGS
        )
        return depth_images if is_depth else None
    if kind == "PacketMsg":
        return ouster_packets if "lidar" in posixpath.basename(topic) else None
    return {"PointCloud2": clouds, "VelodyneScan": velodyne_packets}.get(kind)


def clouds(bag: Bag, topic: str) -> Iterator[Frame]:
    convert = _Numbered(bag, topic)
    for _, time_ns, message in bag.messages(topic):
        yield convert(messages.from_pointcloud2, message, time_ns)


def depth_images(
    bag: Bag, topic: str, *, camera_info: str | None = None, depth_unit: float = 0.001
) -> Iterator[Frame]:
    """Each image through the latest message on `camera_info`, by default the topic beside it."""
    depth_unit = options.positive("depth_unit", depth_unit)
    camera_info = camera_info or bag.beside(topic, "camera_info")
    known = [name for name, kind in bag.types.items() if kind == "CameraInfo"]
    if camera_info not in known:
        raise InputError(
            f"{topic} in {bag.path} needs its CameraInfo. Pass camera_info= with its topic; the "
            f"bag has: {', '.join(known) or 'none'}."
        )
    assert camera_info is not None
    convert, latest = _Numbered(bag, topic), bag.first(camera_info)
    to_frame = partial(messages.from_depth_image, rectified="rect" in topic, depth_unit=depth_unit)
    for name, time_ns, message in bag.messages(topic, camera_info):
        if name == camera_info:
            latest = message
        else:
            yield convert(partial(to_frame, camera_info=latest), message, time_ns)


def velodyne_packets(
    bag: Bag,
    topic: str,
    *,
    returns: str = "both",
    model: str | None = None,
    calibration: str | Path | None = None,
) -> Iterator[Frame]:
    """A frame for each message, which the ROS driver has already cut to one turn."""
    converter = Converter(returns, model, calibration)
    sdk, convert = converter.sdk, _Numbered(bag, topic)
    decoder = sdk.ScanDecoder(converter.config)

    def to_frame(message: Any) -> Frame:
        fields = messages.header_fields(message.header, "lidar")
        good = [packet for packet in message.packets if not malformed(packet.data.tobytes())]
        if not good:
            return Frame([], **fields)
        times = [messages.nanoseconds(packet.stamp) for packet in good]
        payloads = [packet.data.tobytes() for packet in good]
        packets = map(sdk.VelodynePacket, [time / 1e9 for time in times], payloads)
        try:
            _, points = decoder.decode(sdk.PacketVector(list(packets)), True)
        except RuntimeError as error:
            raise InputError(
                f"{error} Pass model= for a sensor that does not name itself."
            ) from error
        # Drivers differ on whether the header has the first packet's time or the last's.
        return converter(points, payloads, **{**fields, "timestamp_ns": times[0]})

    for _, time_ns, message in bag.messages(topic):
        yield convert(to_frame, message, time_ns)


def ouster_packets(
    bag: Bag, topic: str, *, metadata: str | Path | None = None, returns: str = "first"
) -> Iterator[Frame]:
    """Scans, by the JSON file `metadata`, or else by the metadata topic beside `topic`."""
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


class _Numbered:
    """Converts a topic's messages, numbers the frames, and names the message that is bad."""

    def __init__(self, bag: Bag, topic: str) -> None:
        self._where = f"{topic} in {bag.path}"
        self._count, self._sequence = 0, -1

    def __call__(self, to_frame: Callable[[Any], Frame], message: Any, time_ns: int) -> Frame:
        try:
            frame = to_frame(message)
        except InputError as error:
            raise FormatError(f"Message {self._count} of {self._where}: {error}") from error
        self._count += 1
        # Only ROS 1 counts messages, and not every driver fills that in.
        self._sequence = max(self._sequence + 1, getattr(message.header, "seq", 0))
        if not frame.timestamp_ns:
            frame = frame.replace(timestamp_ns=time_ns, clock="ros")
        return frame.replace(sequence=self._sequence)


@cache
def _typestore() -> Any:
    typesys = import_extra("rosbags.typesys", extra="ros")
    store = typesys.get_typestore(typesys.Stores.LATEST)
    for name, definition in _VENDOR_TYPES.items():
        store.register(typesys.get_types_from_msg(definition, name))
    return store
