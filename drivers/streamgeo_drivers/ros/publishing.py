"""From frames to ROS 2 messages, as the serialised bytes that an rclpy publisher takes.

Nothing here needs ROS. For a message object, call `rclpy.serialization.deserialize_message`.
"""

import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

import streamgeo as sg
from streamgeo.stream import options
from streamgeo_drivers.ros.cdr import Message, header_field, text_field

Columns = dict[str, NDArray[Any]]

WORLD = "world"
LAST_STAMP_NS = 2**31 * 10**9 - 1

_DATATYPES = {kind: n for n, kind in enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"), 1)}
_NORMALS = ("normal_x", "normal_y", "normal_z")
_ARROW, _CUBE, _TEXT = 0, 1, 9
_ADD, _DELETE_ALL = 0, 3
_UNTURNED = (0.0, 0.0, 0.0, 1.0)
_NO_COVARIANCE = bytes(36 * 8)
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
    columns = dict(zip("xyz", frame.points.detach().cpu().numpy().T, strict=True))
    for name, tensor in frame.attrs.items():
        tensor = tensor.detach().cpu()
        is_half = tensor.is_floating_point() and tensor.element_size() < 4
        values = (tensor.float() if is_half else tensor).numpy()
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
    rows = np.zeros(len(frame), np.dtype([("", kind) for kind in kinds], align=True))
    message = Message().words(header_field(stamp_ns, frame.sensor.coordinate_frame))
    message.put("I", 1, len(frame), len(columns))
    slots: Any = rows.dtype.fields
    for slot, (name, values) in zip(slots, columns.items(), strict=True):
        rows[slot] = values
        offset, datatype = slots[slot][1], _DATATYPES[values.dtype.str[1:]]
        message.words(text_field(name)).put("I", offset).put("B", datatype).put("I", 1)
    if rows.nbytes >= 2**32 - 2**16:
        raise sg.InputError(
            f"{len(frame):,} points are past the 4 GB of a PointCloud2. Use ops.voxel_downsample."
        )
    message.put("?", False).put("I", rows.itemsize, rows.nbytes).blob(rows.view(np.uint8))
    return message.put("?", True)


def to_tf(frame: sg.Frame, *, parent: str = WORLD, stamp_ns: int | None = None) -> bytes:
    """Serialise a frame's pose as a `tf2_msgs/TFMessage`, which is empty if it has none.

    The child is the points' coordinate frame, or "sensor" for points that are in `parent` already.
    """
    if _checked(frame).pose is None:
        return bytes(Message().put("I", 0))
    pose, child = np.asarray(frame.pose), frame.sensor.coordinate_frame
    if child == parent:
        pose, child = pose @ frame.sensor.pose, "sensor"
    message = Message().put("I", 1).words(header_field(_stamp(frame, stamp_ns), parent))
    message.words(text_field(child))
    return bytes(message.put("d", *pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat()))


def to_detections(frame: sg.Frame, *, stamp_ns: int | None = None) -> bytes:
    """Serialise a frame's objects as a `vision_msgs/Detection3DArray`.

    `id` is the track's, or empty. A classified object has one result: its label, which may be
    "unknown", and the probability of its likeliest class.
    """
    return pack_detections(frame, sg.viewer.obstacles_of(_checked(frame)), _stamp(frame, stamp_ns))


def pack_detections(frame: sg.Frame, obstacles: Sequence[Any], stamp_ns: int) -> bytes:
    """Serialise the Detection3DArray of a frame's `viewer.obstacles_of`."""
    header, answers = (
        header_field(stamp_ns, frame.sensor.coordinate_frame),
        frame.object_predictions,
    )
    message = Message().words(header).put("I", len(obstacles))
    for one, pose in zip(obstacles, _poses(obstacles), strict=True):
        message.words(header).put("I", 1 if answers else 0)
        if answers:
            score = max(answers[one.number].probabilities.tolist())
            message.words(text_field(one.kind)).put("d", score, *pose).words(_NO_COVARIANCE)
        message.put("d", *pose, *one.size.tolist())
        message.words(text_field("" if one.track is None else str(one.track)))
    return bytes(message)


def to_markers(frame: sg.Frame, *, stamp_ns: int | None = None) -> bytes:
    """Serialise a frame's objects as a `visualization_msgs/MarkerArray` that replaces the last.

    Its namespaces are "boxes", "labels" for known classes, and "velocities", a second long.
    """
    return pack_markers(frame, sg.viewer.obstacles_of(_checked(frame)), _stamp(frame, stamp_ns))


def pack_markers(frame: sg.Frame, obstacles: Sequence[Any], stamp_ns: int) -> bytes:
    """Serialise the MarkerArray of a frame's `viewer.obstacles_of`."""
    # Namespace, id, type, action, pose and scale, colour, and text.
    markers: list[Any] = [("", 0, 0, _DELETE_ALL, (0, 0, 0, *_UNTURNED, 0, 0, 0), (0,) * 4, "")]
    for one, pose in zip(obstacles, _poses(obstacles), strict=True):
        rgb, size = [level / 255 for level in one.color], one.size.tolist()
        # RViz refuses a scale of zero, which a flat thing has.
        solid = [max(side, 1e-3) for side in size]
        markers.append(("boxes", one.number, _CUBE, _ADD, (*pose, *solid), (*rgb, 0.4), ""))
        if one.is_named:
            letters = min(max(max(size) / 4, 0.03), 0.6)
            place = (*one.top(frame.sensor.up).tolist(), *_UNTURNED, letters, letters, letters)
            markers.append(("labels", one.number, _TEXT, _ADD, place, (1, 1, 1, 1), one.text))
        if one.is_moving:
            arrow = (*pose[:3], *_pointing(*one.velocity.tolist()), one.speed, 0.15, 0.15)
            markers.append(("velocities", one.number, _ARROW, _ADD, arrow, (*rgb, 1), ""))
    message = Message().put("I", len(markers))
    header = header_field(stamp_ns, frame.sensor.coordinate_frame)
    for space, number, kind, action, place, color, text in markers:
        message.words(header).words(text_field(space))
        message.put("i", number, kind, action).put("d", *place).put("f", *color)
        message.words(_BEFORE_TEXT + text_field(text)).words(_AFTER_TEXT)
    return bytes(message)


def _pointing(x: float, y: float, z: float) -> tuple[float, ...]:
    """Find the quaternion that turns the x axis to a direction, by yaw and pitch."""
    yaw, pitch = math.atan2(y, x) / 2, math.atan2(-z, math.hypot(x, y)) / 2
    cos, sin = math.cos, math.sin
    return (
        -sin(yaw) * sin(pitch),
        cos(yaw) * sin(pitch),
        sin(yaw) * cos(pitch),
        cos(yaw) * cos(pitch),
    )


def _poses(obstacles: Sequence[Any]) -> list[list[float]]:
    """List each box's x, y and z, and its quaternion's x, y, z and w."""
    if not obstacles:
        return []
    turns = Rotation.from_matrix(np.array([one.rotation for one in obstacles])).as_quat()
    return np.hstack([[one.center for one in obstacles], turns]).tolist()


def _checked(frame: sg.Frame) -> sg.Frame:
    if not isinstance(frame, sg.Frame):
        raise sg.InputError(f"frame must be an sg.Frame, not {type(frame).__name__}.")
    return frame


def _stamp(frame: sg.Frame, stamp_ns: int | None) -> int:
    stamp_ns = frame.timestamp_ns or 0 if stamp_ns is None else stamp_ns
    return options.integer("stamp_ns", stamp_ns, least=0, most=LAST_STAMP_NS)
