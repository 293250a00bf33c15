"""A live Velodyne."""

from functools import partial
from pathlib import Path

from streamgeo import InputError
from streamgeo.stream import options
from streamgeo_drivers.udp import UdpSource, addresses, check_interface
from streamgeo_drivers.velodyne.scans import VelodyneAssembler


class Velodyne(UdpSource):
    """A Velodyne LiDAR that sends to this machine.

    Args:
        host: The address to listen on. A sensor is never on loopback, so by default all of them.
        sender: The sensor's address. By default the first to send is heard, until it falls silent.
        returns: In dual-return mode, "both", "strongest" or "last".
        model: Needed where the packets do not say: "HDL64E_S2", "HDL64E_S3", "VLP32A", "VLP32B".
        calibration: The unit's own YAML file, in the format of the ROS driver.
        interface: If `host` is a multicast group, this machine's address on the sensor's network.
    """

    def __init__(
        self,
        host: str = "0.0.0.0",
        port: int = 2368,
        *,
        sender: str | None = None,
        returns: str = "both",
        model: str | None = None,
        calibration: str | Path | None = None,
        interface: str | None = None,
    ) -> None:
        if not isinstance(host, str) or not isinstance(sender, str | None):
            raise InputError(f"host and sender must be addresses, not {host!r} and {sender!r}.")
        self._host, self._port = host, options.integer("port", port, most=65535)
        self._admitted, self._interface = sender, check_interface(interface)
        self._assemble = partial(
            VelodyneAssembler, returns=returns, model=model, calibration=calibration
        )
        self._assemble()  # Refuses bad options now.

    def open(self) -> None:
        senders = None if self._admitted is None else addresses(self._admitted)
        self.listen(self._host, self._port, self._assemble(), senders, self._interface)

    def __repr__(self) -> str:
        return f"Velodyne(host={self._host!r}, port={self._port})"
