"""The place in a recording, shared by the thread that reads it and the page's controls."""

from threading import Condition


class Playhead:
    """The playback position, under a lock. Positions count from 0.

    Attributes:
        name: The source's.
        count: The number of frames; for a capture, None until it has been counted.
        seen: How many frames are known to exist meanwhile.
        position: Of the frame that was asked for last.
        playing: Whether the next frame follows by itself.
        loops: Whether the first follows the last.
        problem: Why playback stopped short, until it goes on.
    """

    def __init__(self, name: str, count: int | None, *, paused: bool, loops: bool) -> None:
        self.name, self.count, self.seen = name, count, 0
        self.position, self.playing, self.loops = -1, not paused, loops
        self.problem = ""
        self._sought: int | None = 0
        self.stopped = False
        self._changed = Condition()

    def toggle(self) -> None:
        """Pause, or play; at the end, from the start."""
        with self._changed:
            self.playing = not self.playing
            if self.playing and self._is_at_end:
                self._sought = 0
            self._changed.notify_all()

    def seek(self, position: int) -> None:
        """Pause at a frame, or at the nearest that there is."""
        with self._changed:
            last = position if self.count is None else self.count - 1
            self._sought, self.playing = max(min(position, last), 0), False
            self._changed.notify_all()

    def has_arrived(self, position: int) -> bool:
        """Tell whether no other frame than that at `position` is on its way."""
        return self._sought is None and (position == self.position or bool(self.problem))

    def stop(self) -> None:
        """End playback, and wake the reader."""
        with self._changed:
            self.stopped = True
            self._changed.notify_all()

    def advance(self) -> int | None:
        """Wait until a frame is wanted, and give its position; None once stopped."""
        with self._changed:
            if self._is_at_end and self._sought is None:
                self.playing = self.playing and self.loops and self.position > 0
                self._sought = 0 if self.playing else None
            self._changed.wait_for(lambda: self.playing or self.is_interrupted())
            self.position = self.position + 1 if self._sought is None else self._sought
            self._sought, self.problem = None, ""
            return None if self.stopped else self.position

    def wait(self, seconds: float) -> None:
        """Sleep, unless a control is used meanwhile."""
        with self._changed:
            self._changed.wait_for(lambda: self.is_interrupted() or not self.playing, seconds)

    def end_at(self, count: int) -> None:
        """Note that there is no frame at position `count`."""
        with self._changed:
            self.count, self.position = count, min(self.position, count - 1)

    def fail(self, problem: str) -> None:
        """Pause, since a frame cannot be read."""
        with self._changed:
            self.problem, self.playing = problem, False

    def is_interrupted(self) -> bool:
        """Tell whether the frame that was asked for is no longer wanted."""
        return self.stopped or self._sought is not None

    @property
    def _is_at_end(self) -> bool:
        return self.count is not None and self.position >= self.count - 1
