"""From frames to ROS 2 messages, as the serialised bytes that an rclpy publisher takes.

Nothing here needs ROS. For a message object, call `rclpy.serialization.deserialize_message`.
"""

import struct
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

import streamgeo as sg
from streamgeo.stream import options
from streamgeo_drivers.ros.cdr import Message, header_field, padded, row_bytes, text_field

Columns = dict[str, NDArray[Any]]

WORLD = "world"
LAST_STAMP_NS = 2**31 * 10**9 - 1

_DATATYPES = {kind: n for n, kind in enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"), 1)}
_NORMALS = ("normal_x", "normal_y", "normal_z")
_ARROW, _CUBE, _TEXT = 0, 1, 9
_ADD, _DELETE_ALL = 0, 3
_UNTURNED = (0.0, 0.0, 0.0, 1.0)
# A marker's fields from its lifetime to its text, and those after its text, all empty.
_EMPTY_TEXT = (1, 0)
_BEFORE_TEXT = struct.pack(
    "<15I", 0, 0, 0, 0, 0, *_EMPTY_TEXT, 0, 0, *_EMPTY_TEXT, *_EMPTY_TEXT, 0, 0
)
_AFTER_TEXT = struct.pack("<5I?", *_EMPTY_TEXT, *_EMPTY_TEXT, 0, False)


def to_pointcloud2(frame: sg.Frame, *, stamp_ns: int | None = None) -> bytes:
    """Serialise a frame as a `sensor_msgs/PointCloud2` of one row.

    Each attribute of one number a point becomes a field, `colors` becomes `rgb`, and `normals`
    becomes `normal_x` and so on. float64 points stay so.

    Args:
        stamp_ns: In place of the frame's timestamp, as for a sensor that counts from its boot.
    """
    return bytes(pack_cloud(_checked(frame), columns_of(frame), _stamp(frame, stamp_ns)))


def columns_of(frame: sg.Frame) -> Columns:
    """Make the (N,) values of each field of the frame's PointCloud2, in types that it can hold."""
    columns = dict(zip("xyz", frame.points.numpy(force=True).T, strict=True))
    for name, tensor in frame.attrs.items():
        is_half = tensor.is_floating_point() and tensor.element_size() < 4
        values = (tensor.float() if is_half else tensor).numpy(force=True)
        if name == "colors" and values.shape[1:] in ((3,), (4,)):
            packed = np.zeros((len(frame), 4), np.uint8)
            packed[:, 2::-1] = sg.viewer.colorize(frame, "colors")
            columns["rgb"] = packed.view("<f4")[:, 0]
        elif name == "normals":
            columns |= dict(zip(_NORMALS, values.astype(np.float32, copy=False).T, strict=True))
        elif values.ndim == 1 and name not in columns and values.dtype.kind in "biuf":
            columns[name] = _narrowed(values)
    return columns


def _narrowed(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.str[1:] in _DATATYPES:
        return values
    narrow = values.astype(np.uint8 if values.dtype == bool else np.int32)
    return narrow if np.array_equal(narrow, values) else values.astype(np.float64)


def pack_cloud(frame: sg.Frame, columns: Columns, stamp_ns: int) -> Message:
    """Serialise the PointCloud2 that has these `columns`."""
    kinds = [values.dtype.newbyteorder("<") for values in columns.values()]
    layout = np.dtype([("", kind) for kind in kinds], align=True)
    if len(frame) * layout.itemsize >= 2**32 - 2**16:
        raise sg.InputError(
            f"{len(frame):,} points are past the 4 GB of a PointCloud2. Use ops.voxel_downsample."
        )
    message = Message().words(header_field(stamp_ns, frame.sensor.coordinate_frame))
    message.put("I", 1, len(frame), len(columns))
    slots: Any = layout.fields
    for (name, values), (_, offset) in zip(columns.items(), slots.values(), strict=True):
        datatype = _DATATYPES[values.dtype.str[1:]]
        message.words(text_field(name)).words(struct.pack("<IB3xI", offset, datatype, 1))
    if len(columns) == 3:  # Bare points are their own rows.
        rows = np.ascontiguousarray(frame.points.numpy(force=True), kinds[0]).ravel()
    else:
        rows = np.zeros(len(frame), layout)
        for slot, values in zip(slots, columns.values(), strict=True):
            rows[slot] = values
    message.put("?", False).put("I", layout.itemsize, rows.nbytes).blob(rows.view(np.uint8))
    return message.put("?", True)


def to_tf(frame: sg.Frame, *, parent: str = WORLD, stamp_ns: int | None = None) -> bytes:
    """Serialise a frame's pose as a `tf2_msgs/TFMessage`, empty if it has none or a mirrored one.

    The child is the points' coordinate frame, or "sensor" for points that are in `parent` already.
    """
    if (known := _checked(frame).pose) is None:
        return bytes(Message().put("I", 0))
    pose, child = known.numpy(), frame.sensor.coordinate_frame
    if child == parent:
        pose, child = pose @ frame.sensor.pose, "sensor"
    if np.linalg.det(pose) < 0:  # No quaternion mirrors.
        return bytes(Message().put("I", 0))
    message = Message().put("I", 1).words(header_field(_stamp(frame, stamp_ns), parent))
    message.words(text_field(child))
    return bytes(message.put("d", *pose[:3, 3], *sg.geometry.to_quaternions(pose[None, :3, :3])[0]))


def to_detections(frame: sg.Frame, *, stamp_ns: int | None = None) -> bytes:
    """Serialise a frame's objects as a `vision_msgs/Detection3DArray`.

    `id` is the track's, or empty. A classified object has one result: its label, which may be
    "unknown", and the probability of its likeliest class.
    """
    table = sg.viewer.ObstacleTable.of(_checked(frame))
    return pack_detections(frame, table, _stamp(frame, stamp_ns))


def pack_detections(frame: sg.Frame, table: Any, stamp_ns: int) -> bytes:
    """Serialise the Detection3DArray of a frame's `viewer.ObstacleTable`."""
    header, answers = _header(frame, stamp_ns), frame.object_predictions
    pose = [table.centers, table.quaternions]
    results, heads = [], [header + _word(0)] * len(table)
    if answers:
        scores = [max(answers[number].probabilities.tolist()) for number in table.numbers]
        results = [scores, *pose, np.zeros((len(table), 36))]
        start = header + _word(1)
        heads = [start + text_field(kind) for kind in table.kinds]
    ids = [text_field("" if track is None else str(track)) for track in table.tracks]
    doubles = np.column_stack([*results, *pose, table.sizes])
    return bytes(Message().words(header).put("I", len(table)).structs(heads, doubles, ids))


def to_markers(frame: sg.Frame, *, stamp_ns: int | None = None) -> bytes:
    """Serialise a frame's objects as a `visualization_msgs/MarkerArray` that replaces the last.

    Its namespaces are "boxes", "labels" for known classes, and "velocities", a second long.
    """
    return pack_markers(frame, sg.viewer.ObstacleTable.of(_checked(frame)), _stamp(frame, stamp_ns))


def pack_markers(frame: sg.Frame, table: Any, stamp_ns: int) -> bytes:
    """Serialise the MarkerArray of a frame's `viewer.ObstacleTable`."""
    named, moving = np.flatnonzero(table.is_named), np.flatnonzero(table.is_moving)
    message = Message().put("I", 1 + len(table) + len(named) + len(moving))
    header, numbers, rgb = _header(frame, stamp_ns), np.array(table.numbers), table.rgb / 255

    def add(space: str, ids: Any, kind: int, place: Any, color: Any, texts: Any = ()) -> None:
        """Add markers, from their position, orientation and scale, and their colour and alpha."""
        doubles, rgba = np.empty((len(ids), 10)), np.empty((len(ids), 4))
        doubles[:, :3], doubles[:, 3:7], doubles[:, 7:] = place
        rgba[:, :3], rgba[:, 3] = color
        start, end = header + padded(text_field(space)), _word(kind) + _word(_ADD)
        heads = [start + number + end for number in row_bytes(ids[:, None], "<i4")]
        ends = [*map(_marker_end, texts)] or [_marker_end("")] * len(ids)
        message.structs(heads, doubles, map(bytes.__add__, row_bytes(rgba, "<f4"), ends))

    message.words(header).words(text_field("")).put("i", 0, 0, _DELETE_ALL)
    message.put("d", 0, 0, 0, *_UNTURNED, 0, 0, 0).put("f", 0, 0, 0, 0).words(_marker_end(""))
    # RViz refuses a scale of zero, which a flat thing has.
    solid = np.maximum(table.sizes, 1e-3)
    add("boxes", numbers, _CUBE, (table.centers, table.quaternions, solid), (rgb, 0.4))
    letters = (table.sizes[named].max(axis=1, keepdims=True) / 4).clip(0.03, 0.6)
    tops, texts = table.tops(frame.sensor.up)[named], [table.texts[row] for row in named.tolist()]
    add("labels", numbers[named], _TEXT, (tops, _UNTURNED, letters), (1, 1), texts)
    lengths = table.speeds[moving, None] * (1, 0, 0) + (0, 0.15, 0.15)
    arrows = table.centers[moving], _pointing(table.velocities[moving]), lengths
    add("velocities", numbers[moving], _ARROW, arrows, (rgb[moving], 1))
    return bytes(message)


@lru_cache(maxsize=1024)
def _marker_end(text: str) -> bytes:
    return _BEFORE_TEXT + padded(text_field(text)) + _AFTER_TEXT


def _pointing(directions: NDArray[Any]) -> NDArray[Any]:
    """Find the (M, 4) quaternions that turn the x axis to (M, 3) directions, by yaw and pitch."""
    x, y, z = directions.T
    halves = np.arctan2([y, -z], [x, np.hypot(x, y)]) / 2
    (sin_yaw, sin_pitch), (cos_yaw, cos_pitch) = np.sin(halves), np.cos(halves)
    parts = -sin_yaw * sin_pitch, cos_yaw * sin_pitch, sin_yaw * cos_pitch, cos_yaw * cos_pitch
    return np.array(parts).T


def _header(frame: sg.Frame, stamp_ns: int) -> bytes:
    return padded(header_field(stamp_ns, frame.sensor.coordinate_frame))


def _word(number: int) -> bytes:
    return number.to_bytes(4, "little")


def _checked(frame: sg.Frame) -> sg.Frame:
    if not isinstance(frame, sg.Frame):
        raise sg.InputError(f"frame must be an sg.Frame, not {type(frame).__name__}.")
    return frame


def _stamp(frame: sg.Frame, stamp_ns: int | None) -> int:
    stamp_ns = frame.timestamp_ns or 0 if stamp_ns is None else stamp_ns
    return options.integer("stamp_ns", stamp_ns, least=0, most=LAST_STAMP_NS)
