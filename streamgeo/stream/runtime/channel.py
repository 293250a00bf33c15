"""The bounded buffer between two threads."""

from collections import deque
from collections.abc import Iterator
from threading import Condition, Event
from typing import Generic, TypeVar

from streamgeo.core.errors import StreamGeoError
from streamgeo.stream.runtime.meter import Tally

Item = TypeVar("Item")

OVERFLOWS = ("auto", "block", "drop_oldest", "drop_newest", "error")


class QueueFullError(StreamGeoError, BufferError):
    """A consumer that may lose no frame cannot keep up with a source that cannot wait."""


class Channel(Generic[Item]):
    """Holds up to `size` items between a producer that calls `put` and a consumer that iterates.

    With a size of 0 the two take turns: `put` returns when the consumer asks for the next item.

    Attributes:
        tally: Counts the items that were taken and those that were dropped.
        is_live: Whether the last item came from a sensor. The overflow "auto" then drops the
            oldest item, and otherwise blocks.
        cancelled: Set when the consumer has gone.
        exhausted: Whether the consumer has reached the end, and found no error there.
        failed: Whether it has found one.
    """

    def __init__(self, size: int, overflow: str = "block", tally: Tally | None = None) -> None:
        self.tally = tally or Tally("")
        self.is_live = False
        self.cancelled = Event()
        self.exhausted = self.failed = False
        self._size = size
        self._overflow = overflow
        self._items: deque[Item] = deque()
        self._changed = Condition()
        self._finished = False
        self._asking = False
        self._error: BaseException | None = None

    def __len__(self) -> int:
        return len(self._items)

    def put(self, item: Item, *, is_live: bool = False) -> None:
        """Add an item, unless the channel has ended. If it is full, follow the overflow."""
        with self._changed:
            self.is_live = is_live
            if self._finished:
                return
            if self._size and len(self) >= self._size and not self._make_room():
                return
            self._items.append(item)
            self._changed.notify_all()
            while not (self._size or self._finished or (self._asking and not self._items)):
                self._changed.wait()

    def finish(self, error: BaseException | None = None) -> None:
        """Take no more items. The consumer gets those that are left, and then any `error`."""
        if isinstance(error, StopIteration | StopAsyncIteration):
            # Raised as it is, it would pass for the end of the stream.
            cause, error = error, RuntimeError(f"A stage of the stream raised {error!r}.")
            error.__cause__ = cause
        with self._changed:
            if not self._finished:
                self._finished, self._error = True, error
                self._changed.notify_all()

    def cancel(self) -> None:
        """Drop what is left, and wake both sides."""
        with self._changed:
            self.cancelled.set()
            self.tally.dropped += len(self)
            self._items.clear()
            self._finished, self._error = True, None
            self._changed.notify_all()

    def wait(self, timeout: float) -> bool:
        """Wait up to `timeout` seconds for an item or the end, and tell whether either came."""
        with self._changed:
            self._asking = True
            self._changed.notify_all()
            return self._changed.wait_for(lambda: bool(self._items) or self._finished, timeout)

    def __iter__(self) -> Iterator[Item]:
        return self

    def __next__(self) -> Item:
        with self._changed:
            # Short waits, because on Windows Ctrl-C does not interrupt one.
            while not (self._items or self.wait(0.1)):
                pass
            if not self._items:
                self.failed |= self._error is not None
                self.exhausted = not (self.failed or self.cancelled.is_set())
                raise self._error or StopIteration
            self._asking = False
            self.tally.frames += 1
            if self._size:
                self._changed.notify_all()
            return self._items.popleft()

    def _make_room(self) -> bool:
        """Deal with a full channel, and say whether the new item goes in."""
        overflow = self._overflow
        if overflow == "auto":
            overflow = "drop_oldest" if self.is_live else "block"
        if overflow == "block":
            self._changed.wait_for(lambda: len(self) < self._size or self._finished)
            return not self._finished
        self.tally.dropped += 1
        if overflow == "drop_oldest":
            self._items.popleft()
        elif overflow == "error":
            self.finish(
                QueueFullError(
                    f"The queue of {self._size} frames is full: the stages after it cannot keep "
                    'up. Make them faster, or pass overflow="drop_oldest" to skip frames.'
                )
            )
        return overflow == "drop_oldest"
