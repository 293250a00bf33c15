"""Denoising and upsampling by a learned field."""

from streamgeo.core.exports import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
