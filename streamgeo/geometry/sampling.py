"""Choosing some of a frame's points."""

import numpy as np

from streamgeo import kernels
from streamgeo.core import options
from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.core.seeds import check_seed, numpy_generator


def check_sample_options(n: int, method: str, seed: int) -> tuple[int, int]:
    """Check the options of `sample`, and return `n` and `seed`."""
    options.choice("method", method, ("farthest", "random"))
    return options.integer("n", n), check_seed(seed)


def sample(frame: Cloud, n: int, *, method: str = "farthest", seed: int = 0) -> Frame:
    """Keep `n` distinct points of the frame, or all of a smaller one.

    "farthest" starts from the first point and goes on to the farthest from those taken, so every
    prefix is evenly spread. "random" keeps the frame's order; its draw is fixed by `seed` and the
    frame's sequence number.
    """
    frame = as_frame(frame)
    n, seed = check_sample_options(n, method, seed)
    if len(frame) <= n:
        return frame
    if method == "farthest":
        return frame.select(kernels.farthest_points(frame.points, n))
    random = numpy_generator(seed, frame.sequence)
    return frame.select(np.sort(random.choice(len(frame), n, replace=False, shuffle=False)))
