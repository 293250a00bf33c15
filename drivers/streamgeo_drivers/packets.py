"""What every LiDAR that sends packets has in common, live or captured."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path

from streamgeo import FormatError, Frame

# How many packets may overtake one that is then still put in its place.
REORDER_WINDOW = 8


class Assembler(ABC):
    """Turns packets into scans. It counts a packet that it cannot use, and never raises for it."""

    bad_packets = 0
    last_refusal = ""

    @abstractmethod
    def fault(self, payload: bytes) -> str | None:
        """Say why `payload` is not a packet of this sensor; None if it is one."""

    @abstractmethod
    def add(self, payload: bytes, arrival_ns: int) -> list[Frame]:
        """Take a packet without `fault`, and return the scans that it finishes."""

    @abstractmethod
    def flush(self) -> list[Frame]:
        """Finish the scans that were begun, when no more packets are coming."""

    def refuse(self, reason: str, count: int = 1) -> None:
        """Count `count` bad packets, and keep the reason."""
        self.bad_packets += count
        self.last_refusal = reason


def scans(
    assembler: Assembler, packets: Iterable[tuple[bytes, int]], path: Path
) -> Iterator[Frame]:
    """Yield the scans in a capture's (payload, arrival time) pairs."""
    is_empty = True
    for payload, arrival_ns in packets:
        if fault := assembler.fault(payload):
            assembler.refuse(fault)
        elif frames := assembler.add(payload, arrival_ns):
            is_empty = False
            yield from frames
    rest = assembler.flush()
    if is_empty and not rest and assembler.bad_packets:
        raise all_refused(path, assembler.last_refusal)
    yield from rest


def all_refused(capture: object, reason: str) -> FormatError:
    """Make the error for a capture with no usable packet."""
    return FormatError(f"None of the packets in {capture} can be used: {reason.rstrip('.')}.")
