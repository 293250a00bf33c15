"""Network captures of a LiDAR: finding the sensor in one, and replaying it."""

import logging
from collections import defaultdict
from collections.abc import Collection, Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from streamgeo import FormatError, Frame, InputError
from streamgeo.stream import check_options
from streamgeo_drivers.datagrams import datagrams
from streamgeo_drivers.ouster.metadata import metadata_for
from streamgeo_drivers.ouster.scans import LEAST_BYTES, OusterAssembler, looks_like_ouster
from streamgeo_drivers.packets import Assembler, scans
from streamgeo_drivers.velodyne.scans import VelodyneAssembler, malformed

# A second or more of any LiDAR: every sensor in the capture shows within it.
_SURVEYED_DATAGRAMS = 2000
_MOST_LISTED = 8

# A sender's address, and the port that it sends to.
Flow = tuple[str, int]


def claims(path: Path) -> bool:
    """Tell whether `path` is a pcap or pcapng file."""
    return path.suffix.lower() in (".pcap", ".pcapng") and path.is_file()


def read_capture(
    path: Path,
    *,
    sender: str | None = None,
    port: int | None = None,
    metadata: str | Path | None = None,
    **options: Any,
) -> Generator[Frame, None, None]:
    """Yield the scans of the Velodyne or Ouster in `path`.

    Args:
        sender, port: The sensor's address and the port that it sends to, if there are several.
        metadata: An Ouster's JSON file; by default the one beside `path` that fits the packets.
        options: `returns`, and a Velodyne's `model` and `calibration`.
    """

    def is_wanted(flow: Flow) -> bool:
        return sender in (None, flow[0]) and port in (None, flow[1])

    surveyed = _survey(path)
    flows = {flow: payloads for flow, payloads in surveyed.items() if is_wanted(flow)}
    if not flows:
        raise FormatError(
            f"{path} has no Velodyne or Ouster packets"
            + (f" with that sender and port, only {_sized(surveyed)}." if surveyed else ".")
        )
    velodynes = {flow for flow, payloads in flows.items() if not all(map(malformed, payloads))}
    infos = {
        flow: info
        for flow in flows.keys() - velodynes
        if len(flows[flow][-1]) > LEAST_BYTES
        and (info := metadata_for(path, flows[flow], metadata)) is not None
    }
    ousters = {flow for flow, payloads in flows.items() if any(map(looks_like_ouster, payloads))}
    sensors = velodynes | ousters | infos.keys()
    if not sensors:
        raise FormatError(
            f"{path} holds packets that no driver knows: {_sized(flows)}. Only a Velodyne's and an "
            "Ouster's are read; convert others to a ROS bag or PCD files with their maker's tools."
        )
    # Giving one sensor's metadata chooses that sensor.
    candidates = sensors if metadata is None else set(infos)
    if len(candidates) > 1:
        raise InputError(f"{path} holds several sensors. Choose one: {_listed(candidates)}.")
    if not candidates & (velodynes | infos.keys()):
        searched = "no .json file beside it" if metadata is None else f"{metadata} is not one that"
        raise FormatError(
            f"{path} needs its Ouster metadata, and {searched} fits its packets. Pass metadata= "
            "with the file that was saved with this capture."
        )
    [chosen] = candidates
    # What sends as much as a LiDAR does may be one.
    busy = len(flows[chosen]) / 4
    if unknown := {f: p for f, p in flows.items() if f not in sensors and len(p) > max(busy, 1)}:
        logging.getLogger("streamgeo").warning(
            "%s also holds packets that no driver knows: %s.", path, _sized(unknown)
        )
    make: Any = OusterAssembler if chosen in infos else VelodyneAssembler
    arguments = [infos[chosen]] if chosen in infos else []
    check_options(path, make, *arguments, **options)
    assembler: Assembler = make(*arguments, **options)
    latecomers: set[Flow] = set()

    def packets() -> Iterator[tuple[bytes, int]]:
        with closing(datagrams(path)) as everything:
            for payload, arrival_ns, address, to_port in everything:
                if (flow := (address, to_port)) == chosen:
                    yield payload, arrival_ns
                elif is_wanted(flow) and (not malformed(payload) or looks_like_ouster(payload)):
                    latecomers.add(flow)

    yield from scans(assembler, packets(), path)
    if latecomers and metadata is None:
        raise InputError(
            f"{path} holds several sensors, and only the first to send was played. Choose one: "
            f"{_listed({chosen, *latecomers})}."
        )


def _survey(path: Path) -> dict[Flow, list[bytes]]:
    """Collect the first large payloads of each flow, after its very first if that is small."""
    flows: dict[Flow, list[bytes]] = defaultdict(list)
    large = 0
    try:
        with closing(datagrams(path)) as everything:
            for payload, _, sender, port in everything:
                is_large = len(payload) > LEAST_BYTES
                if is_large or ((sender, port) not in flows and len(flows) < _MOST_LISTED):
                    flows[sender, port].append(payload)
                if (large := large + is_large) == _SURVEYED_DATAGRAMS:
                    break
    except FormatError:
        # The scans before a cut are still good. The replay raises when it gets there.
        if not large:
            raise
    return flows


def _sized(flows: dict[Flow, list[bytes]]) -> str:
    """Describe the busiest flows, with the size of their packets."""
    busiest = sorted(flows, key=lambda flow: -len(flows[flow]))[:_MOST_LISTED]
    return "; ".join(f"{_listed([flow])} ({len(flows[flow][-1])} bytes)" for flow in busiest)


def _listed(flows: Collection[Flow]) -> str:
    return "; ".join(f"sender={sender!r}, port={port}" for sender, port in sorted(flows))
