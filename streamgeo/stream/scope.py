"""What a stage learns, as it is subscribed, about the stages after it.

A subscription travels from the consumer up to the source. Each stage on the way may add to the
scope, so that a source knows whom to report to and what to warm, even through stock operators.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

from reactivex.scheduler import CurrentThreadScheduler

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.stream.meter import Stage

if TYPE_CHECKING:
    from streamgeo.stream.threads import Crew
    from streamgeo.viewer.server import Viewer

Method = Callable[[Frame], Frame]


@dataclass(frozen=True)
class Scope:
    """
    Attributes:
        crew: Collects the threads and stray errors of one `run` or `iterate`.
        meters: For each `measure` downstream, the stages that it reports, last first.
        warmers: Each makes the method of a stage downstream, in the order that frames meet them.
        live_flags: A live source sets these, to tell stages that they must never make it wait.
        chains: For each `record` downstream, the operators before it with their options.
        overwritten: The recordings that a `record` downstream will replace, resolved.
        viewers: Those of each `view` downstream.
        memories: While a batch run is planned, how many frames each stage looks back.
    """

    crew: "Crew | None" = None
    meters: tuple[list[Stage], ...] = ()
    warmers: tuple[Callable[[], Method], ...] = ()
    live_flags: tuple[Event, ...] = ()
    chains: tuple[list[dict[str, Any]], ...] = ()
    overwritten: tuple[Path, ...] = ()
    viewers: tuple["Viewer", ...] = ()
    memories: list[int] | None = None

    def remember(self, name: str, frames: int | None) -> None:
        """Say how many earlier frames the stage `name` depends on; None for the whole stream."""
        if self.memories is None:
            return
        if frames is None:
            raise InputError(
                f"{name} needs the whole stream, so it cannot run on ranges of frames. Leave it "
                "out of the chain, or run without workers."
            )
        self.memories.append(frames)

    def stage(self, name: str) -> Stage:
        """A tally of time and drops, which every `measure` downstream reports."""
        stage = Stage(name)
        for stages in self.meters:
            stages.append(stage)
        return stage


_SCOPE: ContextVar[Scope] = ContextVar("scope")


def current() -> Scope:
    return _SCOPE.get(Scope())


def joined(after: Scope, branches: list[Scope]) -> Scope:
    """The scope of a source that feeds all of `branches`, which meet again in `after`."""
    lists: dict[str, Any] = {
        name: tuple({id(item): item for one in branches for item in getattr(one, name)}.values())
        for name in ("meters", "warmers", "live_flags", "chains", "overwritten", "viewers")
    }
    return replace(after, **lists)


@contextmanager
def upstream(**changes: Any) -> Iterator[None]:
    """Change the scope for whatever is subscribed inside the block."""
    outer = current()
    inner = replace(outer, **changes)
    # Stock `merge` and `concat` put off subscribing to their sources, on Rx's trampoline. That
    # runs in order, so an entry on either side of theirs gives them the same scope.
    trampoline = CurrentThreadScheduler.singleton()
    trampoline.schedule(lambda *_: enter(inner))
    enter(inner)
    try:
        yield
    finally:
        enter(outer)
        trampoline.schedule(lambda *_: enter(outer))


def enter(scope: Scope) -> None:
    _SCOPE.set(scope)
