"""Writing ROS 2's wire format, little-endian CDR, and the definitions of the messages written."""

import re
import struct
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any, Self

import numpy as np

# Pieces of bytes that follow one another.
Parts = list[Any]

_PADDING = [bytes(count) for count in range(8)]

# The fields of each message, as they are from ROS 2 Humble on, with vision_msgs 4.
_FIELDS = {
    "builtin_interfaces/Time": "int32 sec; uint32 nanosec",
    "builtin_interfaces/Duration": "int32 sec; uint32 nanosec",
    "std_msgs/Header": "builtin_interfaces/Time stamp; string frame_id",
    "std_msgs/ColorRGBA": "float32 r; float32 g; float32 b; float32 a",
    "std_msgs/MultiArrayDimension": "string label; uint32 size; uint32 stride",
    "std_msgs/MultiArrayLayout": "std_msgs/MultiArrayDimension[] dim; uint32 data_offset",
    "std_msgs/UInt8MultiArray": "std_msgs/MultiArrayLayout layout; uint8[] data",
    "geometry_msgs/Point": "float64 x; float64 y; float64 z",
    "geometry_msgs/Vector3": "float64 x; float64 y; float64 z",
    "geometry_msgs/Quaternion": "float64 x; float64 y; float64 z; float64 w",
    "geometry_msgs/Pose": "geometry_msgs/Point position; geometry_msgs/Quaternion orientation",
    "geometry_msgs/PoseWithCovariance": "geometry_msgs/Pose pose; float64[36] covariance",
    "geometry_msgs/Transform": "geometry_msgs/Vector3 translation; "
    "geometry_msgs/Quaternion rotation",
    "geometry_msgs/TransformStamped": "std_msgs/Header header; string child_frame_id; "
    "geometry_msgs/Transform transform",
    "tf2_msgs/TFMessage": "geometry_msgs/TransformStamped[] transforms",
    "sensor_msgs/PointField": "string name; uint32 offset; uint8 datatype; uint32 count",
    "sensor_msgs/PointCloud2": "std_msgs/Header header; uint32 height; uint32 width; "
    "sensor_msgs/PointField[] fields; bool is_bigendian; uint32 point_step; uint32 row_step; "
    "uint8[] data; bool is_dense",
    "sensor_msgs/CompressedImage": "std_msgs/Header header; string format; uint8[] data",
    "vision_msgs/ObjectHypothesis": "string class_id; float64 score",
    "vision_msgs/ObjectHypothesisWithPose": "vision_msgs/ObjectHypothesis hypothesis; "
    "geometry_msgs/PoseWithCovariance pose",
    "vision_msgs/BoundingBox3D": "geometry_msgs/Pose center; geometry_msgs/Vector3 size",
    "vision_msgs/Detection3D": "std_msgs/Header header; "
    "vision_msgs/ObjectHypothesisWithPose[] results; vision_msgs/BoundingBox3D bbox; string id",
    "vision_msgs/Detection3DArray": "std_msgs/Header header; vision_msgs/Detection3D[] detections",
    "visualization_msgs/UVCoordinate": "float32 u; float32 v",
    "visualization_msgs/MeshFile": "string filename; uint8[] data",
    "visualization_msgs/Marker": "std_msgs/Header header; string ns; int32 id; int32 type; "
    "int32 action; geometry_msgs/Pose pose; geometry_msgs/Vector3 scale; "
    "std_msgs/ColorRGBA color; builtin_interfaces/Duration lifetime; bool frame_locked; "
    "geometry_msgs/Point[] points; std_msgs/ColorRGBA[] colors; string texture_resource; "
    "sensor_msgs/CompressedImage texture; visualization_msgs/UVCoordinate[] uv_coordinates; "
    "string text; string mesh_resource; visualization_msgs/MeshFile mesh_file; "
    "bool mesh_use_embedded_materials",
    "visualization_msgs/MarkerArray": "visualization_msgs/Marker[] markers",
}


def definition(message_type: str) -> str:
    """Write the .msg text of a type such as "tf2_msgs/msg/TFMessage", and of those in it."""
    names = [message_type.replace("/msg/", "/")]
    for name in names:
        used = dict.fromkeys(re.findall(r"\w+/\w+", _FIELDS[name]))
        names += [inner for inner in used if inner not in names]
    first, *rest = (_FIELDS[name].replace("; ", "\n") + "\n" for name in names)
    held = zip(names[1:], rest, strict=True)
    return first + "".join(f"{'=' * 80}\nMSG: {name}\n{text}" for name, text in held)


class Message:
    """One message, written field by field. Each value is aligned to its own size."""

    def __init__(self) -> None:
        self._done: Parts = []
        self._data = bytearray(b"\0\1\0\0")
        # Those four bytes name the encoding, and do not count towards alignment.
        self._start = -4

    @property
    def parts(self) -> Parts:
        """Its bytes, without joining them."""
        return [*self._done, self._data]

    def put(self, code: str, *values: Any) -> Self:
        """Add numbers that all have the `struct` type `code`."""
        pack, size = _packer(code, len(values))
        self._data += bytes(-(self._start + len(self._data)) % size) + pack(*values)
        return self

    def words(self, data: bytes) -> Self:
        """Add fields of at most four bytes each, as `text_field` and `header_field` give them."""
        self._data += bytes(-(self._start + len(self._data)) % 4) + data
        return self

    def structs(self, heads: Iterable[bytes], doubles: Any, tails: Iterable[bytes]) -> Self:
        """Add M structs, each of some `words`, a row of (M, K) float64, and more `words`."""
        data, start = self._data, self._start
        for head, row, tail in zip(heads, row_bytes(doubles, "<f8"), tails, strict=True):
            data += _PADDING[-(start + len(data)) % 4] + head
            data += _PADDING[-(start + len(data)) % 8] + row + tail
        return self

    def blob(self, data: Any) -> Self:
        """Add a `uint8[]`, from contiguous bytes that are not copied."""
        self.put("I", len(data))
        self._start += len(self._data) + len(data)
        self._done += [self._data, memoryview(data)]
        self._data = bytearray()
        return self

    def __bytes__(self) -> bytes:
        return b"".join(self.parts)


def row_bytes(values: Any, dtype: str) -> list[bytes]:
    """Encode each row of (M, K) values."""
    table = np.ascontiguousarray(values, dtype)
    return table.view(f"V{table.shape[1] * table.itemsize}")[:, 0].tolist()


# Classes, ids and labels come again in frame after frame.
@lru_cache(maxsize=4096)
def text_field(text: str) -> bytes:
    """Encode a `string`. One cannot hold a zero byte."""
    data = text.replace("\0", "\\0").encode(errors="backslashreplace") + b"\0"
    return len(data).to_bytes(4, "little") + data


def padded(words: bytes) -> bytes:
    """Fill up the last of some words, for another to follow."""
    return words + _PADDING[-len(words) % 4]


def header_field(stamp_ns: int, frame_id: str) -> bytes:
    """Encode a `std_msgs/Header`."""
    return struct.pack("<iI", *divmod(stamp_ns, 10**9)) + text_field(frame_id)


@cache
def _packer(code: str, count: int) -> tuple[Any, int]:
    return struct.Struct(f"<{count}{code}").pack, struct.calcsize(f"<{code}")
