"""Measuring a running chain."""

import logging
import time
from collections.abc import Callable
from typing import Any

from reactivex import Observable
from reactivex.disposable import CompositeDisposable, Disposable
from reactivex.scheduler import CurrentThreadScheduler

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.ops.factories import factory
from streamgeo.ops.lifting import map_parcels
from streamgeo.stream.runtime.meter import Report, Tally
from streamgeo.stream.runtime.operator import Observer, Operator, Scheduler, Subscription
from streamgeo.stream.runtime.route import Parcel, Route, Upstream
from streamgeo.stream.runtime.stages import Stage


@factory
def measure(
    on_report: Callable[[Report], Any] | None = None, *, every: float | None = None
) -> Operator:
    """Time the stages before this one, reading included, and count their drops.

    Frames pass unchanged. On CUDA the measured stages wait for the GPU, so their times are true.

    Args:
        on_report: Gets a `Report` when the stream ends, however it ends. By default the report
            goes to the logger "streamgeo", at level INFO.
        every: Also report after this many seconds, again and again, as frames pass.
    """
    if not (on_report is None or callable(on_report)):
        raise InputError(f"on_report must be a function that takes a report, not {on_report!r}.")
    on_report = on_report or _log
    interval = float("inf") if every is None else options.positive("every", every)

    def connect(
        stage: Stage, frames: Observable[Any], observer: Observer, scheduler: Scheduler
    ) -> Subscription:
        upstream, age, count = Upstream(), Tally("frame age"), 0
        started = reported = time.monotonic()

        def report() -> None:
            nonlocal reported
            reported = time.monotonic()
            ages = age.report() if age.frames else None
            on_report(Report(count, reported - started, upstream.reports(), ages))

        def tally(item: Any, route: Route) -> Parcel:
            nonlocal count
            count += 1
            upstream.measure(route)
            is_sensed = isinstance(item, Frame) and any(one.is_live for one in route.stages)
            if is_sensed and "arrival_ns" in item.info:
                age.add((time.time_ns() - item.info["arrival_ns"]) / 1e9)
            if time.monotonic() - reported >= interval:
                report()
            return Parcel(item, route)

        def list_stages(*_: Any) -> None:
            upstream.measure(Route(tuple(stage.opened_since())))

        subscription = map_parcels(tally, stage, frames, observer, scheduler)
        # Routes alone would miss a branch that drops all its frames. Branches subscribe through
        # the trampoline, by when a synchronous source may have ended.
        list_stages()
        CurrentThreadScheduler.singleton().schedule(list_stages)
        return CompositeDisposable(subscription, Disposable(report))

    return Operator("measure", connect)


def _log(report: Report) -> None:
    logging.getLogger("streamgeo").info("\n%s", report)
