"""What travels down a stream with each frame: the stages that it has passed.

Whether a queue may drop, what `measure` reports and what `record` notes are all read from here.
No stock operator or scheduler can come between, since nothing has to travel upstream.
"""

import threading
from typing import Any, NamedTuple

from reactivex import abc

from streamgeo.core.frame import Frame
from streamgeo.stream.runtime.meter import StageReport, Tally
from streamgeo.stream.runtime.stages import Stage, ticks


class Route(NamedTuple):
    """The `stages` so far, source first.

    For a viewer it also has the `raw` frame before any denoiser, and the `position` in `sg.play`.
    """

    stages: tuple[Stage, ...] = ()
    raw: Frame | None = None
    position: int | None = None

    @property
    def is_live(self) -> bool:
        """Whether it starts at a sensor that is still sending."""
        return any(stage.is_live and stage.closed_at is None for stage in self.stages)

    def then(self, *stages: Stage) -> "Route":
        """Extend the route by those of `stages` that are not on it."""
        return Route(tuple(dict.fromkeys((*self.stages, *stages))), self.raw, self.position)


class Parcel(NamedTuple):
    """An item, frame or not, on its way to another thread."""

    item: Any
    route: Route


class _Sending(threading.local):
    route = Route()


_sending = _Sending()


def send(observer: abc.ObserverBase[Any], item: Any, route: Route) -> None:
    """Give `observer` the `item` with its `route`. Whatever it makes of the item inherits that."""
    if isinstance(item, Frame) and item.route is not route and route.stages:
        item = item.replace(route=route)
    outer, _sending.route = _sending.route, route
    try:
        observer.on_next(item)
    finally:
        _sending.route = outer


def route_of(item: Any) -> Route:
    """Find the route of a frame, of several frames, or else of what this thread is sending."""
    routes = [frame.route for frame in _frames_in(item) if frame.route is not None]
    return joined(routes) if routes else _sending.route


def joined(routes: list[Route]) -> Route:
    """Join the routes of frames that are combined into one item."""
    first, *others = routes
    return first.then(*(stage for route in others for stage in route.stages)) if others else first


def without_route(item: Any) -> Any:
    """Take the route off frames that leave their stream, so that they can start another."""
    if isinstance(item, Frame):
        return item.with_history(item.history)
    return type(item)(map(without_route, item)) if _frames_in(item) else item


def _frames_in(item: Any) -> list[Frame]:
    items = item if type(item) in (tuple, list) else (item,)
    return [one for one in items if isinstance(one, Frame)]


class Upstream:
    """The stages before one place in a chain, source first, as the routes of its frames show them.

    A stage that is subscribed again, as by `concat` or `flat_map`, stays one entry.
    """

    def __init__(self) -> None:
        self._since = next(ticks)
        self._stages: list[Stage] = []
        self._earlier: dict[Stage, list[Tally]] = {}
        self._lock = threading.Lock()

    @property
    def stages(self) -> list[Stage]:
        with self._lock:
            return list(self._stages)

    @property
    def own_stages(self) -> list[Stage]:
        """Those that were not already running for somebody else."""
        return [stage for stage in self.stages if stage.opened_at > self._since]

    def add(self, route: Route) -> bool:
        """Take in a route, and tell whether it had a new stage."""
        with self._lock:
            is_new, place = False, len(self._stages)
            for stage in reversed(route.stages):
                if stage in self._earlier:
                    place = self._stages.index(stage)
                # A frame that was kept from an earlier run still has that run's stages.
                elif stage.closed_at is None or stage.closed_at > self._since:
                    is_new, place = True, self._insert(stage, place, route)
            return is_new

    def measure(self, route: Route) -> None:
        """Take in a route, and have its stages time themselves truly, also on a GPU."""
        for stage in route.stages if self.add(route) else ():
            stage.is_measured = True

    def reports(self) -> tuple[StageReport, ...]:
        """Report on every tally."""
        with self._lock:
            tallies = [tally for stage in self._stages for tally in self._totals(stage)]
        return tuple(tally.report() for tally in tallies)

    def _insert(self, stage: Stage, place: int, route: Route) -> int:
        """List `stage` before `place`, and give its position."""
        for position, other in reversed(list(enumerate(self._stages[:place]))):
            has_ended = other.closed_at is not None and other not in route.stages
            if has_ended and _kind(other) == _kind(stage):
                self._stages[position], self._earlier[stage] = stage, self._totals(other)
                del self._earlier[other]
                return position
        # Parallel branches are subscribed last first.
        while place and self._stages[place - 1] not in route.stages:
            if self._stages[place - 1].opened_at > stage.opened_at:
                break
            place -= 1
        self._stages.insert(place, stage)
        self._earlier[stage] = []
        return place

    def _totals(self, stage: Stage) -> list[Tally]:
        earlier = self._earlier[stage]
        return list(map(Tally.plus, earlier, stage.tallies)) if earlier else stage.tallies


def _kind(stage: Stage) -> tuple[Any, ...]:
    return stage.operator and stage.operator.name, [tally.name for tally in stage.tallies]
