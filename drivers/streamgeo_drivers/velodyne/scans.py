"""Putting a Velodyne's packets in order, for the decoder to cut into scans."""

import heapq
import struct
from pathlib import Path
from typing import Any

from streamgeo import Frame
from streamgeo_drivers.packets import REORDER_WINDOW, Assembler
from streamgeo_drivers.velodyne.frames import FULL_TURN, MODELS, Converter

PACKET_BYTES = 1206
_BLOCK_HEADERS = struct.Struct("<" + 12 * "HH96x" + "6x")
_BANKS = {0xEEFF, 0xDDFF, 0xCCFF, 0xBBFF}
_HOUR_US = 3600 * 10**6
# A packet further than this from the one before is a stray, or else the clock has jumped.
_JUMP_US = 100_000


def malformed(payload: bytes) -> str | None:
    """Why `payload` is not the data packet of any Velodyne; None if it is one."""
    if len(payload) != PACKET_BYTES:
        return f"{len(payload)} bytes, where a Velodyne sends {PACKET_BYTES}"
    headers = _BLOCK_HEADERS.unpack(payload)
    if not _BANKS.issuperset(headers[::2]) or max(headers[1::2]) >= FULL_TURN:
        return "they are not laid out as a Velodyne's"
    return None


class VelodyneAssembler(Assembler):
    """Orders packets by the sensor's clock. The decoder would take a late one for a new turn."""

    _stray: tuple[bytes, int] | None
    _now: int | None

    def __init__(
        self,
        *,
        returns: str = "both",
        model: str | None = None,
        calibration: str | Path | None = None,
    ) -> None:
        self._convert = Converter(returns, model, calibration)
        self._model_is_given = model is not None
        self._waiting: list[tuple[int, int, bytes]] = []
        self._restart()

    def fault(self, payload: bytes) -> str | None:
        if (fault := malformed(payload)) or self._model_is_given:
            return fault
        if payload[-1] not in MODELS:
            return "they name no known model; for an HDL-64E, VLP-32A or VLP-32B pass model="
        if self._waiting and payload[-1] != self._waiting[0][2][-1]:
            return "they are from another model"
        return None

    def add(self, payload: bytes, arrival_ns: int) -> list[Frame]:
        frames = []
        stray, self._stray = self._stray, None
        if self._now is not None and abs(_after(self._now, payload)) > _JUMP_US:
            if stray is None or abs(_after(_stamp(stray[0]), payload)) > _JUMP_US:
                self._refuse_stray(stray)
                self._stray = (payload, arrival_ns)
                return []
            # Two in a row agree on the new time.
            frames = self.flush() + self.add(*stray)
        else:
            self._refuse_stray(stray)
        # Counted from an hour on, so that a packet from just before the first is not negative.
        base = _stamp(payload) + _HOUR_US if self._now is None else self._now
        self._now = base + _after(base, payload)
        heapq.heappush(self._waiting, (self._now, arrival_ns, payload))
        if len(self._waiting) > REORDER_WINDOW:
            frames += self._decode_oldest()
        return frames

    def flush(self) -> list[Frame]:
        frames = []
        while self._waiting:
            frames += self._decode_oldest()
        if self._scan:
            frames += self._decoded(self._decoder.finish, True)
        self._refuse_stray(self._stray)
        self._restart()
        return frames

    def _restart(self) -> None:
        self._decoder = self._convert.sdk.StreamDecoder(self._convert.config)
        self._scan: list[tuple[int, bytes]] = []
        self._stray = None
        self._now = None
        self._released = (-1, b"")

    def _refuse_stray(self, stray: object) -> None:
        if stray is not None:
            self.refuse("their time is far from the others'")

    def _decode_oldest(self) -> list[Frame]:
        microseconds, arrival_ns, payload = heapq.heappop(self._waiting)
        if microseconds < self._released[0] or payload == self._released[1]:
            self.refuse("they came late or twice")
            return []
        self._released = (microseconds, payload)
        self._scan.append((arrival_ns, payload))
        # The sensor's time, not the host's, so that delays on the way cannot move the cut.
        return self._decoded(self._decoder.decode, microseconds / 1e6, payload, True)

    def _decoded(self, decode: Any, *arguments: Any) -> list[Frame]:
        try:
            result = decode(*arguments)
        except RuntimeError as error:
            self.refuse(str(error), len(self._scan))
            self._decoder, self._scan = self._convert.sdk.StreamDecoder(self._convert.config), []
            return []
        if result is None:
            return []
        (arrivals, payloads), self._scan = zip(*self._scan, strict=True), []
        frame = self._convert(result[1], payloads, timestamp_ns=min(arrivals), clock="unix")
        return [frame.with_info(bad_packets=self.bad_packets, hour_us=_stamp(payloads[0]))]


def _stamp(payload: bytes) -> int:
    """Microseconds past the hour, on the sensor's clock."""
    return int.from_bytes(payload[1200:1204], "little")


def _after(microseconds: int, payload: bytes) -> int:
    """How much later than `microseconds` the packet is, across the top of the hour too."""
    return (_stamp(payload) - microseconds + _HOUR_US // 2) % _HOUR_US - _HOUR_US // 2
