"""Checking a spectrum that a shape is to be given."""

from typing import Any

import numpy as np

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh
from streamgeo.core.tensors import Array, as_tensor
from streamgeo.shapes.surfaces.spectra import Spectrum, spectrum


def checked_spectrum(target: Any, most: int, *, count: int = 30) -> Array:
    """Check and return 2 to `most` values ascending from 0; of a shape, take `count`."""
    if isinstance(target, Mesh | Frame):
        target = spectrum(target, min(count, most))
    values = as_tensor("target", target.values if isinstance(target, Spectrum) else target)
    if values.ndim != 1 or len(values) < 2 or values.is_complex() or not values.isfinite().all():
        raise InputError(
            f"target must be two or more finite eigenvalues in a row, not {target!r:.80}."
        )
    found = values.cpu().double().numpy().copy()
    # Other solvers leave a little noise on the zero, and on repeated values.
    noise = 1e-6 * np.abs(found).max()
    if len(found) > most:
        raise InputError(
            f"target is too long: it has {len(found)} values. Give the first {most} at most."
        )
    if found.min() < -noise:
        raise InputError(
            f"target has the negative value {found.min():.3g}. Eigenvalues are 0 or more."
        )
    if (falls := np.diff(found) < -noise).any():
        raise InputError(
            f"target is not sorted: it falls after place {falls.argmax()}. Sort it ascending."
        )
    if found[0] > noise or found[1] <= noise:
        raise InputError(
            f"target must start with one 0, as a connected shape's spectrum does, and starts with "
            f"{found[0]:.3g}, {found[1]:.3g}. Put the 0 in, or take the spectrum of one piece."
        )
    found[0] = 0
    return found
