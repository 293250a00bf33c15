"""Gathering an Ouster's packets into scans."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamgeo import Frame
from streamgeo.stream import import_extra
from streamgeo_drivers.ouster.frames import Converter
from streamgeo_drivers.packets import REORDER_WINDOW, Assembler

# An Ouster's LiDAR packets are larger than this, and its IMU packets and a Velodyne's GPS smaller.
LEAST_BYTES = 700
_BEAMS = (8, 16, 32, 64, 128, 256)
# 16 columns, each of a 16-byte header, 12 bytes a beam and a status word.
_LEGACY_SIZES = {16 * (20 + 12 * beams) for beams in _BEAMS}
# A header and a footer of 32 bytes, around columns of a 12-byte header and the profile's words.
_PROFILE_SIZES = {
    64 + columns * (12 + 4 * words * beams)
    for columns in (4, 8, 16)
    for words in range(1, 8)
    for beams in _BEAMS
}
_LIDAR_PACKET_TYPE = b"\1"


def looks_like_ouster(payload: bytes) -> bool:
    """Tell by its size and type alone whether `payload` is an Ouster's LiDAR packet."""
    size = len(payload)
    is_typed = (
        size > LEAST_BYTES and size in _PROFILE_SIZES and payload.startswith(_LIDAR_PACKET_TYPE)
    )
    return is_typed or size in _LEGACY_SIZES


@dataclass
class _Scan:
    """Packets by their first column, and the running number of the latest."""

    payloads: dict[int, bytes] = field(default_factory=dict)
    touched: int = 0


class OusterAssembler(Assembler):
    """Groups packets by frame number, and has the SDK unpack each group.

    The SDK's batcher is not left to do the grouping, since it drops every frame whose number went
    back, as after a restart.
    """

    def __init__(self, info: Any, *, returns: str = "first") -> None:
        self._core = import_extra("ouster.sdk.core", extra="ouster")
        self._info = info
        self._convert = Converter(info, returns)
        self._format = self._core.PacketFormat(info)
        self._packet = self._core.LidarPacket(self._format)
        self._packet.host_timestamp = 1  # The batcher takes 0 for a packet that is missing.
        self._columns = self._format.columns_per_packet
        self._expected = len(np.unique(np.flatnonzero(self._convert.window) // self._columns))
        self._open: dict[int, _Scan] = {}
        self._finished: deque[int] = deque(maxlen=16)
        self._count = 0

    def fault(self, payload: bytes) -> str | None:
        if len(payload) != self._format.lidar_packet_size:
            return f"{len(payload)} bytes, where the metadata says {self._format.lidar_packet_size}"
        packet = self._loaded(payload)
        if packet.validate(self._info, self._format) != self._core.PacketValidationFailure.NONE:
            return "the metadata is of another sensor, or from before the sensor last restarted"
        if self._first_column(packet) is None:
            return "their column numbers do not fit the metadata"
        return None

    def add(self, payload: bytes, arrival_ns: int) -> list[Frame]:
        packet = self._loaded(payload)
        frame_id, column = self._format.frame_id(packet.buf), self._first_column(packet)
        assert column is not None
        scan = self._open.setdefault(frame_id, _Scan())
        if column in scan.payloads:
            self.refuse("they came twice")
            return []
        self._count += 1
        scan.payloads[column], scan.touched = payload, self._count
        if len(scan.payloads) == self._expected:
            begun = list(self._open)
            return self._finish(begun[: begun.index(frame_id) + 1])
        overtaken = self._count - REORDER_WINDOW
        return self._finish([key for key, other in self._open.items() if other.touched < overtaken])

    def flush(self) -> list[Frame]:
        return self._finish(list(self._open))

    def _finish(self, frame_ids: list[int]) -> list[Frame]:
        frames = []
        for frame_id in frame_ids:
            payloads = self._open.pop(frame_id).payloads
            if frame_id in self._finished and len(payloads) < min(REORDER_WINDOW, self._expected):
                self.refuse("they came after their scan had gone", len(payloads))
                continue
            self._finished.append(frame_id)
            scan, batcher = self._core.LidarFrame(self._info), self._core.FrameBatcher(self._info)
            for column in sorted(payloads):
                batcher.batch(self._loaded(payloads[column]), scan)
            frames.append(self._convert(scan, bad_packets=self.bad_packets))
        return frames

    def _loaded(self, payload: bytes) -> Any:
        self._packet.buf[:] = np.frombuffer(payload, np.uint8)
        return self._packet

    def _first_column(self, packet: Any) -> int | None:
        """Find the packet's first column; None if its columns are not a run within the scan."""
        ids = self._format.packet_header(self._core.ColHeader.MEASUREMENT_ID, packet.buf).tolist()
        states = self._format.packet_header(self._core.ColHeader.STATUS, packet.buf).tolist()
        # Columns outside the azimuth window are marked invalid, and may be blank.
        starts = {ids[at] - at for at, state in enumerate(states) if state & 1}
        if len(starts) != 1:
            return None
        [start] = starts
        return start if 0 <= start <= self._info.w - self._columns else None
