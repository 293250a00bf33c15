"""Recordings and point-cloud files. The names in ``__init__.pyi`` load on first use."""

from streamgeo.core.exports import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
