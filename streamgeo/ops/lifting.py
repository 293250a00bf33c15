"""The one way from a method on frames, or from a subscription, to an operator on streams."""

from collections.abc import Callable
from functools import partial
from typing import Any

from reactivex import Observable, abc, operators

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.stream import scope
from streamgeo.stream.scope import Method as Method
from streamgeo.stream.stages import guarded

Operator = Callable[[Observable[Frame]], Observable[Frame]]
Observer = abc.ObserverBase[Any]
Scheduler = abc.SchedulerBase | None
Subscription = abc.DisposableBase


def subscribing(
    subscribe: Callable[[Observable[Any], Observer, Scheduler], Subscription],
) -> Callable[[Observable[Any]], Observable[Any]]:
    """The operator that calls `subscribe(frames, observer, scheduler)` for each subscriber.

    Whatever that makes belongs to the one subscription, and `scope.current()` is what follows.
    """
    return lambda frames: Observable(partial(subscribe, frames))


def lift(name: str, method: Method, *, warm: bool = True) -> Operator:
    """An operator, reported as stage `name`, that applies `method` to each frame.

    With `warm`, the method may be tried on a made-up frame before a live sensor opens, so that
    its kernels are loaded. Turn that off for a method with side effects.
    """
    return lift_stateful(name, lambda: method, warm=warm, memory=0)


def lift_stateful(
    name: str, start: Callable[[], Method], *, warm: bool = True, memory: int | None = 16
) -> Operator:
    """Like `lift`, for a method that remembers: each subscription calls `start` for its own.

    Args:
        memory: How many earlier frames a result depends on, which a batch run gives the method
            ahead of each range. None if it needs the whole stream.
    """

    def subscribe(
        frames: Observable[Frame], observer: Observer, scheduler: Scheduler
    ) -> Subscription:
        after = scope.current()
        after.remember(name, memory)
        method = guarded(name, start(), after)
        viewers = after.viewers if name.startswith("denoise") else ()

        def apply(item: object) -> Frame:
            frame = _checked(name, item)
            for viewer in viewers:
                viewer.keep_raw(frame)
            return method(frame)

        results = frames.pipe(operators.map(apply))
        with scope.upstream(warmers=(start, *after.warmers) if warm else after.warmers):
            return results.subscribe(observer, scheduler=scheduler)

    return subscribing(subscribe)


def _checked(name: str, item: object) -> Frame:
    if not isinstance(item, Frame):
        remedy = (
            "Pick one frame of it, or give synchronize merge=True"
            if isinstance(item, tuple)
            else "Make one with sg.Frame(points) in the stage before"
        )
        raise InputError(f"{name} takes an sg.Frame, and got {type(item).__name__}. {remedy}.")
    return item
