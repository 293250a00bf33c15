"""Threads that lose no error and are stopped at exit, and their ties to observables."""

import atexit
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import ContextVar, copy_context
from typing import Any, Protocol

from reactivex import Observable, abc
from reactivex.disposable import CompositeDisposable, Disposable
from reactivex.scheduler import CurrentThreadScheduler

from streamgeo.core import stopping
from streamgeo.stream.runtime.channel import Channel
from streamgeo.stream.runtime.route import Parcel, route_of, send
from streamgeo.stream.runtime.stages import Stage

# How long a stop waits for a stage to finish the frame that it is on.
GRACE_SECONDS = 5.0


class Job(Protocol):
    """What a thread works on. The thread ends soon after `cancel`."""

    cancelled: threading.Event

    def cancel(self) -> None: ...


class ThreadGroup:
    """A group of running threads, and the errors that they could hand to nobody else."""

    def __init__(self, on_error: Callable[[BaseException], None] = lambda _: None) -> None:
        self.jobs: dict[threading.Thread, Job] = {}
        self.errors: list[BaseException] = []
        self._on_error = on_error
        self._leaving: set[threading.Thread] = set()

    def release(self, thread: threading.Thread) -> None:
        """Let go of the job of a thread that has done its work, and has only to free its memory."""
        self._leaving.difference_update([one for one in self._leaving.copy() if not one.is_alive()])
        self._leaving.add(thread)
        del self.jobs[thread]

    def fail(self, error: BaseException) -> None:
        """Keep an error, and pass it to `on_error`."""
        self.errors.append(error)
        self._on_error(error)

    def join(self, seconds: float) -> None:
        """Wait up to `seconds` for the threads, and for any that they start meanwhile."""
        start = time.monotonic()
        while (waited := time.monotonic() - start) < seconds:
            # One that is still not cancelled after the grace feeds somebody else, through `share`.
            ending = [
                thread
                for thread, job in self.jobs.copy().items()
                if thread is not threading.current_thread()
                and (job.cancelled.is_set() or waited < GRACE_SECONDS)
            ]
            if not ending:
                break
            with suppress(RuntimeError):  # A thread is listed just before it starts.
                ending[0].join(0.1)
        # One that is still freeing tensors when Python exits would abort the process.
        for thread in self._leaving - {threading.current_thread()}:
            thread.join(GRACE_SECONDS)


_CHAINS, _DEVICES = ThreadGroup(), ThreadGroup()

# The threads of the `run` or `iterate` that the current thread works for.
current_group: ContextVar[ThreadGroup | None] = ContextVar("current_group", default=None)


@atexit.register
def _stop_everything() -> None:
    # Daemon threads would be cut off with their devices open and their recordings unfinished.
    for job in (_CHAINS.jobs | _DEVICES.jobs).values():
        job.cancel()
    _CHAINS.join(GRACE_SECONDS)
    _DEVICES.join(12 * GRACE_SECONDS)


def spawn(
    name: str, work: Callable[[], None], job: Job, *, device: bool = False
) -> threading.Thread:
    """Start `work` on a thread of the current group.

    An error that escapes is raised by the `run` or `iterate` that the thread works for. The
    thread of a `device` works for none, since it may outlast the one that started it.
    """
    group = None if device else current_group.get()
    groups = [_DEVICES if device else _CHAINS, *filter(None, [group])]

    def main() -> None:
        stopping.cancelled.set(job.cancelled)
        try:
            work()
        except BaseException as error:
            if group is None:
                raise
            group.fail(error)
        finally:
            for member in groups:
                member.release(thread)

    thread = threading.Thread(
        target=copy_context().run, args=(main,), name=f"streamgeo {name}", daemon=True
    )
    for member in groups:
        member.jobs[thread] = job
    thread.start()
    return thread


def emit(
    name: str, parcels: Iterable[Parcel], observer: abc.ObserverBase[Any], channel: Channel[Any]
) -> abc.DisposableBase:
    """Send `parcels`, which end when `channel` is cancelled, to `observer` from a new thread."""

    def work() -> None:
        try:
            for item, route in parcels:
                send(observer, item, route)
        except BaseException as error:
            if channel.cancelled.is_set():
                raise
            observer.on_error(error)  # type: ignore[arg-type]
        else:
            # A disposed observer ignores this. At exit, it lets the sinks close their files.
            observer.on_completed()
        finally:
            channel.cancel()

    def start(*_: Any) -> None:
        context.run(spawn, name, work, channel)

    # Through the trampoline, so that nothing is sent until every branch has subscribed.
    context = copy_context()
    starting = CurrentThreadScheduler.singleton().schedule(start)
    return CompositeDisposable(starting, Disposable(channel.cancel))


def put_parcel(channel: Channel[Parcel], stage: Stage, item: Any) -> None:
    """Add `item` to `channel`, with its route through `stage`."""
    route = route_of(item).then(stage)
    channel.put(Parcel(item, route), is_live=route.is_live)


def collect(
    stream: Observable[Any], channel: Channel[Any], on_next: Callable[[Any], None]
) -> abc.DisposableBase:
    """Subscribe `on_next`, which fills `channel`, on a new thread in case the stream blocks."""
    subscription = CompositeDisposable()

    def end(error: Exception | None = None) -> None:
        # Released first: the end may come on one of Rx's own threads, which nobody waits for.
        try:
            subscription.dispose()
        except Exception as late:
            error = late
        channel.finish(error)

    def subscribe(*_: Any) -> None:
        subscription.add(stream.subscribe(on_next, end, end))

    def work() -> None:
        try:
            # From inside the trampoline, `subscribe` returns before a synchronous source starts
            # to emit, so that even an endless one can be disposed.
            CurrentThreadScheduler.singleton().schedule(subscribe)
        except Exception as error:
            channel.finish(error)
            raise

    spawn("subscription", work, channel)
    return CompositeDisposable(Disposable(channel.cancel), subscription)
