"""Restoring the surfaces that noisy points sample."""

from streamgeo.denoise.choice import denoise, denoiser

__all__ = ["denoise", "denoiser"]
