"""The operator that shows a stream in a browser."""

from contextlib import ExitStack

from reactivex import Observable, operators
from reactivex.disposable import CompositeDisposable, Disposable

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.ops.factories import factory
from streamgeo.ops.lifting import map_parcels
from streamgeo.stream.runtime.operator import Observer, Operator, Scheduler, Subscription
from streamgeo.stream.runtime.route import Parcel, Route, Upstream
from streamgeo.stream.runtime.stages import Stage
from streamgeo.viewer.server import PORT, Viewer, check_viewer


@factory
def view(
    viewer: Viewer | None = None,
    *,
    port: int = PORT,
    color: str | None = None,
    up: str | None = None,
) -> Operator:
    """Show the newest frame in a browser while the stream runs. Frames never wait.

    The address, with its token, is logged.

    Args:
        viewer: A `sg.viewer.Viewer` of your own, which stays open after the stream.
        port: For the viewer that is started otherwise. If it is taken, the next free one is used.
        color, up: What its points are first coloured by, and its up axis, as for `Viewer`.
    """
    check_viewer(port, color, up)
    if viewer is not None and (
        not isinstance(viewer, Viewer) or (port, color, up) != (PORT, None, None)
    ):
        raise InputError("Give view either an sg.viewer.Viewer, or the options for a new one.")

    def connect(
        stage: Stage, frames: Observable[Frame], observer: Observer, scheduler: Scheduler
    ) -> Subscription:
        with ExitStack() as owned:
            page = viewer or owned.enter_context(Viewer(port=port, color=color, up=up))
            upstream = Upstream()
            page.follow(upstream.reports)

            def show(frame: Frame, route: Route) -> Parcel:
                upstream.measure(route)
                for playhead in filter(None, (one.playhead for one in route.stages)):
                    page.steer(playhead)
                page.show(frame, route.raw, position=route.position)
                return Parcel(frame, route)

            watched = frames.pipe(operators.do_action(None, page.end, page.end))
            running = map_parcels(show, stage, watched, observer, scheduler)
            return CompositeDisposable(running, Disposable(owned.pop_all().close))

    return Operator("view", connect, memory=None)
