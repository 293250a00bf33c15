"""Each operator's call: checked against its signature, and made known to a later recording."""

import inspect
import math
import os
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import torch
from reactivex import Observable, compose

from streamgeo.core.errors import InputError
from streamgeo.ops.lifting import Observer, Scheduler, subscribing
from streamgeo.stream import scope
from streamgeo.stream.plugins import check_options

_LARGEST_ARRAY = 1024


def described(factory: Callable[..., Any]) -> Callable[..., Any]:
    """`factory`, whose operators give their name and options to any `record` downstream."""
    signature = inspect.signature(factory)

    @wraps(factory)
    def build(*args: Any, **kwargs: Any) -> Any:
        name = f"ops.{factory.__name__}"
        if args and isinstance(args[0], Observable) and name != "ops.synchronize":
            raise InputError(f"{name} was piped without being called. Write {name}(...).")
        check_options(name, factory, *args, **kwargs)
        operator, given = factory(*args, **kwargs), signature.bind(*args, **kwargs)
        given.apply_defaults()
        entry = {"operator": factory.__name__, **_plain(given.arguments)}

        def announce(results: Observable[Any], observer: Observer, scheduler: Scheduler) -> Any:
            for chain in scope.current().chains:
                chain.insert(0, entry)
            return results.subscribe(observer, scheduler=scheduler)

        return compose(operator, subscribing(announce))

    return build


def _plain(value: Any) -> Any:
    """What JSON can hold of an option. A model, a function or a large array leaves its name."""
    if isinstance(value, np.ndarray | np.generic | torch.Tensor):
        value = value.tolist() if math.prod(value.shape) <= _LARGEST_ARRAY else value
    if isinstance(value, dict):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple) and len(value) <= _LARGEST_ARRAY:
        return [_plain(item) for item in value]
    is_odd_number = isinstance(value, float) and not math.isfinite(value)
    if is_odd_number or isinstance(value, os.PathLike | torch.device):
        return str(value)
    if isinstance(value, str | int | float | None):
        return value
    return getattr(value, "__name__", type(value).__name__)
