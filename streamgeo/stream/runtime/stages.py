"""A stage: one source or operator, running for one subscription."""

import time
from collections.abc import Callable
from itertools import count
from threading import Event, get_ident
from typing import Any, ParamSpec, Protocol, TypeVar
from weakref import WeakValueDictionary

import torch
from reactivex import abc
from reactivex.disposable import Disposable

from streamgeo.core.errors import DeviceError
from streamgeo.core.frame import Frame
from streamgeo.kernels.devices import wait_for
from streamgeo.stream.runtime.meter import Tally
from streamgeo.viewer.playhead import Playhead

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# Orders the openings and closings of all stages.
ticks = count()
_open: WeakValueDictionary[int, "Stage"] = WeakValueDictionary()


class Described(Protocol):
    """What a stage knows of its `Operator`."""

    @property
    def name(self) -> str: ...
    @property
    def description(self) -> dict[str, Any]: ...
    @property
    def warm_up(self) -> Callable[[], Callable[[Frame], Frame]] | None: ...
    @property
    def denoises(self) -> bool: ...


class Stage:
    """Frames carry the stages that they have passed, so later ones can read these.

    Attributes:
        operator: None for a source.
        opened_at, closed_at: Ticks. A subscription starts at the consumer and ends at the source,
            so of two stages in a chain the later one opens first.
        tallies: Its times and drops, each a row of a report.
        is_live: Whether it is a sensor, which nothing may keep waiting.
        is_measured: Set by a `measure` downstream.
        playhead: The controls of a source that a viewer steers.
        error: What went wrong as it closed.
    """

    def __init__(self, operator: Described | None = None, *, is_live: bool = False) -> None:
        self.operator, self.is_live = operator, is_live
        self.opened_at = next(ticks)
        self._thread = get_ident()
        self.closed_at: int | None = None
        self.closed = Event()
        self.tallies: list[Tally] = []
        self.is_measured = False
        self.playhead: Playhead | None = None
        self.error: Exception | None = None

    def run(self, subscribe: Callable[[], abc.DisposableBase]) -> abc.DisposableBase:
        """Call `subscribe`, and stay open until its subscription has been disposed."""
        _open[self.opened_at] = self
        try:
            subscription = subscribe()
        except BaseException:
            self._close(Disposable())
            raise
        return Disposable(lambda: self._close(subscription))

    def opened_since(self) -> list["Stage"]:
        """List the stages that this one's subscribing has opened so far, source first."""
        later = [stage for stage in open_stages() if stage.opened_at > self.opened_at]
        return [stage for stage in later if stage._thread == self._thread]

    def tally(self, name: str) -> Tally:
        """Add a row to the reports that list this stage."""
        self.tallies.append(tally := Tally(name))
        return tally

    def timed(self, name: str, method: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        """Wrap `method` so that the row `name` has its times, and its GPU errors are named."""
        tally = self.tally(name)

        def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            try:
                self._wait_for_gpu(*args)
                start = time.perf_counter()
                result = method(*args, **kwargs)
                self._wait_for_gpu(result)
            except torch.OutOfMemoryError as error:
                raise DeviceError(
                    f"The GPU ran out of memory in {name}. Put ops.voxel_downsample or "
                    'ops.sample before it, or give the source device="cpu".'
                ) from error
            if result is not None:
                tally.add(time.perf_counter() - start)
            return result

        return call

    def _wait_for_gpu(self, *values: object) -> None:
        # CUDA calls return before their work is done, which would bill it to a later stage.
        for value in values if self.is_measured else ():
            if isinstance(value, Frame):
                wait_for(value.device)

    def _close(self, subscription: abc.DisposableBase) -> None:
        try:
            subscription.dispose()
        except Exception as error:
            self.error = error
            raise
        finally:
            _open.pop(self.opened_at, None)
            self.closed_at = next(ticks)
            self.closed.set()


def open_stages() -> list[Stage]:
    """List the stages subscribed in this process, each chain's in the order of its pipe."""
    stages = [stage for reference in _open.valuerefs() if (stage := reference())]
    return sorted(stages, key=lambda stage: -stage.opened_at)


def is_viewed() -> bool:
    """Tell whether any stream of this process has an `ops.view`."""
    return any(stage.operator and stage.operator.name == "view" for stage in open_stages())
