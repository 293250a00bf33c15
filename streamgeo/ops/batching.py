"""From a method on several frames at once to an operator with a latency budget."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from reactivex import Observable
from reactivex.disposable import CompositeDisposable

from streamgeo.core.frame import Frame
from streamgeo.ops.lifting import check_frame
from streamgeo.stream.runtime.channel import Channel
from streamgeo.stream.runtime.operator import Observer, Operator, Scheduler, Subscription
from streamgeo.stream.runtime.route import Parcel, Route, route_of
from streamgeo.stream.runtime.stages import Stage
from streamgeo.stream.runtime.threads import emit

BatchMethod = Callable[[Sequence[Frame]], Sequence[Frame]]


def lift_batched(name: str, method: BatchMethod, size: int, latency: float) -> Operator:
    """Make an operator that gives `method` up to `size` frames at once, on a thread of its own.

    A batch starts when it is full, or when its first frame would otherwise leave more than
    `latency` seconds after it came. A full stage holds up a replay, and drops a sensor's oldest.
    """

    def checked(items: Sequence[object]) -> Sequence[Frame]:
        return method([check_frame(name, item) for item in items])

    def alone() -> Callable[[Frame], Frame]:
        return lambda frame: method([frame])[0]

    def connect(
        stage: Stage, frames: Observable[Frame], observer: Observer, scheduler: Scheduler
    ) -> Subscription:
        channel: Channel[_Arrival] = Channel(size, "auto", stage.tally("queue"))
        work = stage.timed(f"{name} (a batch)", checked)
        emitting = emit(name, _results(channel, work, size, latency), observer, channel)

        def put(item: Frame) -> None:
            route = route_of(item).then(stage)
            channel.put(_Arrival(time.monotonic(), item, route), is_live=route.is_live)

        filling = frames.subscribe(put, channel.finish, channel.finish, scheduler=scheduler)
        return CompositeDisposable(emitting, filling)

    return Operator(name, connect, warm_up=alone)


class _Arrival(NamedTuple):
    time: float
    frame: Frame
    route: Route


def _results(
    channel: Channel[_Arrival], work: BatchMethod, size: int, latency: float
) -> Iterator[Parcel]:
    # Seconds a frame in the last batch. Until that is known, nothing is kept waiting.
    cost = latency
    for first in channel:
        batch = [first]
        # The end, or an error, stays in the channel until the frames before it have left.
        while (
            len(batch) < size
            and channel.wait(first.time + latency - cost * (len(batch) + 1) - time.monotonic())
            and len(channel)
        ):
            batch.append(next(channel))
        start = time.monotonic()
        results = work([arrival.frame for arrival in batch])
        cost = (time.monotonic() - start) / len(batch)
        yield from map(Parcel, results, (arrival.route for arrival in batch))
