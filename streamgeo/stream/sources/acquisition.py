"""Reading a source without end: the timeout, reconnection, and numbering across gaps."""

import logging
import sys
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from threading import Event, Lock

from streamgeo.core.errors import FileError, InputError, SensorTimeoutError
from streamgeo.core.frame import Frame
from streamgeo.stream.drivers.source import POLL_SECONDS, Source

FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.1, 5.0

_interval_lock = Lock()
_usual_intervals: list[float] = []


def capture(
    source: Source, timeout: float, reconnect: bool, stopped: Event, on_poll: Callable[[], None]
) -> Generator[Frame, None, None]:
    """Open `source` and yield its frames, stamped with their arrival, until `stopped` or its end.

    `sequence` always rises, and skips the frames that an outage is likely to have cost.
    `on_poll` is called before every read, and may raise to end the capture.
    """
    numbering = _Numbering()
    pause, has_opened = FIRST_RETRY_SECONDS, False
    while not stopped.is_set():
        try:
            source.open()
            has_opened = True
            with closing(source), _fast_thread_switching():
                for frame in _read(source, timeout, stopped, on_poll):
                    pause = FIRST_RETRY_SECONDS
                    yield numbering.stamp(frame)
            return
        except OSError as error:
            # A sensor that was never there is more likely a mistake than an outage.
            if not (reconnect and has_opened) or isinstance(error, FileError):
                raise
            logging.getLogger("streamgeo").warning("%s Trying again in %.1f s.", error, pause)
        numbering.interrupted = True
        stopped.wait(pause)
        pause = min(2 * pause, LAST_RETRY_SECONDS)


@contextmanager
def _fast_thread_switching() -> Iterator[None]:
    """Have Python switch threads every 0.1 ms for as long as any sensor is open.

    A reader asks for the GIL once a packet. At the usual 5 ms a turn, one stage of plain Python
    would hold it to 200 packets a second, a third of what a small LiDAR sends.
    """
    with _interval_lock:
        _usual_intervals.append(sys.getswitchinterval())
        sys.setswitchinterval(min(_usual_intervals[0], 1e-4))
    try:
        yield
    finally:
        with _interval_lock:
            sys.setswitchinterval(_usual_intervals.pop())


def _read(
    source: Source, timeout: float, stopped: Event, on_poll: Callable[[], None]
) -> Iterator[Frame]:
    heard = time.monotonic()
    while not stopped.is_set():
        on_poll()
        asked = time.monotonic()
        try:
            frame = source.read(min(POLL_SECONDS, timeout))
        except EOFError:
            return
        if isinstance(frame, Frame):
            yield frame
            heard = time.monotonic()
        elif frame is not None:
            raise InputError(f"{source!r}.read must return an sg.Frame or None, not {type(frame)}.")
        elif asked - heard >= timeout:
            refused = getattr(source, "bad_packets", 0)
            reason = f" ({why})" if (why := getattr(source, "last_refusal", "")) else ""
            cause = getattr(source, "silence_cause", None) or "Check its power, cable and address"
            raise SensorTimeoutError(
                f"{source!r} sent no frame for {timeout:g} s"
                + (f", and {refused} packets were refused{reason}" if refused else "")
                + f". {cause}; sg.live(..., reconnect=True) rides out an outage, and timeout= "
                "allows a longer silence."
            )
        else:
            # A source that answers None at once must not spin a core.
            stopped.wait(asked + 0.001 - time.monotonic())


class _Numbering:
    """Carries a sensor's frame count on through restarts and wrap-arounds."""

    def __init__(self) -> None:
        self.interrupted = False
        self._reconnections = 0
        self._offset = 0
        self._last: int | None = None
        self._last_time = 0.0
        self._period = float("inf")

    def stamp(self, frame: Frame) -> Frame:
        now = time.monotonic()
        info = {**frame.info, "arrival_ns": time.time_ns()}
        if self._last is not None:
            elapsed = now - self._last_time
            if self.interrupted:
                self._reconnections += 1
                info["gap_seconds"] = elapsed
                step = max(2, round(elapsed / self._period))
                self._offset = self._last + step - frame.sequence
            else:
                self._offset = max(self._offset, self._last + 1 - frame.sequence)
                known = self._period < float("inf")
                self._period = max(0.9 * self._period + 0.1 * elapsed if known else elapsed, 1e-3)
        info["reconnections"] = self._reconnections
        self._last, self._last_time = frame.sequence + self._offset, now
        self.interrupted = False
        return frame.replace(sequence=self._last, info=info)
