"""A live RealSense."""

from typing import Any

from streamgeo import Frame, InputError, SensorError
from streamgeo.stream import options
from streamgeo_drivers.realsense.streams import Streams, describe, profiles, sdk


class RealSense:
    """A RealSense depth camera. Intrinsics, distortion and the depth unit come from the device.

    Args:
        serial: Which camera; needed if there are several.
        width, height, rate: Of the depth stream; by default the camera's own.
        color: Give each point `colors`, from the colour camera.
        preset: One of the camera's visual presets, such as "High Accuracy".
        warmup: How many frames to discard after opening, while the exposure settles.
        sdk_device: A `pyrealsense2.device` to use, such as a `software_device` in a test.
    """

    def __init__(
        self,
        serial: str | None = None,
        *,
        width: int | None = None,
        height: int | None = None,
        rate: int | None = None,
        color: bool = False,
        preset: str | None = None,
        warmup: int = 5,
        sdk_device: Any = None,
    ) -> None:
        self._serial = None if serial is None else str(serial)
        self._mode = [
            None if value is None else options.integer(name, value)
            for name, value in (("width", width), ("height", height), ("rate", rate))
        ]
        self._color = options.choice("color", color, (False, True))
        self._preset, self._sdk_device = preset, sdk_device
        self._warmup = options.integer("warmup", warmup, least=0)

    @staticmethod
    def discover() -> dict[str, str]:
        """The model of each attached camera, by serial number."""
        return {serial: describe(device, "name") for serial, device in _present().items()}

    def check(self) -> None:
        self._find()

    def open(self) -> None:
        device = self._find()
        try:
            depth = _choose(device, "depth", self._mode)
            color = _choose(device, "color", [None, None, depth[1].fps()]) if self._color else None
            if self._preset is not None:
                _apply(depth[0], self._preset)
            self._streams = Streams(device, depth, color)
        except RuntimeError as error:
            raise SensorError(
                f"{self!r} cannot start ({error}). Close any other program that is using it."
            ) from error
        self._to_discard = self._warmup

    def read(self, timeout: float) -> Frame | None:
        try:
            frame = self._streams.read(timeout)
        except RuntimeError as error:
            raise SensorError(f"{self!r} failed ({error}). Check its cable.") from error
        if frame is not None and self._to_discard:
            self._to_discard -= 1
            return None
        return frame

    def close(self) -> None:
        self._streams.close()
        del self._streams

    def __repr__(self) -> str:
        return "RealSense()" if self._serial is None else f"RealSense({self._serial!r})"

    def _find(self) -> Any:
        present = _present(self._sdk_device)
        matching = [device for serial, device in present.items() if self._serial in (None, serial)]
        if len(matching) == 1:
            return matching[0]
        listed = ", ".join(f"{describe(present[serial], 'name')} {serial}" for serial in present)
        if matching:
            raise SensorError(f"There are several cameras: {listed}. Choose one with serial=.")
        raise SensorError(
            f"{self!r} was not found. Cameras present: {listed or 'none'}. Check the cable and the "
            "udev rules, or try streamgeo.stream.SimulatedSensor()."
        )


def _present(only: Any = None) -> dict[str, Any]:
    try:
        devices = [only] if only else list(sdk().context().devices)
        return {describe(device, "serial_number"): device for device in devices}
    except RuntimeError as error:
        raise SensorError(
            f"RealSense cameras cannot be listed ({error}). Check the udev rules."
        ) from error


def _choose(device: Any, stream: str, mode: list[int | None]) -> tuple[Any, Any]:
    """The sensor and profile with the (width, height, rate) in `mode`, nearest the default."""
    offered = [
        (pair, (pair[1].width(), pair[1].height(), pair[1].fps()))
        for pair in profiles(device, stream)
    ]
    fitting = [
        (pair, has)
        for pair, has in offered
        if all(asked in (None, value) for asked, value in zip(mode, has, strict=True))
    ]
    if not fitting:
        modes = ", ".join("{}x{} at {}".format(*has) for has in sorted({has for _, has in offered}))
        asked = "{}x{} at {}".format(*(value or "any" for value in mode))
        raise InputError(
            f"The camera has no {stream} mode {asked} Hz. It offers: {modes or 'none'}. "
            "A USB 2 cable hides the faster ones."
        )
    default = offered[0][1]
    return max(fitting, key=lambda fit: sum(map(int.__eq__, fit[1], default)))[0]


def _apply(sensor: Any, preset: str) -> None:
    option = sdk().option.visual_preset
    values = range(int(sensor.get_option_range(option).max) + 1) if sensor.supports(option) else ()
    presets = {sensor.get_option_value_description(option, value): value for value in values}
    sensor.set_option(option, presets[options.choice("preset", preset, presets)])
