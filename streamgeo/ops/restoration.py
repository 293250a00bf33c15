"""Operators that restore surfaces. `streamgeo.denoise` has their methods."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from streamgeo.denoise.api import denoiser
from streamgeo.ops.factories import factory
from streamgeo.ops.lifting import Operator, lift


@factory
def denoise(
    method: str = "graph",
    *,
    even: bool = False,
    attrs: Sequence[str] = (),
    points: bool = True,
    strength: float = 1.0,
    model: Any = None,
) -> Operator:
    """Move each point onto the surface, by no more than the local noise estimate allows.

    The number and order of points stay. `streamgeo.denoise.denoiser` describes the options.
    """
    run = denoiser(method, even=even, attrs=attrs, points=points, strength=strength, model=model)
    return replace(lift("denoise", run), denoises=True)


@factory
def fill_holes(size: int = 32) -> Operator:
    """Fill a depth frame's holes of up to `size` pixels across, but none at a depth edge.

    `attrs["filled"]` marks the points that were made up.
    """
    from streamgeo.denoise.depth import holes

    return lift("fill_holes", partial(holes.fill_holes, size=holes.check_size(size)))


@factory
def upsample(ratio: float, *, model: Any = None) -> Operator:
    """Give each frame `ratio` times as many points, spread evenly over its surface.

    Its own points come first, denoised, and each new one has the attributes of the nearest of
    them. `model` is a field of your own, or its path.
    """
    # Imported here, so that the graph denoiser starts without the field.
    from streamgeo.denoise import field
    from streamgeo.denoise.field.upsampling import check_ratio

    ratio, model = check_ratio(ratio), None if model is None else field.load_field(model)
    return lift("upsample", partial(field.upsample, ratio=ratio, model=model))
