"""Measuring a running chain."""

import logging
import time
from collections.abc import Callable
from threading import Event
from typing import Any

from reactivex import Observable, operators
from reactivex.disposable import CompositeDisposable, Disposable

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.ops.flow.queues import Item, Passing
from streamgeo.ops.lifting import Observer, Scheduler, Subscription, subscribing
from streamgeo.stream import scope
from streamgeo.stream.meter import Report, Stage


def measure(
    on_report: Callable[[Report], Any] | None = None, *, every: float | None = None
) -> Passing[Item]:
    """Time the stages before this one, reading included, and count their drops.

    Frames pass unchanged. On CUDA the measured stages wait for the card, so their times are true.

    Args:
        on_report: Gets a `Report` when the stream ends, however it ends. By default the report
            goes to the logger "streamgeo", at level INFO.
        every: Also report after this many seconds, again and again, as frames pass.
    """
    if not (on_report is None or callable(on_report)):
        raise InputError(f"on_report must be a function that takes a report, not {on_report!r}.")
    send = on_report or (lambda report: logging.getLogger("streamgeo").info("\n%s", report))
    interval = float("inf") if every is None else options.positive("every", every)

    def subscribe(
        frames: Observable[Item], observer: Observer, scheduler: Scheduler
    ) -> Subscription:
        stages: list[Stage] = []
        age, live, count = Stage("frame age"), Event(), 0
        started = reported = time.monotonic()

        def report() -> None:
            nonlocal reported
            reported = time.monotonic()
            rows = tuple(stage.report() for stage in stages[::-1])
            send(Report(count, reported - started, rows, age.report() if age.frames else None))

        def tally(item: Item) -> None:
            nonlocal count
            count += 1
            if live.is_set() and isinstance(item, Frame) and "arrival_ns" in item.info:
                age.add((time.time_ns() - item.info["arrival_ns"]) / 1e9)
            if time.monotonic() - reported >= interval:
                report()

        after = scope.current()
        with scope.upstream(meters=(*after.meters, stages), live_flags=(*after.live_flags, live)):
            counted = frames.pipe(operators.do_action(tally))
            subscription = counted.subscribe(observer, scheduler=scheduler)
        return CompositeDisposable(subscription, Disposable(report))

    return subscribing(subscribe)
