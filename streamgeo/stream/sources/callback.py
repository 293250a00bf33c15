"""A source that the application feeds from a callback of its own."""

from typing import Any

from streamgeo.core.frame import Frame
from streamgeo.stream.runtime.channel import Channel

_BUFFERED_FRAMES = 32


class CallbackSource:
    """A `Source` for frames that arrive by callback, as from a ROS 2 subscription.

    Any thread may `push`. While no stream reads the source, only the latest frames are kept.
    """

    def __init__(self) -> None:
        self._channel: Channel[Frame] = Channel(_BUFFERED_FRAMES, "auto")
        self._is_open = False

    def push(self, points: Frame | Any, attrs: Any = None, **fields: Any) -> None:
        """Send a `Frame`, or a copy of (N, 3) `points` with the other arguments of `Frame`."""
        frame = points if isinstance(points, Frame) else Frame(points, attrs, **fields)
        # Once open, a burst waits for the reader, which never stalls, and `record=` misses none.
        self._channel.put(frame, is_live=not self._is_open)

    def finish(self, error: Exception | None = None) -> None:
        """End the stream after the frames pushed so far, with `error` if there is one."""
        self._channel.finish(error)

    def open(self) -> None:
        self._is_open = True

    def read(self, timeout: float) -> Frame | None:
        if not self._channel.wait(timeout):
            return None
        frame = next(self._channel, None)
        if frame is None:
            raise EOFError
        return frame

    def close(self) -> None:
        self._is_open = False
        finished, self._channel = self._channel, Channel(_BUFFERED_FRAMES, "auto")
        finished.cancel()

    def __repr__(self) -> str:
        return "CallbackSource()"
