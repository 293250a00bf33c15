"""From ROS messages to frames. Those of rosbags, rclpy and rospy all do."""

from typing import Any

import numpy as np

import streamgeo as sg
from streamgeo.stream import options

_FIELD_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8"), 1))
DEPTH_ENCODINGS = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}
_SCALARS = {*"xyz", "rgb", "rgba", "normal_x", "normal_y", "normal_z", "time_sec", "time_nsec"}
_MOST_OVERLAP = 4
_LENSES = {
    "plumb_bob": "brown_conrady",
    "rational_polynomial": "brown_conrady",
    "equidistant": "kannala_brandt4",
}


def from_pointcloud2(message: Any, *, sequence: int = 0) -> sg.Frame:
    """The points of a `sensor_msgs/PointCloud2` in any layout, less NaN and those at the origin.

    Every other field becomes an attribute of its name, but for `rgb` (as `colors`) and `normal_x`,
    `normal_y`, `normal_z` (as `normals`). A per-point time also gives `time`, in seconds after the
    header's stamp.
    """
    fields = _fields(message)
    if not fields.keys() >= {"x", "y", "z"}:
        if message.width * message.height:
            raise sg.InputError(f"The PointCloud2 needs fields x, y and z, and has {list(fields)}.")
        fields = dict.fromkeys("xyz", np.empty(0, np.float32))
    x, y, z = (fields.pop(axis) for axis in "xyz")
    index = np.flatnonzero((x != 0) | (y != 0) | (z != 0))
    if (packed := fields.get("rgb", fields.get("rgba"))) is not None and packed.itemsize == 4:
        fields["colors"] = packed.view("u4").astype("<u4").view("u1").reshape(-1, 4)[:, 2::-1]
        fields.pop("rgb" if "rgb" in fields else "rgba")
    if fields.keys() >= {"normal_x", "normal_y", "normal_z"}:
        fields["normals"] = np.stack([fields.pop(f"normal_{axis}") for axis in "xyz"], axis=1)
    attrs = {name: values.take(index, 0) for name, values in fields.items()}
    stamped = header_fields(message.header, "unknown")
    if len(index) and (time := _point_times(attrs, stamped["timestamp_ns"] or 0)) is not None:
        attrs["time"] = time.astype(np.float32)
    return sg.Frame(
        np.stack([x, y, z], axis=1).take(index, 0),
        attrs,
        index=index,
        sequence=sequence,
        info={"width": int(message.width), "height": int(message.height)},
        **stamped,
    )


def from_depth_image(
    image: Any,
    camera_info: Any,
    *,
    rectified: bool = False,
    depth_unit: float = 0.001,
    sequence: int = 0,
) -> sg.Frame:
    """The points of a depth `sensor_msgs/Image`, through its `sensor_msgs/CameraInfo`.

    Args:
        rectified: Whether the lens distortion is already out of the image.
        depth_unit: Metres a step in a 16-bit image. A float image is in metres.
    """
    kind = DEPTH_ENCODINGS[options.choice("The image's encoding", image.encoding, DEPTH_ENCODINGS)]
    depth = _view(image, kind, 0, (image.step, np.dtype(kind).itemsize))
    intrinsics = _intrinsics(camera_info, rectified, depth_unit)
    if (image.height, image.width) != (intrinsics.height, intrinsics.width):
        raise sg.InputError(
            f"The depth image is {image.width}x{image.height}, but its CameraInfo is for "
            f"{intrinsics.width}x{intrinsics.height}. Use the CameraInfo of this image's topic."
        )
    fields = {"sequence": sequence, **header_fields(image.header, "depth")}
    if kind == "u2":
        return sg.from_depth(depth.reshape(image.height, image.width), intrinsics, **fields)
    index = np.flatnonzero(depth > 0)
    z = depth.take(index)[:, None]
    with np.errstate(invalid="ignore"):  # An infinite depth on the axis; the frame drops it.
        points = np.hstack([intrinsics.rays().reshape(-1, 2)[index] * z, z], dtype=np.float32)
    return sg.Frame(points, index=index, **fields)


def header_fields(header: Any, kind: str) -> dict[str, Any]:
    """The `timestamp_ns`, `clock` and `sensor` of a frame, from its message's header."""
    stamp_ns = nanoseconds(header.stamp)
    # ROS names a camera's coordinates (y down) this way.
    up = (0, -1, 0) if header.frame_id.endswith("optical_frame") else None
    return {
        "timestamp_ns": stamp_ns,
        # A stamp from before 2001 counts from some sensor's boot, or a simulation's start.
        "clock": "ros" if stamp_ns > 10**18 else "ros, since start",
        "sensor": sg.Sensor(kind=kind, coordinate_frame=header.frame_id or "sensor", up=up),
    }


def nanoseconds(stamp: Any) -> int:
    if hasattr(stamp, "nanosec"):
        return int(stamp.sec) * 10**9 + int(stamp.nanosec)
    return stamp.to_nsec()


def _fields(message: Any) -> dict[str, Any]:
    """(N,) or (N, count) values by name, less padding."""
    fields, taken = {}, 0
    for field in message.fields:
        if field.name in ("", "_"):
            continue
        kind = _FIELD_TYPES[options.choice(f"{field.name}'s type", field.datatype, _FIELD_TYPES)]
        size, count = np.dtype(kind).itemsize, max(field.count, 1)
        if field.offset + size * count > message.point_step:
            raise sg.InputError(f"The PointCloud2's field {field.name} runs past its point_step.")
        if count > 1 and field.name.lower() in _SCALARS:
            raise sg.InputError(f"The PointCloud2's field {field.name} has {count} values, not 1.")
        # A field may have a second name, but more would multiply the memory that a message takes.
        if (taken := taken + size * count) > _MOST_OVERLAP * message.point_step:
            raise sg.InputError("The PointCloud2's fields lie on top of one another.")
        # Some drivers leave row_step at 0.
        row_step = max(message.row_step, message.width * message.point_step)
        values = _view(message, kind, field.offset, (row_step, message.point_step), count)
        name = field.name.lower() if field.name in ("X", "Y", "Z") else field.name
        fields[name] = values[:, 0] if count == 1 else values
    return fields


def _view(message: Any, kind: str, offset: int, strides: tuple[int, int], count: int = 1) -> Any:
    """(height * width, count) values from the message's `data`, in this machine's byte order."""
    shape = (message.height, message.width, count)
    if 0 in shape:
        return np.empty((0, count), kind)
    dtype = np.dtype(kind).newbyteorder(">" if message.is_bigendian else "<")
    # NumPy's own check of the size can overflow, and lets rows share their bytes.
    row_bytes = (message.width - 1) * strides[1] + offset + count * dtype.itemsize
    size = memoryview(message.data).nbytes
    if strides[0] < row_bytes or (message.height - 1) * strides[0] + row_bytes > size:
        raise sg.InputError(
            f"The message's {size} bytes of data, at {strides[0]} a row, are too few for its "
            f"{shape[0]} rows of {shape[1]}."
        )
    values = np.ndarray(shape, dtype, message.data, offset, (*strides, dtype.itemsize))
    return values.astype(kind).reshape(-1, count)


def _point_times(attrs: dict[str, Any], stamp_ns: int) -> Any:
    """Seconds after `stamp_ns`, from the field that one of the usual drivers writes; or None."""
    if attrs.keys() >= {"time_sec", "time_nsec"}:
        seconds = attrs["time_sec"] - np.float64(stamp_ns // 10**9)
        seconds += (attrs["time_nsec"] - np.float64(stamp_ns % 10**9)) / 1e9
        return seconds if abs(seconds).max() < 60 else None
    for name in ("time", "t", "offset_time", "timestamp", "time_stamp"):
        if name in attrs and attrs[name].ndim == 1:
            values = attrs[name].astype(np.float64)
            # Whole numbers are nanoseconds. Floats are seconds, or from Livox nanoseconds.
            if attrs[name].dtype.kind != "f" or values.max() > 1e15:
                values /= 1e9
            for seconds in (values - stamp_ns / 1e9, values):
                if abs(seconds).max() < 1:
                    return seconds
    return None


def _intrinsics(info: Any, rectified: bool, depth_unit: float) -> sg.Intrinsics:
    # ROS 2 has the names in lower case.
    d, k, p = (getattr(info, name if hasattr(info, name) else name.upper()) for name in "dkp")
    rectified = rectified and p[0] > 0
    fx, cx, fy, cy = (p[0], p[2], p[5], p[6]) if rectified else (k[0], k[2], k[4], k[5])
    distortion = "none"
    if not rectified and any(d):
        distortion = _LENSES[options.choice("distortion_model", info.distortion_model, _LENSES)]
    return sg.Intrinsics(
        width=info.width,
        height=info.height,
        fx=fx,
        fy=fy,
        cx=cx,
        cy=cy,
        depth_unit=depth_unit,
        distortion=distortion,
        coefficients=() if distortion == "none" else tuple(d),
    )
