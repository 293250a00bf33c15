"""The place in a recording, shared by the thread that reads it and the page's controls."""

from threading import Condition


class Playhead:
    """The playback position, under a lock.

    Attributes:
        count: The number of frames; for a capture, None until its end has been reached.
        position: Of the frame that was asked for last.
        playing: Whether the next frame follows by itself.
    """

    def __init__(self, count: int | None) -> None:
        self.count, self.position, self.playing = count, -1, True
        self._sought: int | None = None
        self._stopped = False
        self._changed = Condition()

    def toggle(self) -> None:
        """Pause, or play; at the end, from the start."""
        with self._changed:
            self.playing = not self.playing
            if self.playing and self._is_at_end:
                self._sought = 0
            self._changed.notify_all()

    def seek(self, position: int) -> None:
        """Pause at a frame."""
        with self._changed:
            self._sought, self.playing = max(position, 0), False
            self._changed.notify_all()

    def stop(self) -> None:
        """End playback, and wake the reader."""
        with self._changed:
            self._stopped = True
            self._changed.notify_all()

    def advance(self) -> int | None:
        """Wait until a frame is wanted, and give its position; None once stopped."""
        with self._changed:
            if self._is_at_end and self._sought is None:
                self.playing = False
            self._changed.wait_for(lambda: self.playing or self._is_interrupted())
            self.position = self.position + 1 if self._sought is None else self._sought
            self._sought = None
            return None if self._stopped else self.position

    def wait(self, seconds: float) -> None:
        """Sleep, unless a control is used meanwhile."""
        with self._changed:
            self._changed.wait_for(lambda: self._is_interrupted() or not self.playing, seconds)

    def end_at(self, count: int) -> None:
        """Note that there is no frame at position `count`."""
        with self._changed:
            self.count, self.position = count, count - 1

    def _is_interrupted(self) -> bool:
        return self._stopped or self._sought is not None

    @property
    def _is_at_end(self) -> bool:
        return self.count is not None and self.position >= self.count - 1
