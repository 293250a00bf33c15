"""Network captures of a LiDAR: finding the sensor in one, and replaying it."""

from collections import defaultdict
from collections.abc import Generator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from streamgeo import FormatError, Frame, InputError
from streamgeo.stream import check_options
from streamgeo_drivers.datagrams import datagrams
from streamgeo_drivers.ouster.metadata import metadata_for
from streamgeo_drivers.ouster.scans import OusterAssembler
from streamgeo_drivers.packets import Assembler, scans
from streamgeo_drivers.velodyne.scans import VelodyneAssembler, malformed

# A second or more of any LiDAR: every sensor in the capture shows within it.
_SURVEYED_DATAGRAMS = 2000
# An Ouster's LiDAR packets are larger than this, and its IMU packets and a Velodyne's GPS smaller.
_LEAST_BYTES = 700


def claims(path: Path) -> bool:
    return path.suffix.lower() in (".pcap", ".pcapng") and path.is_file()


def read_capture(
    path: Path,
    *,
    sender: str | None = None,
    port: int | None = None,
    metadata: str | Path | None = None,
    **options: Any,
) -> Generator[Frame, None, None]:
    """The scans of the Velodyne or Ouster in `path`.

    Args:
        sender, port: The sensor's address and the port that it sends to, if there are several.
        metadata: An Ouster's JSON file; by default the one beside `path` that fits the packets.
        options: `returns`, and a Velodyne's `model` and `calibration`.
    """
    surveyed = _survey(path)
    flows = {
        flow: payloads
        for flow, payloads in surveyed.items()
        if sender in (None, flow[0]) and port in (None, flow[1])
    }
    if not flows:
        raise FormatError(
            f"{path} has no Velodyne or Ouster packets"
            + (f" with that sender and port, only {_listed(surveyed)}." if surveyed else ".")
        )
    velodynes = {flow for flow, payloads in flows.items() if not all(map(malformed, payloads))}
    infos = {
        flow: info
        for flow in flows.keys() - velodynes
        if (info := metadata_for(path, flows[flow], metadata)) is not None
    }
    found = infos.keys() | (velodynes if metadata is None else set())
    if len(found) > 1:
        raise InputError(f"{path} holds several sensors. Choose one: {_listed(found)}.")
    if not found:
        searched = "no .json file beside it" if metadata is None else f"{metadata} is not one that"
        raise FormatError(
            f"{path} needs its Ouster metadata, and {searched} fits its packets. Pass metadata= "
            "with the file that was saved with this capture."
        )
    [chosen] = found
    make: Any = OusterAssembler if chosen in infos else VelodyneAssembler
    arguments = [infos[chosen]] if chosen in infos else []
    check_options(path, make, *arguments, **options)
    assembler: Assembler = make(*arguments, **options)
    with closing(datagrams(path)) as everything:
        packets = ((d.payload, d.arrival_ns) for d in everything if (d.sender, d.port) == chosen)
        yield from scans(assembler, packets, path)


def _survey(path: Path) -> dict[tuple[str, int], list[bytes]]:
    """The first large payloads of each (sender, port)."""
    flows = defaultdict(list)
    try:
        with closing(datagrams(path)) as everything:
            large = (datagram for datagram in everything if len(datagram.payload) > _LEAST_BYTES)
            for datagram in islice(large, _SURVEYED_DATAGRAMS):
                flows[datagram.sender, datagram.port].append(datagram.payload)
    except FormatError:
        # The scans before a cut are still good. The replay raises when it gets there.
        if not flows:
            raise
    return flows


def _listed(flows: Any) -> str:
    return "; ".join(f"sender={sender!r}, port={port}" for sender, port in sorted(flows))
