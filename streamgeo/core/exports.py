"""A package's public names, which load on first use and ignore the host's torch defaults."""

import inspect
import sys
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import lazy_loader


def attach(package: str, file: str) -> tuple[Callable[[str], Any], Callable[[], Any], list[str]]:
    """Make `__getattr__`, `__dir__` and `__all__` from the names in a package's `__init__.pyi`."""
    load, listed, names = lazy_loader.attach_stub(package, file)

    def get(name: str) -> Any:
        # Nothing here may load torch, which takes seconds.
        with _defaults().restored() if name in names and "torch" in sys.modules else nullcontext():
            value = load(name)
        if "torch" in sys.modules and _computes(value):
            plain = value
            if inspect.isfunction(value) and value.__module__.startswith("streamgeo.geometry."):
                value = _defaults().threads.serial_torch(value)  # Each may be a step of a chain.
            value = _defaults().usual_defaults(value)
            if value is not plain:
                value.__module__ = package  # pickle finds a function by its module and name.
        if "numpy" in sys.modules and (inspect.isfunction(value) or inspect.isclass(value)):
            from streamgeo.core.signatures import shorten

            shorten(value)
        setattr(sys.modules[package], name, value)
        return value

    return get, listed, names


def _defaults() -> Any:
    from streamgeo.core import defaults

    return defaults


def _computes(value: Any) -> bool:
    if inspect.isclass(value):
        # A layer of the user's own network follows the user's defaults, as torch's layers do.
        return not issubclass(value, BaseException | sys.modules["torch"].nn.Module)
    # Streams run the user's own functions, and each of their stages sees to itself.
    return inspect.isfunction(value) and value.__module__.split(".")[1] not in ("stream", "ops")
