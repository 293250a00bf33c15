"""The one way from a method on frames to an operator on streams."""

from collections.abc import Callable

import reactivex
from reactivex import Observable, operators

from streamgeo.core.frame import Frame

Operator = Callable[[Observable[Frame]], Observable[Frame]]
Method = Callable[[Frame], Frame]


def lift(name: str, method: Method, *, warm: bool = True) -> Operator:
    """An operator, reported as stage `name`, that applies `method` to each frame.

    With `warm`, the method may be tried on a made-up frame before a live sensor opens, so that
    its kernels are loaded. Turn that off for a method with side effects.
    """
    return lift_stateful(name, lambda: method, warm=warm)


def lift_stateful(name: str, start: Callable[[], Method], *, warm: bool = True) -> Operator:
    """Like `lift`, for a method that remembers: each subscription calls `start` for its own."""

    def operator(frames: Observable[Frame]) -> Observable[Frame]:
        return reactivex.defer(lambda _: frames.pipe(operators.map(start())))

    return operator
