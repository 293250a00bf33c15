"""Reading a RealSense device, whether a camera or a recording of one."""

import queue
import time
from collections import deque
from contextlib import ExitStack, suppress
from types import ModuleType
from typing import Any

import numpy as np

import streamgeo as sg
from streamgeo.stream import import_extra

_QUEUED_IMAGES = 32
# How many depth images wait for a colour stream that has not begun.
_AWAITING_COLOR = 8


def sdk() -> ModuleType:
    """Import pyrealsense2, or name the extra that installs it."""
    return import_extra("pyrealsense2", extra="realsense")


def describe(device: Any, fact: str) -> str:
    """Read one of the SDK's `camera_info`, such as "name" or "serial_number"."""
    key = getattr(sdk().camera_info, fact)
    return device.get_info(key) if device.supports(key) else "unknown"


def profiles(device: Any, stream: str) -> list[tuple[Any, Any]]:
    """List each (sensor, video profile) that gives "depth" or "color" in a usable format."""
    formats = ("z16",) if stream == "depth" else ("rgb8", "bgr8", "rgba8", "bgra8")
    found = [
        (sensor, profile.as_video_stream_profile())
        for sensor in device.query_sensors()
        for profile in sensor.get_stream_profiles()
        if profile.stream_type().name == stream and profile.format().name in formats
    ]
    return sorted(found, key=lambda pair: not pair[1].is_default())


class Streams:
    """Starts the depth stream, and colour if it is given, and makes frames of what they send.

    Sensors are read directly: the SDK's pipeline drops a depth image that has no colour partner.
    """

    def __init__(self, device: Any, depth: tuple[Any, Any], color: tuple[Any, Any] | None) -> None:
        self._rs = sdk()
        self._name, self._serial = describe(device, "name"), describe(device, "serial_number")
        self._recording: Any = device.as_playback() if device.is_playback() else None
        # Not the SDK's frame_queue: when that is full in playback, it blocks with the GIL held.
        self._queue: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._closed = False
        self._mapper = self._rs.pointcloud() if color else None
        self._color: Any = None
        self._waiting: deque[Any] = deque()
        self._half_period_ms = 500 / (depth[1].fps() or 30)
        self._sensor = depth[0]
        # A D405 takes depth and colour with one sensor.
        by_sensor: dict[str, tuple[Any, list[Any]]] = {}
        for sensor, profile in filter(None, (depth, color)):
            by_sensor.setdefault(sensor.name, (sensor, []))[1].append(profile)
        with ExitStack() as undo:
            for sensor, wanted in by_sensor.values():
                sensor.open(wanted)
                undo.callback(_even_if_unplugged, sensor.close)
                sensor.start(self._receive)
                undo.callback(_even_if_unplugged, sensor.stop)
            self._undo = undo.pop_all()

    def read(self, timeout: float) -> sg.Frame | None:
        """Return the next frame, or None after `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while not self._first_is_ready():
            try:
                image = self._queue.get(timeout=max(deadline - time.monotonic(), 0))
            except queue.Empty:
                return None
            if image.is_depth_frame():
                self._waiting.append(image.as_depth_frame())
            else:
                self._color = image.as_video_frame()
        return self._frame(self._waiting.popleft())

    @property
    def lacks_color(self) -> bool:
        """Whether no colour has come, and every depth image so far still waits for it."""
        return self._color is None and 0 < len(self._waiting) < _AWAITING_COLOR

    def rest(self) -> list[sg.Frame]:
        """Return the frames that still wait for their colour."""
        return [self._frame(self._waiting.popleft()) for _ in range(len(self._waiting))]

    def close(self) -> None:
        """Stop and release the sensors."""
        self._closed = True
        self._undo.close()
        # The SDK keeps the callback, and so this object, where Python's collector cannot see it.
        self._sensor = self._recording = self._color = None
        self._queue, self._waiting = queue.SimpleQueue(), deque()

    def _receive(self, image: Any) -> None:
        """Queue an image, on the SDK's thread. If full, a recording waits and a camera drops it."""
        while self._queue.qsize() >= _QUEUED_IMAGES:
            if self._closed or self._recording is None:
                return
            # At the end of the file the SDK waits only so long for its last images to be taken.
            seconds_left = (
                self._recording.get_duration().total_seconds()
                - self._recording.get_position() / 1e9
            )
            if seconds_left < 0.5:
                break
            time.sleep(0.002)
        # Takes it out of the SDK's pool of 16, which stops the capture when it runs dry.
        image.keep()
        self._queue.put(image)

    def _first_is_ready(self) -> bool:
        if not self._waiting or self._mapper is None:
            return bool(self._waiting)
        if self._color is None:
            return len(self._waiting) > _AWAITING_COLOR
        earliest = self._waiting[0].get_timestamp() - self._half_period_ms
        return self._color.get_timestamp() >= earliest or len(self._waiting) > 1

    def _frame(self, depth: Any) -> sg.Frame:
        lens = depth.get_profile().as_video_stream_profile().get_intrinsics()
        intrinsics = sg.Intrinsics(
            width=lens.width,
            height=lens.height,
            fx=lens.fx,
            fy=lens.fy,
            cx=lens.ppx,
            cy=lens.ppy,
            # The SDK's float32 0.001 is not quite a thousandth.
            depth_unit=float(f"{depth.get_units() or self._unit():.7g}"),
            distortion=lens.model.name,
            coefficients=tuple(lens.coeffs),
        )
        on_device = depth.get_frame_timestamp_domain().name == "hardware_clock"
        return sg.from_depth(
            np.asarray(depth.get_data()),
            intrinsics,
            {} if self._mapper is None else {"colors": self._colors(depth)},
            sensor=sg.Sensor(
                name=f"{self._name} {self._serial}",
                kind="depth",
                coordinate_frame=f"realsense-{self._serial}",
            ),
            sequence=depth.get_frame_number(),
            timestamp_ns=round(depth.get_timestamp() * 1000) * 1000,
            clock=f"realsense-{self._serial} boot" if on_device else "unix",
        )

    def _unit(self) -> float:
        return self._sensor.get_option(self._rs.option.depth_units)

    def _colors(self, depth: Any) -> Any:
        """Sample (H, W, 3) uint8 RGB at each depth pixel; black outside the colour image."""
        shape = (depth.get_height(), depth.get_width(), 3)
        if self._color is None or self._mapper is None:
            return np.zeros(shape, np.uint8)
        self._mapper.map_to(self._color)
        places = np.asarray(self._mapper.calculate(depth).get_texture_coordinates(2))
        image = np.asarray(self._color.get_data())
        order = [2, 1, 0] if self._color.get_profile().format().name[0] == "b" else [0, 1, 2]
        bordered = np.pad(image[..., order], ((1, 1), (1, 1), (0, 0)))
        column, row = (
            (np.nan_to_num(places[:, axis]) * size + 1.5).clip(0, size + 1).astype(np.int32)
            for axis, size in enumerate((image.shape[1], image.shape[0]))
        )
        return bordered.reshape(-1, 3).take(row * bordered.shape[1] + column, 0).reshape(shape)


def _even_if_unplugged(release: Any) -> None:
    with suppress(RuntimeError):
        release()
