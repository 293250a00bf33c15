"""The observable that streamgeo's sources and operators return."""

from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from typing import Any, TypeVar

from reactivex import Observable, abc

from streamgeo.stream.runtime.consume import aiterate, iterate
from streamgeo.stream.runtime.route import route_of, send

Item = TypeVar("Item")


class Stream(Observable[Item]):
    """An observable that `for` and `async for` can loop over, as can any pipe of it."""

    def pipe(self, *operators: Callable[[Any], Any]) -> Any:
        """Apply `operators` in turn. There may be any number."""
        result: Any = self
        for operator in operators:
            result = operator(result)
            if type(result) is Observable:
                result = Stream(partial(_relay, result))
        return result

    def __iter__(self) -> Iterator[Item]:
        return iterate(self)

    def __aiter__(self) -> AsyncIterator[Item]:
        return aiterate(self)


def _relay(
    source: Observable[Any], observer: abc.ObserverBase[Any], scheduler: Any = None
) -> abc.DisposableBase:
    """Subscribe to a stock operator, and give each frame that it made afresh its input's route."""

    def on_next(item: Any) -> None:
        send(observer, item, route_of(item))

    return source.subscribe(on_next, observer.on_error, observer.on_completed, scheduler=scheduler)
