"""The UDP datagrams in a pcap or pcapng file."""

import io
import socket
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from streamgeo import FileError, FormatError
from streamgeo.stream import import_extra

# Datagrams that may wait for a missing fragment; the oldest is then given up.
_UNFINISHED = 64
# Far more than any packet and its notes take.
_LARGEST_RECORD = 2**24


class _Capture(io.BufferedReader):
    """dpkt asks for as many bytes as a record claims, and Python would set them all aside."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is None or not 0 <= size <= _LARGEST_RECORD:
            raise ValueError(f"a record claims {size} bytes")
        return super().read(size)


class Datagram(NamedTuple):
    payload: bytes
    arrival_ns: int
    sender: str
    port: int


def datagrams(path: Path) -> Generator[Datagram, None, None]:
    """Yield each whole UDP datagram over IPv4. A file that is cut short raises at the cut."""
    dpkt = import_extra("dpkt", extra="velodyne")
    fragments: dict[tuple[bytes, int], dict[int, tuple[bytes, bool]]] = {}
    for seconds, ip in _ip_packets(dpkt, path):
        if ip.p != dpkt.ip.IP_PROTO_UDP:
            continue
        data = bytes(ip.data)
        if ip.mf or ip.offset:
            # An Ouster packet is several times an Ethernet frame.
            parts = fragments.setdefault((ip.src, ip.id), {})
            parts[8 * ip.offset] = (data, bool(ip.mf))
            if len(fragments) > _UNFINISHED:
                del fragments[next(iter(fragments))]
            last = max(parts)
            if parts[last][1] or sum(len(parts[at][0]) for at in parts if at < last) != last:
                continue
            data = b"".join(parts[at][0] for at in sorted(parts))
            del fragments[ip.src, ip.id]
        port = int.from_bytes(data[2:4], "big")
        yield Datagram(data[8:], round(seconds * 10**6) * 1000, socket.inet_ntoa(ip.src), port)


def _ip_packets(dpkt: Any, path: Path) -> Iterator[tuple[float, Any]]:
    links = {
        dpkt.pcap.DLT_NULL: dpkt.loopback.Loopback,
        dpkt.pcap.DLT_EN10MB: dpkt.ethernet.Ethernet,
        dpkt.pcap.DLT_LINUX_SLL: dpkt.sll.SLL,
        dpkt.pcap.DLT_LINUX_SLL2: dpkt.sll2.SLL2,
    }
    count, whole = 0, True
    try:
        with _Capture(io.FileIO(path)) as file:
            reader = dpkt.pcap.UniversalReader(file)
            link = links.get(reader.datalink())
            if link is None:
                raise ValueError(f"its link type, {reader.datalink()}, is not Ethernet")
            for seconds, record in reader:
                count += 1
                try:
                    ip = link(record).data
                except dpkt.UnpackError:
                    whole = False
                    continue
                is_ip = isinstance(ip, dpkt.ip.IP)
                # A short record is a bad packet, unless it turns out to be the last.
                whole = len(ip) >= ip.len if is_ip else len(record) >= 42
                if is_ip:
                    yield seconds, ip
    except (ValueError, dpkt.Error) as error:
        if not count:
            raise FormatError(
                f"{path} is not a readable pcap or pcapng file ({error}). Capture with tcpdump -w."
            ) from error
        whole = False
    except OSError as error:
        raise FileError(f"{path} cannot be read: {error.strerror}.") from error
    if not whole:
        raise FormatError(
            f"{path} is truncated near packet {count}. The scans before that were whole; copy the "
            "file again, or trim it with editcap."
        )
