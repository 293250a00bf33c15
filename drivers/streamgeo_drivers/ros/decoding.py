"""From a message's bytes to an object with its fields."""

import re
import struct
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from streamgeo.stream import import_extra
from streamgeo_drivers.ros.storage import Channel

Decoder = Callable[[bytes], Any]

LIVOX_POINT = np.dtype(
    [
        ("offset_time", "<u4"),
        *((axis, "<f4") for axis in "xyz"),
        *((name, "u1") for name in ("reflectivity", "tag", "line")),
    ]
)
_LIVOX_MESSAGES = {
    "CustomPoint": "uint32 offset_time\nfloat32 x\nfloat32 y\nfloat32 z\n"
    "uint8 reflectivity\nuint8 tag\nuint8 line",
    "CustomMsg": "std_msgs/Header header\nuint64 timebase\nuint32 point_num\nuint8 lidar_id\n"
    "uint8[3] rsvd\nCustomPoint[] points",
}
# ROS 2 bags from before Iron do not hold the definitions of their messages.
_VENDOR_TYPES = {
    "velodyne_msgs/msg/VelodynePacket": "builtin_interfaces/Time stamp\nuint8[1206] data",
    "velodyne_msgs/msg/VelodyneScan": "std_msgs/Header header\nVelodynePacket[] packets",
    "ouster_msgs/msg/PacketMsg": "uint8[] buf",
    "ouster_sensor_msgs/msg/PacketMsg": "uint8[] buf",
    **{
        f"{package}/msg/{name}": definition
        for package in ("livox_ros_driver", "livox_ros_driver2", "livox_interfaces")
        for name, definition in _LIVOX_MESSAGES.items()
    },
}
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_LITTLE_ENDIAN_CDR = b"\0\1"


@lru_cache(maxsize=64)
def decoder(channel: Channel) -> Decoder:
    """Build the function that decodes a channel's messages.

    Each channel has its own types, so that one with an unreadable definition spoils no other.
    """
    if channel.encoding not in ("ros1", "cdr"):
        raise ValueError(f"its {channel.type} messages are {channel.encoding}, not ROS's")
    store, is_cdr = _types(channel), channel.encoding == "cdr"
    deserialize = store.deserialize_cdr if is_cdr else store.deserialize_ros1
    decode: Decoder = partial(deserialize, typename=channel.type)
    if is_livox(channel.type):
        decode = partial(_decode_livox, decode, is_cdr)
    return (lambda raw: decode(_decompressed(raw))) if is_cdr else decode


def is_livox(message_type: str) -> bool:
    """Tell whether a type is a Livox driver's `CustomMsg`."""
    return message_type.startswith("livox") and message_type.endswith("/CustomMsg")


def _types(channel: Channel) -> Any:
    typesys = import_extra("rosbags.typesys", extra="ros")
    is_standard = channel.encoding == "cdr" and channel.type.startswith("sensor_msgs/")
    if is_standard or not channel.definition:
        return _known_types()
    store = typesys.get_typestore(typesys.Stores.EMPTY)
    if idl_files := re.split(r"={80}\nIDL: .*\n", channel.definition)[1:]:
        for text in idl_files:
            store.register(typesys.get_types_from_idl(text))
    else:
        store.register(typesys.get_types_from_msg(channel.definition, channel.type))
    return store


@cache
def _known_types() -> Any:
    typesys = import_extra("rosbags.typesys", extra="ros")
    store = typesys.get_typestore(typesys.Stores.LATEST)
    for name, definition in _VENDOR_TYPES.items():
        store.register(typesys.get_types_from_msg(definition, name))
    return store


def _decompressed(raw: bytes) -> bytes:
    """Undo `ros2 bag record --compression-mode message`. Plain CDR starts with a zero."""
    if raw[:4] != _ZSTD_MAGIC:
        return raw
    return import_extra("zstandard", extra="ros").ZstdDecompressor().decompress(raw)


def _decode_livox(decode: Decoder, is_cdr: bool, raw: bytes) -> Any:
    """Decode a `CustomMsg` with its points as one `LIVOX_POINT` array, not an object for each."""
    # In both encodings the length of frame_id is at byte 12, and 16 bytes lie between the header
    # and the length of the points. CDR aligns them to 8, counting from byte 4, and each point to 4.
    header_end = 16 + struct.unpack_from("<I", raw, 12)[0]
    start = header_end + ((4 - header_end) % 8 if is_cdr else 0) + 20
    count, step = int.from_bytes(raw[start - 4 : start], "little"), LIVOX_POINT.itemsize + is_cdr
    if (is_cdr and raw[:2] != _LITTLE_ENDIAN_CDR) or abs(len(raw) - start - count * step) > 3:
        return decode(raw)
    message = decode(bytes(raw[: start - 4]) + bytes(4))
    message.points = np.ndarray(count, LIVOX_POINT, raw, start, (step,))
    return message
