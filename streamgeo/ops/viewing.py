"""The operator that shows a stream in a browser."""

from contextlib import ExitStack

from reactivex import Observable, operators
from reactivex.disposable import CompositeDisposable, Disposable

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.ops.lifting import Observer, Operator, Scheduler, Subscription, subscribing
from streamgeo.stream import scope
from streamgeo.stream.meter import Stage
from streamgeo.viewer.server import PORT, Viewer, check_viewer


def view(viewer: Viewer | None = None, *, port: int = PORT, color: str | None = None) -> Operator:
    """Show the newest frame at http://127.0.0.1:8080 while the stream runs. Frames never wait.

    Args:
        viewer: A `sg.viewer.Viewer` of your own, which stays open after the stream.
        port: For the viewer that is started otherwise. If it is taken, the next free one is used.
        color: What its points are first coloured by: an attribute, "height", "range" or "shading".
    """
    check_viewer(port, color)
    if viewer is not None and (not isinstance(viewer, Viewer) or (port, color) != (PORT, None)):
        raise InputError("Give view either an sg.viewer.Viewer, or port= and color= for a new one.")

    def subscribe(
        frames: Observable[Frame], observer: Observer, scheduler: Scheduler
    ) -> Subscription:
        after = scope.current()
        after.remember("view", None)
        with ExitStack() as owned:
            page = viewer or owned.enter_context(Viewer(port=port, color=color))
            stages: list[Stage] = []
            page.follow(lambda: [stage.report() for stage in stages[::-1]])
            with scope.upstream(meters=(*after.meters, stages), viewers=(*after.viewers, page)):
                shown = frames.pipe(operators.do_action(page.show))
                running = shown.subscribe(observer, scheduler=scheduler)
            return CompositeDisposable(running, Disposable(owned.pop_all().close))

    return subscribing(subscribe)
