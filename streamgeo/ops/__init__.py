"""Operators: each call checks its options and returns a step for `Observable.pipe`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
