"""Sensors that move: registration, odometry, poses and maps."""

from streamgeo.core.exports import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
