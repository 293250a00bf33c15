"""From a method on frames, or a place to save them, to an operator on streams."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from reactivex import Observable
from reactivex.disposable import CompositeDisposable, Disposable

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.stream.runtime.operator import Method as Method
from streamgeo.stream.runtime.operator import Observer, Scheduler, Subscription
from streamgeo.stream.runtime.operator import Operator as Operator
from streamgeo.stream.runtime.route import Parcel, Route, route_of, send
from streamgeo.stream.runtime.stages import Stage, is_viewed


def lift(name: str, method: Method, *, warm: bool = True) -> Operator:
    """Make an operator, reported as `name`, that applies `method` to each frame.

    With `warm`, the method may be tried on made-up frames before a live sensor opens, so that
    its kernels are loaded. Turn that off for a method with side effects.
    """
    _check_callable("method", method)
    return lift_stateful(name, lambda: method, warm=warm, memory=0)


def lift_stateful(
    name: str, start: Callable[[], Method], *, warm: bool = True, memory: int | None = 16
) -> Operator:
    """Make an operator of a method that remembers: each subscription calls `start` for its own.

    Args:
        memory: How many earlier frames a result depends on, which a batch run gives the method
            ahead of each range. None if it needs the whole stream.
    """
    _check_callable("start", start)

    def connect(
        stage: Stage, frames: Observable[Frame], observer: Observer, scheduler: Scheduler
    ) -> Subscription:
        method = stage.timed(name, start())
        keeps_raw = stage.operator is not None and stage.operator.denoises and is_viewed()

        def apply(item: object, route: Route) -> Parcel:
            frame = check_frame(name, item)
            if keeps_raw and route.raw is None:
                route = route._replace(raw=frame)
            return Parcel(method(frame), route)

        return map_parcels(apply, stage, frames, observer, scheduler)

    memory = None if memory is None else options.integer("memory", memory, least=0)
    warm_up = start if options.flag("warm", warm) else None
    return Operator(options.text("name", name), connect, memory=memory, warm_up=warm_up)


class Sink(NamedTuple):
    """Where one subscription's frames are saved.

    Attributes:
        save: Takes each frame.
        close: Is called, perhaps twice, however the stream ends; with the error, if there is one.
        finish: Is called before that if the stream has reached its end.
    """

    save: Callable[[Frame], object]
    close: Callable[[BaseException | None], None]
    finish: Callable[[], object] = lambda: None


def lift_sink(name: str, open_sink: Callable[[], Sink]) -> Operator:
    """Make an operator that saves each frame and passes it on. The end waits for the closing."""

    def connect(
        stage: Stage, frames: Observable[Frame], observer: Observer, scheduler: Scheduler
    ) -> Subscription:
        sink = open_sink()
        tally = stage.tally(name)

        def save(item: object, route: Route) -> Parcel:
            start = time.perf_counter()
            sink.save(check_frame(name, item))
            tally.add(time.perf_counter() - start)
            return Parcel(item, route)

        def end(error: Exception | None = None) -> None:
            try:
                if error is None:
                    sink.finish()
                sink.close(error)
            except Exception as failure:
                error = error or failure
            observer.on_completed() if error is None else observer.on_error(error)

        try:
            saved = Observable[Frame](partial(map_parcels, save, stage, frames))
            running = saved.subscribe(observer.on_next, end, end, scheduler=scheduler)
        except BaseException as error:
            sink.close(error)
            raise
        return CompositeDisposable(running, Disposable(lambda: sink.close(None)))

    return Operator(name, connect, memory=None)


def map_parcels(
    step: Callable[[Any, Route], Parcel],
    stage: Stage,
    source: Observable[Any],
    observer: Observer,
    scheduler: Scheduler,
) -> Subscription:
    """Subscribe to `source`, and send on what `step` makes of each item and its route."""

    def on_next(item: Any) -> None:
        try:
            result, route = step(item, route_of(item))
        except Exception as error:
            observer.on_error(error)
        else:
            send(observer, result, route.then(stage))

    return source.subscribe(on_next, observer.on_error, observer.on_completed, scheduler=scheduler)


def check_frame(name: str, item: object) -> Frame:
    """Refuse an input of the operator `name` that is not a frame."""
    if not isinstance(item, Frame):
        remedy = (
            "Pick one frame of it, or give synchronize merge=True"
            if isinstance(item, tuple)
            else "Make one with sg.Frame(points) in the stage before"
        )
        raise InputError(f"{name} takes an sg.Frame, and got {type(item).__name__}. {remedy}.")
    return item


def _check_callable(name: str, value: object) -> None:
    if not callable(value):
        raise InputError(f"{name} must be a function, not {value!r:.80}.")
