"""Functions from a frame to a frame: cropping, sampling, normals, planes and objects."""

from streamgeo.core.exports import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
