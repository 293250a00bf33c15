"""Geodesic persistence: diagrams and signatures of points, and of whole frames."""

from streamgeo.core.exports import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
