"""A live Ouster."""

from pathlib import Path
from typing import Any

from streamgeo import InputError, SensorError
from streamgeo.stream import options
from streamgeo_drivers.ouster.frames import RETURNS
from streamgeo_drivers.ouster.metadata import fetch, load
from streamgeo_drivers.ouster.scans import OusterAssembler
from streamgeo_drivers.udp import UdpSource, addresses, is_multicast


class Ouster(UdpSource):
    """An Ouster LiDAR that already sends to this machine. Its configuration is never changed.

    Args:
        host: The sensor's name or IPv4 address. Packets from elsewhere are refused.
        metadata: Its JSON file. By default the sensor is asked, on `http_port`, at each opening.
        port: The UDP port to listen on; by default the one in the metadata.
        returns: "first", or with a dual-return profile "second" or "both".
    """

    def __init__(
        self,
        host: str,
        *,
        metadata: str | Path | None = None,
        port: int | None = None,
        returns: str = "first",
        http_port: int = 80,
    ) -> None:
        if not isinstance(host, str) or not host:
            raise InputError(f"host must be the sensor's name or address, not {host!r}.")
        self._host = host
        self._port = None if port is None else options.integer("port", port, most=65535)
        self._http_port = options.integer("http_port", http_port, most=65535)
        self._returns = options.choice("returns", returns, RETURNS)
        self._saved_info = None if metadata is None else load(metadata)

    def check(self) -> None:
        self._info()

    def open(self) -> None:
        info, senders = self._info(), addresses(self._host)
        local = "127.0.0.1" if all(s.startswith("127.") for s in senders) else "0.0.0.0"
        if local == "0.0.0.0" and is_multicast(info.config.udp_dest or ""):
            local = info.config.udp_dest
        port = self._port or info.config.udp_port_lidar or 7502
        self.listen(local, port, OusterAssembler(info, returns=self._returns), senders)

    def _info(self) -> Any:
        if self._saved_info is not None:
            return self._saved_info
        info = fetch(self._host, self._http_port)
        if getattr(info.config.operating_mode, "name", "") == "STANDBY":
            raise SensorError(f"{self!r} is in standby. Set its operating mode to NORMAL.")
        return info

    def __repr__(self) -> str:
        return f"Ouster({self._host!r})"
