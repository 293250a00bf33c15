"""A live RealSense."""

from collections.abc import Sequence
from operator import eq
from typing import Any

from streamgeo import Frame, InputError, SensorError
from streamgeo.stream import options
from streamgeo_drivers.realsense.streams import Streams, describe, profiles, sdk

# One of the SDK's sensors, and one of its video profiles.
Stream = tuple[Any, Any]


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
        self._color = options.flag("color", color)
        self._preset, self._sdk_device = preset, sdk_device
        self._warmup = options.integer("warmup", warmup, least=0)

    @staticmethod
    def discover() -> dict[str, str]:
        """List the model of each attached camera, by serial number."""
        return {serial: describe(device, "name") for serial, device in _present().items()}

    def check(self) -> None:
        self._find()

    def open(self) -> None:
        device = self._find()
        try:
            depth, color = _choose(device, self._mode, self._color)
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
            f"{self!r} was not found. Cameras present: {listed or 'none'}. An L515 or SR300 is "
            "never found, since the SDK dropped them in 2.55. For a D400, check the cable and the "
            "udev rules; or try streamgeo.stream.SimulatedSensor()."
        )


def _present(only: Any = None) -> dict[str, Any]:
    try:
        devices = [only] if only else list(sdk().context().devices)
        return {describe(device, "serial_number"): device for device in devices}
    except RuntimeError as error:
        raise SensorError(
            f"RealSense cameras cannot be listed ({error}). Check the udev rules."
        ) from error


def _choose(device: Any, asked: Sequence[int | None], color: bool) -> tuple[Stream, Stream | None]:
    """Pick the depth stream of this (width, height, rate), and a colour stream to run with it."""
    depths = profiles(device, "depth")
    fitting = [
        depth
        for depth in depths
        if all(wish in (None, value) for wish, value in zip(asked, _mode(depth), strict=True))
    ]
    wanted = "{}x{} at {} Hz".format(*(value or "any" for value in asked))
    is_usb2 = describe(device, "usb_type_descriptor").startswith("2")
    cable = " It is connected by USB 2, which hides the faster modes." if is_usb2 else ""
    if not fitting:
        raise InputError(
            f"The camera has no depth mode {wanted}. It offers: {_listed(depths)}.{cable}"
        )
    if not color:
        return _nearest_default(fitting, depths), None
    colors = profiles(device, "color")
    if not colors:
        raise InputError(
            f"The {describe(device, 'name')} has no colour camera. Leave out color=True."
        )

    def partners(depth: Stream) -> list[Stream]:
        # One imager, as in a D405, takes both at one size: see the SDK's rs405_device::contradicts.
        return [
            other
            for other in colors
            if _mode(other) == _mode(depth)
            or (other[0].name != depth[0].name and other[1].fps() == depth[1].fps())
        ]

    if not (paired := list(filter(partners, fitting))):
        raise InputError(
            f"The camera gives depth at {wanted}, but no colour to go with it. Leave out "
            f"color=True, or choose one of: {_listed(list(filter(partners, depths)))}.{cable}"
        )
    depth = _nearest_default(paired, depths)
    return depth, _nearest_default(partners(depth), colors)


def _mode(stream: Stream) -> tuple[int, int, int]:
    return stream[1].width(), stream[1].height(), stream[1].fps()


def _nearest_default(choices: list[Stream], offered: list[Stream]) -> Stream:
    """Pick the choice that shares the most with the camera's default, which `offered` has first."""
    return max(choices, key=lambda choice: sum(map(eq, _mode(choice), _mode(offered[0]))))


def _listed(streams: list[Stream]) -> str:
    modes = sorted(set(map(_mode, streams)))
    return ", ".join("{}x{} at {}".format(*mode) for mode in modes) or "none"


def _apply(sensor: Any, preset: str) -> None:
    option = sdk().option.visual_preset
    values = range(int(sensor.get_option_range(option).max) + 1) if sensor.supports(option) else ()
    presets = {sensor.get_option_value_description(option, value): value for value in values}
    sensor.set_option(option, presets[options.choice("preset", preset, presets)])
