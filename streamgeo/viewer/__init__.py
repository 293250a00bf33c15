"""Pictures of frames: in a browser, in matplotlib and in Open3D's window."""

from streamgeo.core.exports import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
