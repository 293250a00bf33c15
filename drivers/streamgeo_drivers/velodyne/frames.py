"""From the packets of a scan to a frame."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from streamgeo import Frame, InputError, Sensor
from streamgeo.stream import import_extra, options

# The bit of `return_type` that each choice asks for. An echo that is both has both.
RETURNS = {"strongest": 1, "last": 2, "both": 3}
# The last byte of a packet. An HDL-64E sends none, and a VLP-32A and a VLP-32B send the same.
MODELS = {0x21: "HDL32E", 0x22: "VLP16", 0x24: "PuckHiRes", 0x28: "VLP32C", 0xA1: "VLS128"}
FULL_TURN = 36000


class Converter:
    """Holds the decoder, and numbers the frames of one sensor."""

    def __init__(self, returns: str, model: str | None, calibration: str | Path | None) -> None:
        self._sdk = import_extra("velodyne_decoder", extra="velodyne")
        self._wanted = RETURNS[options.choice("returns", returns, RETURNS)]
        # The decoder's default would cut off the far points of a VLS-128.
        config = self._sdk.Config(max_range=1000, timestamp_first_packet=True)
        if model is not None:
            # The first HDL-64E stamps no time on its packets.
            models = [name for name in self._sdk.Model.__members__ if name != "HDL64E_S1"]
            config.model = self._sdk.Model[options.choice("model", model, models)]
        if calibration is not None:
            try:
                config.calibration = self._sdk.Calibration.read(str(calibration))
            except (RuntimeError, ValueError) as error:
                raise InputError(
                    f"calibration must be a Velodyne YAML file, and {calibration} is not: {error}"
                ) from error
        try:
            self._model, self._decoder = model, self._sdk.ScanDecoder(config)
        except RuntimeError as error:
            raise InputError(
                f"model={model!r} needs calibration= with the unit's own YAML file ({error})."
            ) from error
        self.sequence = 0

    def __call__(self, payloads: Sequence[bytes], seconds: Sequence[float], **fields: Any) -> Frame:
        """Decode a scan's packets, sent at `seconds`. The decoder raises `RuntimeError`."""
        packets = self._sdk.PacketVector(list(map(self._sdk.VelodynePacket, seconds, payloads)))
        _, points = self._decoder.decode(packets, True)
        width = int(points["column"].max(initial=0)) + 1
        if self._wanted != RETURNS["both"]:
            points = points[points["return_type"] & self._wanted > 0]
        name = self._model or MODELS.get(payloads[0][-1], "Velodyne")
        fields.setdefault("sensor", Sensor(name=name, kind="lidar", coordinate_frame="velodyne"))
        self.sequence += 1
        return Frame(
            np.stack([points[axis] for axis in "xyz"], axis=1),
            {
                "intensity": points["intensity"],
                "ring": points["ring"].astype(np.int16),
                "time": points["time"],
                "return_type": points["return_type"],
            },
            index=points["ring"].astype(np.int64) * width + points["column"],
            sequence=self.sequence - 1,
            info={"completeness": _completeness(payloads), "width": width},
            **fields,
        )


def _completeness(payloads: Sequence[bytes]) -> float:
    """Estimate the fraction of a whole turn's packets that came."""
    azimuths = [int.from_bytes(payload[2:4], "little") for payload in payloads]
    steps = np.diff(azimuths) % FULL_TURN
    if not steps.any():
        return 0.0
    usual = np.median(steps[steps > 0])
    lost = (np.round(steps / usual) - 1).clip(0).sum()
    # The rate of turning wavers, so a scan may be whole with a packet less than the mean.
    return float(len(payloads) / max(len(payloads) + lost, round(FULL_TURN / usual) - 1))
