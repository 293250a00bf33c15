"""What every function that builds an operator shares: its call is checked, and noted."""

import inspect
import math
import os
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, ParamSpec

import numpy as np
import torch
from reactivex import Observable

from streamgeo.core.calls import check_options
from streamgeo.core.errors import InputError
from streamgeo.stream.runtime.operator import Operator

Options = ParamSpec("Options")

_LARGEST_ARRAY = 1024


def factory(build: Callable[Options, Operator]) -> Callable[Options, Operator]:
    """Decorate a function that builds an operator, so that its arguments become the `options`."""
    signature, name = inspect.signature(build), f"ops.{build.__name__}"

    @wraps(build)
    def checked(*args: Options.args, **kwargs: Options.kwargs) -> Operator:
        if args and isinstance(args[0], Observable) and name != "ops.synchronize":
            raise InputError(f"{name} was piped without being called. Write {name}(...).")
        check_options(name, build, *args, **kwargs)
        given = signature.bind(*args, **kwargs)
        given.apply_defaults()
        return replace(build(*args, **kwargs), options=_plain(given.arguments))

    return checked


def _plain(value: Any) -> Any:
    """Keep what JSON can hold of an option. A model, function or large array leaves its name."""
    if isinstance(value, Operator):
        return value.description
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
