"""The signatures by which an embedding knows a place."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from streamgeo.core.frame import Frame
from streamgeo.kernels.sampling import stratified_indices
from streamgeo.topology.pooling import geodesic_signature

_SAMPLES = 8192
# A third of an octave apart from 0.25 m to 128 m, and 10 degrees apart to 35 either way.
_LOG_RANGES, _ELEVATIONS = torch.linspace(-2, 7, 28), torch.linspace(-35, 35, 8).deg2rad()


def range_signature(frame: Frame) -> Tensor:
    """Histogram the points by range and elevation, as (224,) square roots of fractions."""
    points = frame.points[stratified_indices(len(frame), _SAMPLES, frame.device)].cpu()
    offsets = (points - torch.tensor(frame.sensor.viewpoint)).float()
    ranges = offsets.norm(dim=1).clamp(min=1e-6)
    elevations = (offsets @ torch.tensor(frame.sensor.up).float() / ranges).clamp(-1, 1).asin()
    counts = _soft_bins(ranges.log2(), _LOG_RANGES).T @ _soft_bins(elevations, _ELEVATIONS)
    return (counts.flatten() / max(len(points), 1)).sqrt()


def _soft_bins(values: Tensor, bins: Tensor) -> Tensor:
    """(N, B) each value split between the two bins beside it, so that nothing jumps."""
    gaps = values.clamp(bins[0], bins[-1])[:, None] - bins
    return (1 - gaps.abs_() / (bins[1] - bins[0])).relu_()


def _own_signature(frame: Frame) -> Tensor:
    return geodesic_signature(frame) if frame.signature is None else frame.signature


# The last is what "persistence" was in the files that give no `signature_version`.
BY_ROWS = "persistence by rows"
SIGNATURES: dict[str, Callable[[Frame], Tensor]] = {
    "ranges": range_signature,
    "persistence": _own_signature,
    BY_ROWS: partial(geodesic_signature, version=1),
}
