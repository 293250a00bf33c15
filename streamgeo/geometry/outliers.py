"""Removing outliers."""

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core import options
from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.core.tensors import true_indices
from streamgeo.geometry.flying_pixels import find_flying_pixels
from streamgeo.geometry.placement import ranges
from streamgeo.graph.knn import DEFAULT_K, check_k, graph_of
from streamgeo.kernels.sampling import stratified_indices

# A neighbourhood with less than this fraction of its variance across its plane is a surface.
_FLAT = 0.02


def check_outlier_options(k: int, ratio: float) -> tuple[int, float]:
    """Check the options of `remove_outliers`, and return them."""
    return check_k(k, least=2), options.number("ratio", ratio, least=1)


def find_outliers(frame: Frame, k: int = DEFAULT_K, *, ratio: float = 2.0) -> Tensor:
    """Find the (N,) mask of outliers by spacing: a point's mean distance to its `k` neighbours.

    A point is an outlier if its spacing is over `ratio` times that of its neighbours. So is one
    among other outliers: on no surface, and `ratio` times sparser than most of the frame (for a
    depth camera or LiDAR, than most of the frame would be at its range). One threshold on
    spacing alone would take away the far field of every scan. A depth frame's flying pixels are
    outliers too.
    """
    k, ratio = check_outlier_options(k, ratio)
    graph = graph_of(frame, k)[1]
    if graph.k < k:
        return torch.zeros(len(frame), dtype=torch.bool, device=frame.device)
    spacing = graph.distances.mean(dim=1)
    # Piles of duplicates say nothing of how dense a surface is.
    density = spacing.reciprocal().nan_to_num_(posinf=0.0)
    outliers = spacing * kernels.neighbor_mean(density, graph.indices) > ratio

    if frame.sensor.kind != "unknown":
        spacing = (spacing / ranges(frame)).float()
    typical = spacing[stratified_indices(len(frame), 4096, frame.device)]
    usual = torch.where(typical > 0, typical, torch.nan).nanquantile(0.75)
    sparse = true_indices(spacing > ratio * usual)
    variances = kernels.fit_planes(frame.points, graph.indices[sparse], (0, 0, 0), sparse).variances
    outliers[sparse] |= variances[:, 0] > _FLAT * variances.sum(dim=1)
    if frame.sensor.intrinsics is not None:
        outliers |= find_flying_pixels(frame)
    return outliers


def remove_outliers(frame: Cloud, k: int = DEFAULT_K, *, ratio: float = 2.0) -> Frame:
    """Remove the points that `find_outliers` marks."""
    frame = as_frame(frame)
    check_outlier_options(k, ratio)
    frame = graph_of(frame, k)[0]
    return frame.select(~find_outliers(frame, k, ratio=ratio))
