"""Letting long work on one frame end early, once the stream that it is for has been stopped."""

from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextvars import ContextVar
from threading import Event
from typing import TypeVar

Item = TypeVar("Item")

# Set when nobody waits any more for what the current thread makes.
cancelled: ContextVar[Event | None] = ContextVar("cancelled", default=None)


def while_wanted(items: Iterable[Item]) -> Iterator[Item]:
    """Yield `items`, and raise CancelledError in place of the next if the work is cancelled."""
    for item in items:
        if (event := cancelled.get()) is not None and event.is_set():
            raise CancelledError("The stream was stopped.")
        yield item
