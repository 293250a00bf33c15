"""One entry to the denoisers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from streamgeo.core import options
from streamgeo.core.defaults import usual_defaults
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.core.threads import serial_torch
from streamgeo.denoise.spatial.prior import check_strength, denoise_graph
from streamgeo.denoise.tiling import in_tiles
from streamgeo.graph.depth_grid import depth_grid


def denoise(frame: Cloud, method: str = "graph", **settings: Any) -> Frame:
    """Denoise a frame, or (N, 3) points, with `denoiser(method, **settings)`."""
    return denoiser(method, **settings)(as_frame(frame))


def denoiser(
    method: str = "graph",
    *,
    even: bool = False,
    attrs: Sequence[str] = (),
    points: bool = True,
    strength: float = 1.0,
    model: Any = None,
) -> Callable[[Frame], Frame]:
    """Make a function that moves a frame's points, in order, onto the surface that they sample.

    Args:
        method: "graph" for the graph spectral priors, or "field" for the slower learned field.
        even: Also slide the points along the surface until they are evenly spaced.
        attrs: Attributes to denoise too, such as "colors" or "intensity".
        points: False leaves the points where they are, and denoises only `attrs`.
        strength: For "graph": scales how much is smoothed away.
        model: For "field": a trained field or its path, instead of the shipped one.
    """
    options.choice("method", method, ("graph", "field"))
    options.flag("even", even)
    attrs, steps = options.names(attrs), []
    if attrs:
        from streamgeo.denoise.spatial.attributes import denoise_attributes

        steps.append(partial(in_tiles, partial(denoise_attributes, names=attrs)))
    if not options.flag("points", points):
        if even or not attrs:
            raise InputError("points=False denoises only attributes: give attrs, and not even.")
    elif method == "graph":
        if model is not None:
            raise InputError('model is for method="field". Add that, or leave the model out.')
        steps.append(partial(_under_graph_prior, even=even, strength=check_strength(strength)))
    else:
        if strength != 1:
            raise InputError('strength is for method="graph". The field sets its own.')
        from streamgeo.denoise.field import denoise_field, load_field

        field = None if model is None else load_field(model)
        steps.append(partial(denoise_field, even=even, model=field))

    @usual_defaults
    def run(frame: Frame) -> Frame:
        for step in steps:
            frame = step(frame)
        return frame

    return run


@serial_torch
def _under_graph_prior(frame: Frame, *, even: bool, strength: float) -> Frame:
    """Denoise on the camera's image if the frame still has it, or else on nearest neighbours."""
    grid = depth_grid(frame)
    if grid is None:
        return in_tiles(partial(denoise_graph, even=even, strength=strength), frame)
    from streamgeo.denoise.depth.denoiser import denoise_depth

    clean = denoise_depth(frame, grid, strength=strength)
    if not even:
        return clean
    spread = denoise_graph(clean, even=True)
    moved = float((spread.points - frame.points).norm(dim=1).mean())
    return spread.replace(noise=clean.info["noise"], moved=moved)
