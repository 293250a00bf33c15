"""What `live` needs of a sensor."""

from typing import Protocol, runtime_checkable

from streamgeo.core.frame import Frame

# How long one read may wait, and so how soon a stop is noticed.
POLL_SECONDS = 0.05


@runtime_checkable
class Source(Protocol):
    """A sensor. `live` owns the thread, the timeout, reconnection and dropping, so this need not.

    One thread calls `open`, `read` many times, and `close` once, and may then start again.
    `streamgeo.stream.check_source` tests a source against this contract.

    These members are used if they exist: `bad_packets`, a running count of refused input;
    `last_refusal`, the reason for the latest; `silence_cause`, a sentence with no full stop that
    replaces a timeout's advice to check the cable; and `check()`, which is called before kernels
    are warmed, to raise at once if `open` is sure to fail. A static `discover()` gives the address
    and model of each sensor that is attached, for `streamgeo devices`.
    """

    def open(self) -> None:
        """Start the device, or raise `SensorError` and leave nothing open."""

    def read(self, timeout: float) -> Frame | None:
        """Return the next frame, in its own memory, or None after `timeout` seconds.

        Raise `SensorError` if the device is lost, and `EOFError` if the source has ended.
        """

    def close(self) -> None:
        """Release the device. Called once for each `open` that succeeded."""
