"""Operators: each call checks its options and returns a stage for `Observable.pipe`."""

from typing import Any

import lazy_loader

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    from streamgeo.ops.provenance import described

    factory = globals()[name] = described(_load(name))
    return factory
