"""Thread boundaries: between two stages, and between branches."""

from collections.abc import Callable
from functools import partial
from typing import Any

import reactivex
from reactivex import Observable, operators
from reactivex.disposable import CompositeDisposable
from reactivex.scheduler import CurrentThreadScheduler

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.ops.factories import factory
from streamgeo.ops.lifting import map_parcels
from streamgeo.stream.runtime.channel import OVERFLOWS, Channel
from streamgeo.stream.runtime.operator import Observer, Operator, Scheduler, Subscription
from streamgeo.stream.runtime.route import Parcel
from streamgeo.stream.runtime.stages import Stage
from streamgeo.stream.runtime.threads import emit, put_parcel


@factory
def queue(size: int = 1, *, overflow: str = "auto") -> Operator:
    """Run the stages that follow on a thread of their own, with `size` frames waiting at most.

    Args:
        overflow: What a full queue does: "block" the stages before it, "drop_oldest",
            "drop_newest", or end with an "error". "auto" drops the oldest frame after a live
            sensor, and otherwise blocks, so that a replay stays lossless.
    """
    size = options.integer("size", size)
    options.choice("overflow", overflow, OVERFLOWS)

    def connect(
        stage: Stage, frames: Observable[Any], observer: Observer, scheduler: Scheduler
    ) -> Subscription:
        channel: Channel[Parcel] = Channel(size, overflow, stage.tally("queue"))
        emitting = emit("queue", channel, observer, channel)
        put, finish = partial(put_parcel, channel, stage), channel.finish
        filling = frames.subscribe(put, finish, finish, scheduler=scheduler)
        return CompositeDisposable(emitting, filling)

    return Operator("queue", connect)


@factory
def fan_out(
    *branches: Callable[[Observable[Frame]], Observable[Any]], size: int = 1, overflow: str = "auto"
) -> Operator:
    """Give each frame to every branch, and merge what they emit. Earlier stages run once.

    Each branch is an operator (join several with `reactivex.compose`) behind a `queue` of its
    own. So after a live sensor a slow branch skips frames and holds up no other, and in a replay
    every branch gets every frame. `info["branch"]` is the position of a frame's branch.
    """
    if not branches or not all(map(callable, branches)):
        raise InputError("fan_out needs one or more operators, as in fan_out(ops.classify(), ...).")
    inlet = queue(size, overflow=overflow)

    def connect(
        stage: Stage, frames: Observable[Frame], observer: Observer, scheduler: Scheduler
    ) -> Subscription:
        shared: reactivex.Subject[Frame] = reactivex.Subject()
        outlets = [
            inlet(shared).pipe(operators.map(_tagger(number)), branch)
            for number, branch in enumerate(branches)
        ]
        # Last branch first, since stages are listed in reverse order of subscription.
        merged = reactivex.merge(*reversed(outlets))
        subscription = CompositeDisposable(map_parcels(Parcel, stage, merged, observer, scheduler))

        def start(*_: Any) -> None:
            subscription.add(frames.subscribe(shared, scheduler=scheduler))

        # Through the trampoline, where `merge` subscribes to the branches.
        subscription.add(CurrentThreadScheduler.singleton().schedule(start))
        return subscription

    return Operator("fan_out", connect)


def _tagger(number: int) -> Callable[[Any], Any]:
    return lambda item: item.with_info(branch=number) if isinstance(item, Frame) else item
