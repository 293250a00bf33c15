"""An operator: a small object that states what it is, and connects itself to a stream."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from reactivex import Observable, abc

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.stream.runtime.observable import Stream
from streamgeo.stream.runtime.stages import Stage

Method = Callable[[Frame], Frame]
Observer = abc.ObserverBase[Any]
Scheduler = abc.SchedulerBase | None
Subscription = abc.DisposableBase
# An operator of streamgeo, a stock one, or any composition of them.
Step = Callable[[Observable[Any]], Observable[Any]]
Connect = Callable[[Stage, Observable[Any], Observer, Scheduler], Subscription]


@dataclass(frozen=True, eq=False)
class Operator:
    """A step for `pipe`. It holds no state: each subscription gets a `Stage` of its own.

    Attributes:
        name: As reports and recordings list it.
        connect: Subscribes to the source for one stage, and passes its results to the observer.
        options: What it was built with, in values that JSON can hold.
        memory: How many earlier frames a result depends on; None for the whole stream.
        warm_up: Makes a throwaway copy of its method, to load kernels before a sensor opens.
        denoises: Whether a viewer shows its input, as the raw frame, with the result.
        function: What under `sg.` does the same without a stream.
    """

    name: str
    connect: Connect = field(repr=False)
    options: Mapping[str, Any] = field(default_factory=dict)
    memory: int | None = 0
    warm_up: Callable[[], Method] | None = field(default=None, repr=False)
    denoises: bool = field(default=False, repr=False)
    function: str | None = field(default=None, repr=False)

    @property
    def description(self) -> dict[str, Any]:
        """Its name and options, as a step of a chain file has them."""
        return {"operator": self.name, **self.options}

    def __call__(self, source: Observable[Any]) -> Stream[Any]:
        if isinstance(source, Frame):
            raise given_a_frame(self.name, self.function)
        if on_pipe := _on_pipe.get():
            on_pipe(self)

        def subscribe(observer: Observer, scheduler: Scheduler = None) -> Subscription:
            stage = Stage(self)
            return stage.run(lambda: self.connect(stage, source, observer, scheduler))

        return Stream(subscribe)


def given_a_frame(name: str, function: str | None) -> InputError:
    """Make the error for an operator that was called on a frame."""
    piping = f"[result] = sg.iterate(reactivex.just(frame).pipe(ops.{name}(...)))"
    remedy = f"use sg.{function}" if function else f"write {piping}"
    return InputError(
        f"ops.{name} is for a stream's pipe, and got a frame. For one frame, {remedy}."
    )


_on_pipe: ContextVar[Callable[[Operator], None] | None] = ContextVar("on_pipe", default=None)


@contextmanager
def inspecting(on_pipe: Callable[[Operator], None]) -> Iterator[None]:
    """Call `on_pipe` with each operator that is piped inside the block, however it is wrapped."""
    token = _on_pipe.set(on_pipe)
    try:
        yield
    finally:
        _on_pipe.reset(token)
