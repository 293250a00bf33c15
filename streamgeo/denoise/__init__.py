"""Restoring the surfaces that noisy points sample."""

from streamgeo.denoise.prior import denoise

__all__ = ["denoise"]
