"""Methods on whole shapes, which are meshes or frames: spectra, segments, matches and edits."""

from streamgeo.core.exports import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
