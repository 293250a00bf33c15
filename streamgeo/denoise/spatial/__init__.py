"""Denoising one frame under graph priors."""
