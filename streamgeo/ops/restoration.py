"""The operator that restores surfaces. `streamgeo.denoise` has its methods."""

from collections.abc import Sequence
from typing import Any

from streamgeo.denoise.choice import denoiser
from streamgeo.ops.lifting import Operator, lift


def denoise(
    method: str = "graph",
    *,
    even: bool = False,
    attrs: Sequence[str] = (),
    points: bool = True,
    strength: float = 1.0,
    model: Any = None,
) -> Operator:
    """Move each point onto the surface, as far as the noise found around it warrants.

    The number and order of points stay. `streamgeo.denoise.denoiser` describes the options.
    """
    run = denoiser(method, even=even, attrs=attrs, points=points, strength=strength, model=model)
    return lift("denoise", run)
