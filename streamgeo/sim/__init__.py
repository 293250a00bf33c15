"""Generated shapes, objects and scenes, and simulated sensors that scan them. All are seeded."""

from streamgeo.core.exports import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
