"""From a method on several frames at once to an operator with a latency budget."""

import time
from collections.abc import Callable, Iterator, Sequence

from reactivex import Observable
from reactivex.disposable import CompositeDisposable

from streamgeo.core.frame import Frame
from streamgeo.ops.lifting import Observer, Operator, Scheduler, Subscription, subscribing
from streamgeo.stream import scope
from streamgeo.stream.channel import Channel
from streamgeo.stream.stages import guarded
from streamgeo.stream.threads import emit

BatchMethod = Callable[[Sequence[Frame]], Sequence[Frame]]


def lift_batched(name: str, method: BatchMethod, size: int, latency: float) -> Operator:
    """An operator that gives `method` up to `size` frames at once, on a thread of its own.

    A batch starts when it is full, or when its first frame would otherwise leave more than
    `latency` seconds after it came. A full stage holds up a replay, and drops a sensor's oldest.
    """

    def alone() -> Callable[[Frame], Frame]:
        return lambda frame: method([frame])[0]

    def subscribe(
        frames: Observable[Frame], observer: Observer, scheduler: Scheduler
    ) -> Subscription:
        after = scope.current()
        work = guarded(f"{name} (a batch)", method, after)
        channel: Channel[tuple[float, Frame]] = Channel(size, "auto", after.stage("queue"))
        emitting = emit(name, _results(channel, work, size, latency), observer, channel)
        with scope.upstream(
            live_flags=(*after.live_flags, channel.live), warmers=(alone, *after.warmers)
        ):
            filling = frames.subscribe(
                lambda frame: channel.put((time.monotonic(), frame)),
                channel.finish,
                channel.finish,
                scheduler=scheduler,
            )
        return CompositeDisposable(emitting, filling)

    return subscribing(subscribe)


def _results(
    channel: Channel[tuple[float, Frame]], work: BatchMethod, size: int, latency: float
) -> Iterator[Frame]:
    # Seconds a frame in the last batch. Until that is known, nothing is kept waiting.
    cost = latency
    for arrival, first in channel:
        batch = [first]
        # The end, or an error, stays in the channel until the frames before it have left.
        while (
            len(batch) < size
            and channel.wait(arrival + latency - cost * (len(batch) + 1) - time.monotonic())
            and len(channel)
        ):
            batch.append(next(channel)[1])
        start = time.monotonic()
        results = work(batch)
        cost = (time.monotonic() - start) / len(batch)
        yield from results
