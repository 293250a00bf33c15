"""Operators that describe a frame's shape. `streamgeo.topology` has their methods."""

from functools import partial

from streamgeo import topology
from streamgeo.ops.lifting import Operator, lift
from streamgeo.topology.pooling import LANDMARKS, SAMPLES, check_persistence_options


def persistence(*, landmarks: int = LANDMARKS, samples: int = SAMPLES) -> Operator:
    """Set `frame.diagrams`, one a landmark, and `frame.signature`, from `samples` of the points."""
    check_persistence_options(landmarks, samples)
    method = partial(topology.with_persistence, landmarks=landmarks, samples=samples)
    return lift("persistence", method)
