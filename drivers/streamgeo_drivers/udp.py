"""The socket behind a live LiDAR."""

import errno
import ipaddress
import logging
import socket
import time
from collections import deque
from contextlib import suppress

from streamgeo import Frame, InputError, SensorError
from streamgeo_drivers.packets import Assembler

# Room for a second of the densest scans, for when this process is held up.
_BUFFER_BYTES = 32 * 2**20
_SMALL_BUFFER_BYTES = 2 * 2**20
# After this long a silence, a scan is given out as it stands and another sender may take over.
_IDLE_SECONDS = 0.5


class UdpSource:
    """The `read` and `close` of a source whose `open` calls `listen`. It hears one sender."""

    _socket: socket.socket
    _assembler: Assembler | None = None

    @property
    def bad_packets(self) -> int:
        return self._assembler.bad_packets if self._assembler else 0

    @property
    def last_refusal(self) -> str:
        return self._assembler.last_refusal if self._assembler else ""

    def listen(
        self,
        host: str,
        port: int,
        assembler: Assembler,
        senders: set[str] | None,
        interface: str | None = None,
    ) -> None:
        """Bind to `host`, or join it if it is a multicast group, and admit `senders` or anyone.

        Args:
            interface: This machine's address on the network where the group is joined. By default
                it is the one that leads to the sender.
        """
        udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            _enlarge_buffer(udp)
            if is_multicast(host):
                # A group is for several listeners. On a plain port they would split the packets.
                udp.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                udp.bind(("", port))
                interface = interface or (_facing(min(senders)) if senders else "0.0.0.0")
                membership = socket.inet_aton(host) + socket.inet_aton(interface)
                udp.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
            else:
                udp.bind((host, port))
        except OSError as error:
            udp.close()
            remedy = (
                "Stop the program that holds the port, or point the sensor at another."
                if error.errno == errno.EADDRINUSE
                else "The address or interface to listen on has to be one of this machine's."
            )
            raise SensorError(
                f"{self!r} cannot listen on UDP {host}:{port}: {error.strerror}. {remedy}"
            ) from error
        assembler.bad_packets = self.bad_packets
        self._socket, self._assembler, self._senders = udp, assembler, senders
        self._sender: tuple[str, int] | None = None
        self._heard = 0.0
        self._ready: deque[Frame] = deque()

    def read(self, timeout: float) -> Frame | None:
        assembler = self._assembler
        assert assembler is not None, "open the source first"
        deadline = time.monotonic() + timeout
        while not self._ready:
            self._socket.settimeout(max(deadline - time.monotonic(), 1e-3))
            try:
                payload, sender = self._socket.recvfrom(65535)
            except TimeoutError:
                payload, sender = None, None
            now = time.monotonic()
            if self._sender not in (None, sender) and now - self._heard > _IDLE_SECONDS:
                self._ready.extend(assembler.flush())
                self._sender = None
            if payload is not None and sender is not None:
                if fault := assembler.fault(payload) or self._check_sender(sender):
                    assembler.refuse(fault)
                else:
                    self._sender, self._heard = sender, now
                    self._ready.extend(assembler.add(payload, time.time_ns()))
            if now >= deadline:
                break
        return self._ready.popleft() if self._ready else None

    def close(self) -> None:
        self._socket.close()

    def _check_sender(self, sender: tuple[str, int]) -> str | None:
        admitted = self._senders is None or sender[0] in self._senders
        if admitted and self._sender in (None, sender):
            return None
        return f"they came from another sender, {sender[0]}:{sender[1]}"


def addresses(host: str) -> set[str]:
    """Resolve the IPv4 addresses of a sensor's `host` name."""
    try:
        return {str(entry[4][0]) for entry in socket.getaddrinfo(host, None, socket.AF_INET)}
    except (OSError, UnicodeError) as error:
        raise SensorError(
            f"The sensor {host!r} was not found ({error}). Check the name, or use its IPv4 address."
        ) from error


def is_multicast(host: str) -> bool:
    """Tell whether `host` is an IPv4 multicast group."""
    with suppress(ValueError):
        return ipaddress.IPv4Address(host).is_multicast
    return False


def check_interface(interface: str | None) -> str | None:
    """Return the option `interface`, which has to be an IPv4 address or None."""
    try:
        return None if interface is None else str(ipaddress.IPv4Address(str(interface)))
    except ValueError:
        raise InputError(
            f"interface must be this machine's IPv4 address on the sensor's network, not "
            f"{interface!r}."
        ) from None


def is_local(address: str) -> bool:
    """Tell whether packets sent to an IPv4 `address` can reach a socket on this machine."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe, suppress(OSError):
        probe.bind((address, 0))
        return True
    return False


def _facing(sender: str) -> str:
    """Look up this machine's address on the route to `sender`. Nothing is sent."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe, suppress(OSError):
        probe.connect((sender, 9))
        return probe.getsockname()[0]
    return "0.0.0.0"


def _enlarge_buffer(udp: socket.socket) -> None:
    # Linux caps the request in silence, and macOS refuses one that is too large.
    for size in (_BUFFER_BYTES, _SMALL_BUFFER_BYTES):
        with suppress(OSError):
            udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, size)
            break
    granted = udp.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
    if granted < _SMALL_BUFFER_BYTES:
        logging.getLogger("streamgeo").warning(
            "The system allows a UDP buffer of only %d kB, so scans may lose packets under load. "
            "On Linux run: sudo sysctl -w net.core.rmem_max=%d",
            granted // 1024,
            _BUFFER_BYTES,
        )
