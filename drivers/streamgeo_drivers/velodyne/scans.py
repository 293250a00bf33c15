"""Putting a Velodyne's packets in order, and cutting them into scans."""

import heapq
import struct
from pathlib import Path

from streamgeo import Frame
from streamgeo_drivers.packets import REORDER_WINDOW, Assembler
from streamgeo_drivers.velodyne.frames import FULL_TURN, MODELS, Converter

PACKET_BYTES = 1206
_BLOCK_HEADERS = struct.Struct("<" + 12 * "HH96x" + "6x")
_BANKS = {0xEEFF, 0xDDFF, 0xCCFF, 0xBBFF}
_HOUR_US = 3600 * 10**6
# A packet further than this from the one before is an outlier, or else the clock has jumped.
_JUMP_US = 100_000
# A silence of several packets: either they were lost, or the sensor's field of view ended.
_GAP_US = 5_000
# The slowest head turns in 0.2 s, so this ends a scan only if it stands still.
_LONGEST_SCAN_US = 300_000
# How near two gaps must end, in hundredths of a degree, to be one blind sector.
_SAME_AZIMUTH = 1000
# The return mode and model of a VLS-128 that sends both returns, and leaves 4 blocks empty.
_DUAL_VLS128 = b"\x39\xa1"


def malformed(payload: bytes) -> str | None:
    """Say why `payload` is not the data packet of any Velodyne; None if it is one."""
    if len(payload) != PACKET_BYTES:
        return f"{len(payload)} bytes, where a Velodyne sends {PACKET_BYTES}"
    headers = _block_headers(payload)
    if not _BANKS.issuperset(headers[::2]) or max(headers[1::2]) >= FULL_TURN:
        return "they are not laid out as a Velodyne's"
    return None


class VelodyneAssembler(Assembler):
    """Orders packets by the sensor's clock, and makes a scan of each turn.

    The decoder is not left to cut them: it takes a late packet for a new turn, and misses the end
    of a turn when the field of view is narrow or the packet's last block is empty.
    """

    _outlier: tuple[bytes, int] | None
    _now: int | None
    _azimuth: int | None
    _last_gap: tuple[int, int] | None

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
        outlier, self._outlier = self._outlier, None
        if self._now is not None and abs(_after(self._now, payload)) > _JUMP_US:
            if outlier is None or abs(_after(_stamp(outlier[0]), payload)) > _JUMP_US:
                self._refuse_outlier(outlier)
                self._outlier = (payload, arrival_ns)
                return []
            # Two in a row agree on the new time.
            frames = self.flush() + self.add(*outlier)
        else:
            self._refuse_outlier(outlier)
        # Counted from an hour on, so that a packet from just before the first is not negative.
        base = _stamp(payload) + _HOUR_US if self._now is None else self._now
        self._now = base + _after(base, payload)
        heapq.heappush(self._waiting, (self._now, arrival_ns, payload))
        if len(self._waiting) > REORDER_WINDOW:
            frames += self._release_oldest()
        return frames

    def flush(self) -> list[Frame]:
        frames = []
        while self._waiting:
            frames += self._release_oldest()
        frames += self._finish_scan()
        self._refuse_outlier(self._outlier)
        self._restart()
        return frames

    def _restart(self) -> None:
        self._scan: list[tuple[int, int, bytes]] = []
        self._azimuth, self._turned, self._last_gap = None, 0, None
        self._outlier = None
        self._now = None
        self._released = (-1, b"")

    def _refuse_outlier(self, outlier: object) -> None:
        if outlier is not None:
            self.refuse("their time is far from the others'")

    def _release_oldest(self) -> list[Frame]:
        microseconds, arrival_ns, payload = heapq.heappop(self._waiting)
        if microseconds < self._released[0] or payload == self._released[1]:
            self.refuse("they came late or twice")
            return []
        silence, self._released = microseconds - self._released[0], (microseconds, payload)
        azimuth = _block_headers(payload)[-1]
        frames = []
        if self._azimuth is not None:
            step = azimuth - self._azimuth
            is_gap = silence > _GAP_US
            self._turned += step % FULL_TURN if is_gap else _signed(step)
            is_stalled = self._scan and microseconds - self._scan[0][0] > _LONGEST_SCAN_US
            if is_stalled or (is_gap and self._gap_ends_scan(microseconds, azimuth)):
                frames = self._finish_scan()
        self._azimuth = azimuth
        self._scan.append((microseconds, arrival_ns, payload))
        return frames + self._finish_scan() if self._turned >= FULL_TURN else frames

    def _gap_ends_scan(self, microseconds: int, azimuth: int) -> bool:
        """Note a gap, and tell whether it passes the turn's end or is the sensor's blind sector."""
        last, self._last_gap = self._last_gap, (microseconds, azimuth)
        is_blind_sector = (
            last is not None
            and microseconds - last[0] < _LONGEST_SCAN_US
            and abs(_signed(azimuth - last[1])) < _SAME_AZIMUTH
        )
        return is_blind_sector or self._turned >= FULL_TURN

    def _finish_scan(self) -> list[Frame]:
        scan, self._scan, self._turned = self._scan, [], 0
        if not scan:
            return []
        times, arrivals, payloads = zip(*scan, strict=True)
        try:
            # The sensor's time, not the host's, which has the delays on the way in it.
            seconds = [microseconds / 1e6 for microseconds in times]
            frame = self._convert(payloads, seconds, timestamp_ns=min(arrivals), clock="unix")
        except RuntimeError as error:
            self.refuse(str(error), len(scan))
            return []
        return [frame.with_info(bad_packets=self.bad_packets, hour_us=_stamp(payloads[0]))]


def _block_headers(payload: bytes) -> tuple[int, ...]:
    """Unpack the bank flag and the azimuth of each block that is in use, in turn."""
    headers = _BLOCK_HEADERS.unpack(payload)
    return headers[:16] if payload.endswith(_DUAL_VLS128) else headers


def _signed(angle: int) -> int:
    """Wrap hundredths of a degree to within half a turn of zero."""
    return (angle + FULL_TURN // 2) % FULL_TURN - FULL_TURN // 2


def _stamp(payload: bytes) -> int:
    """Read microseconds past the hour, on the sensor's clock."""
    return int.from_bytes(payload[1200:1204], "little")


def _after(microseconds: int, payload: bytes) -> int:
    """Compute the packet's delay after `microseconds`, across the top of the hour too."""
    return (_stamp(payload) - microseconds + _HOUR_US // 2) % _HOUR_US - _HOUR_US // 2
