"""Noise that is correlated across an image, as a depth camera's is."""

import numpy as np
from numpy.random import Generator
from scipy import fft

from streamgeo.core.tensors import Array


def blobs(
    rng: Generator,
    shape: tuple[int, int],
    size: float,
    *,
    stretch: float = 1.0,
    angle: float = 0.0,
    tail: float = 0.0,
) -> Array:
    """Draw (H, W) float32 Gaussian noise of unit variance, as white noise blurred by `size` pixels.

    Args:
        stretch: The blobs' length over their width.
        angle: Of their length, in radians from the rows.
        tail: The amplitude of an added part whose spectrum falls slowly, and so has fine detail.
    """
    y, x = 2 * np.pi * fft.fftfreq(shape[0])[:, None], 2 * np.pi * fft.rfftfreq(shape[1])
    cosine, sine = np.cos(angle), np.sin(angle)
    squared = (cosine * x + sine * y) ** 2 * stretch + (cosine * y - sine * x) ** 2 / stretch
    squared = (squared * size**2).astype(np.float32)
    amplitudes = np.exp(np.minimum(squared, 60) / -2) + np.float32(tail) / (1 + squared)
    amplitudes[0, 0] = 0
    phases = rng.standard_normal((*squared.shape, 2), dtype=np.float32).view(np.complex64)[..., 0]
    noise = fft.irfft2(phases * amplitudes, shape)
    return noise / noise.std()
