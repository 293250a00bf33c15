"""From ROS point clouds to frames. Those of rosbags, rclpy and rospy all do."""

from operator import attrgetter
from typing import Any

import numpy as np

import streamgeo as sg
from streamgeo.geometry import recognize_sensor, with_sensor
from streamgeo.stream import options
from streamgeo_drivers.ros.decoding import LIVOX_POINT
from streamgeo_drivers.ros.times import point_times, repair_times

_FIELD_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8"), 1))
_SCALARS = {*"xyz", "rgb", "rgba", "normal_x", "normal_y", "normal_z", "time_sec", "time_nsec"}
_MOST_OVERLAP = 4


def from_pointcloud2(
    message: Any, *, sequence: int = 0, sensor: sg.Sensor | str | None = None
) -> sg.Frame:
    """Make a frame of a `sensor_msgs/PointCloud2` in any layout, less NaN and points at the origin.

    Every other field becomes an attribute of its name, but for `rgb` (as `colors`) and `normal_x`,
    `normal_y`, `normal_z` (as `normals`). A per-point time also gives `time`, in seconds after the
    header's stamp.

    Args:
        sensor: "lidar", "depth" or an `sg.Sensor`. By default it is recognised from the cloud.
    """
    fields = fields_of(message)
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
    if len(index) and (time := point_times(attrs, stamped["timestamp_ns"] or 0)) is not None:
        attrs["time"] = time.astype(np.float32)
    frame = sg.Frame(
        np.stack([x, y, z], axis=1).take(index, 0),
        attrs,
        index=index,
        sequence=sequence,
        info={"width": int(message.width), "height": int(message.height)},
        **stamped,
    )
    if not isinstance(sensor, sg.Sensor):
        frame = frame.replace(sensor=recognize_sensor(frame, guess=True))
    return with_sensor(frame, sensor)


def from_livox(message: Any, *, sequence: int = 0) -> sg.Frame:
    """Make a frame of a Livox driver's `CustomMsg`, less the points at the origin.

    Its attributes are `intensity` (the reflectivity), `ring` (the line), `tag` and `time`.
    """
    points = message.points
    if not isinstance(points, np.ndarray):
        points = np.array(list(map(attrgetter(*LIVOX_POINT.names or ()), points)), LIVOX_POINT)
    xyz = np.stack([points[axis] for axis in "xyz"], axis=1)
    index = np.flatnonzero(xyz.any(axis=1))
    fields = header_fields(message.header, "lidar")
    # Offsets count from timebase, which is on the sensor's own clock if it is far from the stamp.
    lead_ns = int(message.timebase) - fields["timestamp_ns"]
    start = lead_ns / 1e9 if abs(lead_ns) < 10**9 else 0.0
    attrs = {
        "intensity": points["reflectivity"][index].astype(np.float32),
        "ring": points["line"][index].astype(np.int16),
        "tag": points["tag"][index],
        "time": (start + repair_times(points["offset_time"][index] / 1e9)).astype(np.float32),
    }
    return sg.Frame(xyz[index], attrs, index=index, sequence=sequence, **fields)


def header_fields(header: Any, kind: str) -> dict[str, Any]:
    """Read the `timestamp_ns`, `clock` and `sensor` of a frame, from its message's header."""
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
    """Convert a ROS 1 or ROS 2 stamp to nanoseconds."""
    if hasattr(stamp, "nanosec"):
        return int(stamp.sec) * 10**9 + int(stamp.nanosec)
    return stamp.to_nsec()


def fields_of(message: Any) -> dict[str, Any]:
    """Read (N,) or (N, count) values by name, without padding."""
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
        values = view(message, kind, field.offset, (row_step, message.point_step), count)
        name = field.name.lower() if field.name in ("X", "Y", "Z") else field.name
        fields[name] = values[:, 0] if count == 1 else values
    return fields


def view(message: Any, kind: str, offset: int, strides: tuple[int, int], count: int = 1) -> Any:
    """Read (height * width, count) values from the message's `data`, in native byte order."""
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
