"""The primitives that the methods are written over: the only code that knows about devices."""

from streamgeo.core.exports import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
