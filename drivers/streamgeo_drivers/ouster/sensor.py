"""A live Ouster."""

from ipaddress import ip_address
from pathlib import Path
from typing import Any

from streamgeo import InputError, SensorError
from streamgeo.stream import options
from streamgeo_drivers.ouster.frames import RETURNS
from streamgeo_drivers.ouster.metadata import fetch, load
from streamgeo_drivers.ouster.scans import OusterAssembler
from streamgeo_drivers.udp import UdpSource, addresses, check_interface, is_local, is_multicast

_REMEDY = "set it to this machine's IPv4 address on the sensor's web page"


class Ouster(UdpSource):
    """An Ouster LiDAR that already sends to this machine. Its configuration is never changed.

    Args:
        host: The sensor's name or IPv4 address. Packets from elsewhere are refused.
        metadata: Its JSON file. By default the sensor is asked, on `http_port`, at each opening.
        port: The UDP port to listen on; by default the one in the metadata.
        returns: "first", or with a dual-return profile "second" or "both".
        interface: If the sensor sends to a multicast group, this machine's address on its network.
            By default it is the address that leads to `host`.
    """

    def __init__(
        self,
        host: str,
        *,
        metadata: str | Path | None = None,
        port: int | None = None,
        returns: str = "first",
        http_port: int = 80,
        interface: str | None = None,
    ) -> None:
        if not isinstance(host, str) or not host:
            raise InputError(f"host must be the sensor's name or address, not {host!r}.")
        self._host = host
        self._port = None if port is None else options.integer("port", port, most=65535)
        self._http_port = options.integer("http_port", http_port, most=65535)
        self._returns = options.choice("returns", returns, RETURNS)
        self._saved_info = None if metadata is None else load(metadata)
        self._interface = check_interface(interface)
        self._wrong_destination: str | None = None

    @property
    def silence_cause(self) -> str | None:
        """What is wrong with `udp_dest`, as long as no packet has come."""
        if not self._wrong_destination or self._heard or self.bad_packets:
            return None
        return f"The likely cause is that {self._wrong_destination}; {_REMEDY}"

    def check(self) -> None:
        self._info()

    def open(self) -> None:
        info, senders = self._info(), addresses(self._host)
        local = "127.0.0.1" if all(s.startswith("127.") for s in senders) else "0.0.0.0"
        destination = info.config.udp_dest or ""
        if is_multicast(destination):
            local = destination
        # No reason to refuse: saved metadata may be old, and a container is sent to as its host.
        self._wrong_destination = _unreachable(destination) or _elsewhere(destination)
        port = self._port or info.config.udp_port_lidar or 7502
        assembler = OusterAssembler(info, returns=self._returns)
        self.listen(local, port, assembler, senders, self._interface)

    def _info(self) -> Any:
        if self._saved_info is not None:
            return self._saved_info
        info = fetch(self._host, self._http_port)
        if getattr(info.config.operating_mode, "name", "") == "STANDBY":
            raise SensorError(f"{self!r} is in standby. Set its operating mode to NORMAL.")
        # None is metadata that does not say, and "" a sensor that sends nowhere.
        if info.config.udp_dest is not None and (cause := _unreachable(info.config.udp_dest)):
            raise SensorError(f"{self!r} cannot be heard: {cause}; {_REMEDY}.")
        return info

    def __repr__(self) -> str:
        return f"Ouster({self._host!r})"


def _unreachable(destination: str) -> str | None:
    """Say why no IPv4 socket anywhere hears a sensor with this `udp_dest`; None if one may."""
    if not destination:
        return "its udp_dest is not set"
    return f"its udp_dest, {destination}, is IPv6" if ":" in destination else None


def _elsewhere(destination: str) -> str | None:
    """Say so if `udp_dest` is the address of another machine."""
    try:
        is_here = ip_address(destination).is_multicast or is_local(destination)
    except ValueError:  # A name, or "@auto".
        return None
    return None if is_here else f"its udp_dest, {destination}, is not this machine"
