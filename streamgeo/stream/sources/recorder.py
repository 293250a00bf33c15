"""Recording a live sensor on a thread of its own, ahead of any drop."""

import atexit
import sys
from collections.abc import Callable
from contextlib import closing
from threading import Event
from typing import TYPE_CHECKING

from streamgeo.core.errors import FileError
from streamgeo.core.frame import Frame
from streamgeo.stream.runtime.channel import Channel
from streamgeo.stream.runtime.threads import spawn

if TYPE_CHECKING:
    from streamgeo.io import RecordingWriter

# Frames that wait for the disk may take this much memory: 2.5 s of a 640x480 camera at 30 Hz.
BACKLOG_BYTES = 512 * 2**20


class Recorder:
    """Writes every frame that it is given, without making the giver wait, or else raises."""

    def __init__(self, make_writer: "Callable[[], RecordingWriter]", path: object) -> None:
        self.cancelled = Event()
        self._path = path
        self._backlog: Channel[Frame] = Channel(sys.maxsize)
        self._bytes_given = self._bytes_written = 0
        self._error: BaseException | None = None
        self._thread = spawn("recorder", lambda: self._write_all(make_writer), self, device=True)

    def put(self, frame: Frame) -> None:
        """Queue a frame for the disk, or raise if the backlog is full."""
        self.check()
        if self._bytes_given - self._bytes_written > BACKLOG_BYTES:
            raise FileError(
                f"The disk under {self._path} cannot keep up with the sensor: "
                f"{len(self._backlog)} frames are waiting. The recording is whole up to frame "
                f"{frame.sequence - 1}. Use a faster disk, or a lower rate or resolution."
            )
        self._bytes_given += _size(frame)
        self._backlog.put(frame)

    def check(self) -> None:
        """Raise, once, the error that stopped the writing."""
        if self._error is not None:
            error, self._error = self._error, None
            raise error

    def cancel(self) -> None:
        # The sensor's thread may have one more frame to give, and calls `close` after it.
        self.cancelled.set()

    def close(self) -> None:
        """Wait until the backlog is on disk."""
        self._backlog.finish()
        self._thread.join()
        self.check()

    def _write_all(self, make_writer: "Callable[[], RecordingWriter]") -> None:
        try:
            with closing(make_writer()) as writer:
                # At exit the writer would close itself first, and cut off the backlog.
                atexit.unregister(writer.close)
                for frame in self._backlog:
                    writer.write(frame)
                    self._bytes_written += _size(frame)
        except BaseException as error:
            self._error = error


def _size(frame: Frame) -> int:
    # An empty frame is not free either.
    return 4096 + sum(part.nbytes for part in (frame.points, frame.index, *frame.attrs.values()))
