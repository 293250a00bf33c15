"""Turning frames into the bytes of a ROS 2 bag, as one MCAP file."""

import streamgeo as sg
from streamgeo_drivers.ros import exact, publishing
from streamgeo_drivers.ros.cdr import Parts
from streamgeo_drivers.ros.chunks import McapLayout

_TYPES = {
    "/tf": "tf2_msgs/msg/TFMessage",
    exact.TOPIC: exact.TYPE,
    exact.CLOUD_TOPIC: "sensor_msgs/msg/PointCloud2",
    "/detections": "vision_msgs/msg/Detection3DArray",
    "/markers": "visualization_msgs/msg/MarkerArray",
}


class BagEncoder:
    """Gives a bag's bytes a frame at a time. Each frame is a whole chunk, readable by itself."""

    def __init__(self) -> None:
        self._layout = McapLayout(_TYPES)
        self._time_ns: int | None = None
        self._shift_ns, self._has_objects = 0, False

    def add(self, frame: sg.Frame) -> Parts:
        """Encode the frame's messages."""
        stamp, time_ns = self._times(frame)
        columns, messages = publishing.columns_of(frame), {}
        if frame.pose is not None:
            messages["/tf"] = [publishing.to_tf(frame, stamp_ns=stamp)]
        messages[exact.TOPIC] = exact.pack(frame, columns, stamp).parts
        messages[exact.CLOUD_TOPIC] = publishing.pack_cloud(frame, columns, stamp).parts
        self._has_objects |= "object" in frame.attrs
        if self._has_objects:
            obstacles = sg.viewer.ObstacleTable.of(frame)
            messages["/detections"] = [publishing.pack_detections(frame, obstacles, stamp)]
            messages["/markers"] = [publishing.pack_markers(frame, obstacles, stamp)]
        return self._layout.chunk(messages, time_ns, stamp, frame.sequence)

    def finish(self) -> Parts:
        """Encode the index that ends the file."""
        return self._layout.end()

    def _times(self, frame: sg.Frame) -> tuple[int, int]:
        """Choose the frame's stamp, and its time in the bag, which rises so that order is kept."""
        period = 10**9 // (30 if frame.sensor.kind == "depth" else 10)
        following = period if self._time_ns is None else self._time_ns + period
        stamp = frame.timestamp_ns
        if stamp is None or not 0 <= stamp <= publishing.LAST_STAMP_NS:
            self._time_ns = following
            return following, following
        if self._time_ns is not None and stamp + self._shift_ns <= self._time_ns:
            self._shift_ns = following - stamp
        self._time_ns = stamp + self._shift_ns
        return stamp, self._time_ns
