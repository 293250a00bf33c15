"""The jobs. Each makes, from a `Case`, our function call, our operator, and the peers' calls."""

from collections.abc import Callable, Mapping
from functools import partial
from types import MappingProxyType
from typing import NamedTuple


class Calls(NamedTuple):
    """`frame` is what the operator gets, if not the case's own."""

    function: Callable | None
    operator: Callable | None = None
    peers: Mapping[str, Callable] = MappingProxyType({})
    frame: object = None


class Job(NamedTuple):
    """
    Attributes:
        most: The most points at which it makes sense.
        target: Its ratio to the peer: 2, or 0.9 for a job that is handed to that library.
        plain: Its time does not depend on where the points lie, so one input will do.
    """

    calls: Callable[..., Calls]
    most: int
    target: float
    plain: bool


JOBS: dict[str, Job] = {}


def job(calls=None, *, name=None, most=3_000_000, target=2.0, plain=False):
    if calls is None:
        return partial(job, name=name, most=most, target=target, plain=plain)
    JOBS[name or calls.__name__] = Job(calls, most, target, plain)
    return calls
