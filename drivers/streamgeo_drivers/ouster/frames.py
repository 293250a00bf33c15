"""From the SDK's images of a scan to a frame."""

from typing import Any

import numpy as np

from streamgeo import Frame, InputError, Sensor
from streamgeo.stream import import_extra, options

RETURNS = {"first": ("",), "second": ("2",), "both": ("", "2")}


class Converter:
    """Makes the frames of one sensor, and carries its frame count through wrap-arounds.

    Attributes:
        window: (W,) which columns the sensor is set to send.
    """

    def __init__(self, info: Any, returns: str) -> None:
        core = import_extra("ouster.sdk.core", extra="ouster")
        self._suffixes = RETURNS[options.choice("returns", returns, RETURNS)]
        if returns != "first" and info.num_returns < 2:
            raise InputError(
                f"returns={returns!r} needs a dual-return profile, and this Ouster sends "
                f'{info.format.udp_profile_lidar.name}. Pass returns="first".'
            )
        self._core, self._info, self._tone_mapper = core, info, core.LocalToneMapper()
        self._to_points = core.XYZLutFloat(info, use_extrinsics=False)
        self._sensor = Sensor(
            name=f"{info.prod_line} {info.sn}",
            kind="lidar",
            coordinate_frame=f"ouster-{info.sn}",
        )
        mounted = not np.array_equal(info.sensor_to_body, np.eye(4))
        self._mount = {"sensor_to_body": info.sensor_to_body.tolist()} if mounted else {}
        mode = getattr(info.config.timestamp_mode, "name", "")
        self._clock = {
            "TIME_FROM_PTP_1588": "ptp",
            "TIME_FROM_SYNC_PULSE_IN": f"ouster-{info.sn} sync pulse",
        }.get(mode, f"ouster-{info.sn} boot")
        first, last = info.format.column_window
        self.window = (np.arange(info.w) - first) % info.w <= (last - first) % info.w
        self._column_seconds = 1 / (info.w * (info.format.fps or 10))
        self._ids = core.PacketFormat(info).max_frame_id + 1
        self._last_id: int | None = None
        self._sequence = 0

    def __call__(self, scan: Any, **info: Any) -> Frame:
        valid = (scan.status & 1).astype(bool)
        start_ns, column_times = self._times(scan.timestamp.astype(np.int64), valid)
        parts = [self._one_return(scan, suffix, valid) for suffix in self._suffixes]
        attrs = parts[0]
        if len(parts) == 2:
            attrs = {name: np.concatenate([part[name] for part in parts]) for name in attrs}
            attrs["return"] = np.repeat([1, 2], [len(p["index"]) for p in parts]).astype(np.uint8)
        index = attrs.pop("index")
        if scan.has_field("RGB"):
            attrs["colors"] = self._colors(scan.field("RGB")).reshape(-1, 3).take(index, 0)
        ring = index // scan.w
        completeness = float(valid[self.window].mean())
        return Frame(
            attrs.pop("points"),
            {**attrs, "ring": ring.astype(np.int16), "time": column_times[index - ring * scan.w]},
            index=index,
            sequence=self._count(scan.frame_id),
            timestamp_ns=start_ns,
            clock=self._clock,
            sensor=self._sensor,
            info={
                "completeness": completeness,
                "width": scan.w,
                "height": scan.h,
                **self._mount,
                **info,
            },
        )

    def _one_return(self, scan: Any, suffix: str, valid: Any) -> dict[str, Any]:
        ranges = scan.field("RANGE" + suffix)
        if ranges.dtype != np.uint32:
            # An OSF file keeps whatever type its writer gave a field; the SDK's table takes one.
            is_range = (ranges > 0) & (ranges.astype(np.float64) < 2**32 - 1)
            ranges = np.where(is_range, ranges, 0).round().astype(np.uint32)
        index = np.flatnonzero((ranges > 0) & valid)
        values = {"index": index, "points": self._to_points(ranges).reshape(-1, 3).take(index, 0)}
        for name, choices in (
            ("intensity", ("SIGNAL" + suffix, "REFLECTIVITY" + suffix)),
            ("reflectivity", ("REFLECTIVITY" + suffix,)),
            ("near_ir", ("NEAR_IR",)),
        ):
            if field := next(filter(scan.has_field, choices), None):
                values[name] = scan.field(field).take(index).astype(np.float32)
        return values

    def _colors(self, image: Any) -> Any:
        """Convert a scan's (H, W, 3) colours to uint8, as the SDK's viewer shows them."""
        if image.dtype == np.float16:
            # The sensor's high dynamic range is mapped by neighbourhood, so pixels go in order.
            in_order = self._tone_mapper.update(self._core.destagger(self._info, image))
            image = self._core.stagger(self._info, in_order)
        white = 1 if image.dtype.kind == "f" else np.iinfo(image.dtype).max
        return (np.nan_to_num(image) * (255 / white)).round().clip(0, 255).astype(np.uint8)

    def _times(self, stamps: Any, valid: Any) -> tuple[int | None, Any]:
        """Compute the scan's start in nanoseconds, and (W,) seconds from then to each column."""
        first = int(valid.argmax())
        seconds = (stamps - stamps[first]) / 1e9
        nominal = (np.arange(len(stamps)) - first) * self._column_seconds
        # If the clock is set during a scan, the head still turns on at its steady rate.
        seconds = np.where(abs(seconds - nominal) < 0.02, seconds, nominal)
        return int(stamps[first]) if valid.any() else None, seconds.astype(np.float32)

    def _count(self, frame_id: int) -> int:
        if self._last_id is None:
            self._sequence = max(frame_id, 0)
        else:
            step = (frame_id - self._last_id) % self._ids
            self._sequence += step if 0 < step < self._ids // 2 else 1
        self._last_id = frame_id
        return self._sequence
