"""Thread boundaries: between two stages, and between branches."""

from collections.abc import Callable
from typing import Any, TypeVar

import reactivex
from reactivex import Observable, operators
from reactivex.disposable import CompositeDisposable
from reactivex.scheduler import CurrentThreadScheduler

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.ops.lifting import Observer, Scheduler, Subscription, subscribing
from streamgeo.stream import scope
from streamgeo.stream.channel import OVERFLOWS, Channel
from streamgeo.stream.threads import emit

Item = TypeVar("Item")
Passing = Callable[[Observable[Item]], Observable[Item]]


def queue(size: int = 1, *, overflow: str = "auto") -> Passing[Item]:
    """Run the stages that follow on a thread of their own, with `size` frames waiting at most.

    Args:
        overflow: What a full queue does: "block" the stages before it, "drop_oldest",
            "drop_newest", or end with an "error". "auto" drops the oldest frame after a live
            sensor, and otherwise blocks, so that a replay stays lossless.
    """
    size = options.integer("size", size)
    options.choice("overflow", overflow, OVERFLOWS)

    def subscribe(
        frames: Observable[Item], observer: Observer, scheduler: Scheduler
    ) -> Subscription:
        after = scope.current()
        channel: Channel[Item] = Channel(size, overflow, after.stage("queue"))
        emitting = emit("queue", channel, observer, channel)
        with scope.upstream(live_flags=(*after.live_flags, channel.live)):
            filling = frames.subscribe(
                channel.put, channel.finish, channel.finish, scheduler=scheduler
            )
        return CompositeDisposable(emitting, filling)

    return subscribing(subscribe)


def fan_out(
    *branches: Callable[[Observable[Frame]], Observable[Any]], size: int = 1, overflow: str = "auto"
) -> Callable[[Observable[Frame]], Observable[Any]]:
    """Give each frame to every branch, and merge what they emit. Earlier stages run once.

    Each branch is an operator (join several with `reactivex.compose`) behind a `queue` of its
    own. So after a live sensor a slow branch skips frames and holds up no other, and in a replay
    every branch gets every frame. `info["branch"]` is the position of a frame's branch.
    """
    if not branches or not all(map(callable, branches)):
        raise InputError("fan_out needs one or more operators, as in fan_out(ops.classify(), ...).")
    size = options.integer("size", size)
    options.choice("overflow", overflow, OVERFLOWS)

    def subscribe(
        frames: Observable[Frame], observer: Observer, scheduler: Scheduler
    ) -> Subscription:
        after = scope.current()
        shared: reactivex.Subject[Frame] = reactivex.Subject()
        # The source is subscribed from here, not by the branches, so it has to be told what
        # they would have told it.
        inlets: list[scope.Scope] = []

        def inlet(_: Any) -> Observable[Frame]:
            inlets.append(scope.current())
            return shared

        def outlet(number: int) -> Observable[Any]:
            queued = reactivex.defer(inlet).pipe(queue(size, overflow=overflow))
            return branches[number](queued.pipe(operators.map(_tagger(number))))

        subscription = CompositeDisposable()

        def connect(*_: Any) -> None:
            with scope.upstream(**vars(scope.joined(after, inlets))):
                subscription.add(frames.subscribe(shared, scheduler=scheduler))

        # Last branch first, since `measure` lists stages in reverse order of subscription.
        merged = reactivex.merge(*map(outlet, reversed(range(len(branches)))))
        subscription.add(merged.subscribe(observer, scheduler=scheduler))
        subscription.add(CurrentThreadScheduler.singleton().schedule(connect))
        return subscription

    return subscribing(subscribe)


def _tagger(number: int) -> Callable[[Any], Any]:
    return lambda item: item.with_info(branch=number) if isinstance(item, Frame) else item
