"""Obstacles: the ground, the objects that stand on it, their boxes and their tracks."""

from streamgeo.core.exports import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
