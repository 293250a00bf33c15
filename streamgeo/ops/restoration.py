"""Operators that restore surfaces. `streamgeo.denoise` has their methods."""

from functools import partial

from streamgeo import denoise as methods
from streamgeo.core import options
from streamgeo.denoise.prior import check_strength
from streamgeo.ops.lifting import Operator, lift


def denoise(method: str = "graph", *, strength: float = 1.0) -> Operator:
    """Move each point onto the surface, as far as the noise found around it warrants.

    The number and order of points stay. `strength` scales how far the smoothing reaches.
    """
    options.choice("method", method, ("graph",))
    strength = check_strength(strength)
    return lift("denoise", partial(methods.denoise, strength=strength))
