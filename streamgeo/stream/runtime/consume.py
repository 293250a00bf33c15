"""Running a stream to its end: as a call, a loop or an asynchronous loop."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from typing import Any, Generic, TypeVar

from reactivex import Observable

from streamgeo.core.errors import InputError
from streamgeo.stream.runtime.channel import Channel
from streamgeo.stream.runtime.route import Upstream, route_of, without_route
from streamgeo.stream.runtime.threads import GRACE_SECONDS, ThreadGroup, collect, current_group

Item = TypeVar("Item")


def run(stream: Observable[Item], on_next: Callable[[Item], Any] | None = None) -> None:
    """Block until `stream` ends, calling `on_next` with each item on the caller's thread.

    An error from any of the stream's threads is raised here. However the call ends, Ctrl-C
    included, devices and files are closed first.
    """
    _check(stream)
    if not (on_next is None or callable(on_next)):
        raise InputError(f"on_next must be a function that takes a frame, not {on_next!r}.")
    with closing(_Consumer(stream, wants_items=on_next is not None)) as consumer:
        for item in consumer.items:
            assert on_next is not None
            on_next(item)


def iterate(stream: Observable[Item]) -> Generator[Item, None, None]:
    """Loop over the items of `stream`. Leaving the loop stops the stream.

    The chain waits while the loop's body runs, so memory is bounded and a live frame is fresh.
    End the chain with `ops.queue` to let the two overlap.
    """
    _check(stream)

    def items() -> Generator[Item, None, None]:
        with closing(_Consumer(stream)) as consumer:
            yield from consumer.items

    return items()


def aiterate(stream: Observable[Item]) -> AsyncGenerator[Item, None]:
    """Loop over the items of `stream` with `async for`, which never blocks the event loop."""
    _check(stream)

    async def items() -> AsyncGenerator[Item, None]:
        loop = asyncio.get_running_loop()
        consumer = _Consumer(stream)
        # A thread of its own, since a wait for a sensor must not use up the loop's pool.
        waiter = ThreadPoolExecutor(1, thread_name_prefix="streamgeo aiterate")
        end: Any = object()
        try:
            while (
                item := await loop.run_in_executor(waiter, next, consumer.items, end)
            ) is not end:
                yield item
        except BaseException:
            consumer.items.cancel()
            raise
        finally:
            closed = loop.run_in_executor(waiter, consumer.close)
            waiter.shutdown(wait=False)
            await asyncio.shield(closed)

    return items()


class _Consumer(Generic[Item]):
    """One subscription, and all the threads that work for it."""

    def __init__(self, stream: Observable[Item], *, wants_items: bool = True) -> None:
        self.items: Channel[Item] = Channel(0)
        self._threads, self._upstream = ThreadGroup(self.items.finish), Upstream()

        def on_next(item: Item) -> None:
            self._upstream.add(route_of(item))
            if wants_items:
                self.items.put(without_route(item))

        context = copy_context()
        context.run(current_group.set, self._threads)
        self._subscription = context.run(collect, stream, self.items, on_next)

    def close(self) -> None:
        # A stream that ended by itself may still be closing files: that gets all the time it needs.
        patience = math.inf if self.items.exhausted else GRACE_SECONDS
        try:
            self._subscription.dispose()
        finally:
            deadline = time.monotonic() + GRACE_SECONDS
            self._threads.join(patience)
            # Behind `subscribe_on`, stages close on a thread that is not ours.
            stages = self._upstream.own_stages
            for stage in stages:
                stage.closed.wait(max(deadline - time.monotonic(), 0))
        for error in (*self._threads.errors, *(stage.error for stage in stages)):
            if error is not None:
                raise error


def _check(stream: object) -> None:
    if not isinstance(stream, Observable):
        raise InputError(
            f"stream must be an Observable, not {type(stream).__name__}. "
            "Make one with sg.replay(path) or sg.live(source)."
        )
