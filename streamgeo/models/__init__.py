"""Learned models: the shipped classifiers, training your own models, and their files."""

from streamgeo.core.exports import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
