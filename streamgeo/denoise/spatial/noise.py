"""Estimating a frame's noise from the frame alone, and widening its graph to match.

The measure is roughness: a neighbourhood's thickness over its radius. It is near 0 on a clean
surface and reaches 0.3 where noise has made the neighbourhood a ball.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core.frame import Frame
from streamgeo.core.graph import Graph
from streamgeo.core.tensors import true_indices
from streamgeo.denoise.spatial.sensors import across_scan_lines, stereo_neighbors
from streamgeo.geometry.placement import ranges
from streamgeo.graph.knn import SEARCH_TREE
from streamgeo.graph.normals import planes_of
from streamgeo.kernels.formulas import at_least, at_most, magnitude, safe_divide, sqrt
from streamgeo.kernels.pointwise import pointwise
from streamgeo.kernels.sampling import stratified_indices

# Where a neighbourhood is rougher than the first number, it is widened to the second.
WIDENINGS = ((0.236, 40), (0.335, 128))
# Roughness across more of the cloud than this is the cloud's shape, and is left alone.
LARGEST_SHARE = 1 / 8

# Noise scatters each point on its own, and detail moves neighbours together. So a point's height
# over its very nearest neighbours, as a share of the thickness, tells them apart.
NEAREST_BANDWIDTH = 0.4
DETAIL, NOISE = 0.39, 0.55
# No detail is this rough all over.
ROUGH = 0.26

# A place counts as structure, such as foliage, past twice this quantile of the frame's noise.
# One sensor has one noise law, whereas a cloud of unknown origin may be noisier in parts.
TYPICAL = {"lidar": 0.5, "depth": 0.5, "unknown": 0.85}

# The two faces of a thin plate are as thick as noise, but their heights have two peaks. Where the
# kurtosis is this much flatter than noise's, up to this share of the thickness is the plate's.
KURTOSIS, PLATE, PLATE_SHARE = 2.65, 0.15, 0.74


class Neighborhoods(NamedTuple):
    """(M, k) neighbours of (M,) `rows`, or of every point."""

    indices: Tensor
    rows: Tensor | None


@dataclass(frozen=True)
class Noise:
    """
    Attributes:
        deviation: (N,) thickness of the surface around each point, in metres.
        radius: (N,) that of its narrowest neighbourhood.
        roughness: (N,) that neighbourhood's thickness over its radius.
        certainty: (N,) from 0 where the thickness is detail to 1 where it is noise.
        normals: (N, 3) from the widest neighbourhood of each point.
        widths: Ever wider neighbourhoods of ever fewer points; a point's last one counts.
    """

    deviation: Tensor
    radius: Tensor
    roughness: Tensor
    certainty: Tensor
    normals: Tensor
    widths: tuple[Neighborhoods, ...]


def estimate_noise(frame: Frame, graph: Graph) -> Noise:
    """The noise of a frame, from its graph of 16 neighbours."""
    points, viewpoint = frame.points, tuple(frame.sensor.viewpoint)
    on_image = stereo_neighbors(frame, graph)
    near = graph.indices if on_image is None else on_image
    normals, variances, kurtosis = (
        planes_of(frame, graph) if on_image is None else kernels.fit_planes(points, near, viewpoint)
    )
    radius = graph.distances[:, -1].contiguous() if on_image is None else _radius(variances)[0]
    if frame.sensor.kind == "lidar":
        normals, variances = across_scan_lines(frame, graph, normals, variances)

    def pooled(roots: Tensor, around: Tensor) -> Tensor:
        # The mean of square roots, over two hops, is not swayed by a crease or a stray.
        return kernels.neighbor_mean(kernels.neighbor_mean(roots, near), around)

    metric = torch.eye(6, device=frame.device) / NEAREST_BANDWIDTH**2
    no_attributes = radius.new_empty(0, len(points))
    scatter, _ = kernels.mean_heights(
        points, normals, no_attributes, near, None, metric, radius, radius * 100, 1e-6
    )
    (roots,) = _roots(variances, radius, scatter)
    means = pooled(roots, near)
    deviation, roughness, certainty, plausible = _noise_statistics(
        means, _ceiling(frame, means[:, 0])
    )

    widths, rough = [Neighborhoods(near, None)], roughness
    for limit, k in WIDENINGS if on_image is None else ():
        rows = true_indices(rough > limit * min(1, LARGEST_SHARE * len(points) / graph.k))
        if len(rows) == 0:
            break
        if k > LARGEST_SHARE * len(points):
            certainty.index_fill_(0, rows, 0)
            break
        tree = frame.result(SEARCH_TREE)
        indices, distances = kernels.nearest_neighbors(points, k, rows=rows, tree=tree)
        if len(widths) == 1:
            roots[:, 2] = kurtosis.sqrt()
        widths.append(Neighborhoods(indices, rows))
        wider, variances, peaks = kernels.fit_planes(points, indices, viewpoint, rows)
        normals = normals.index_copy(0, rows, wider)
        roots[rows] = _roots(variances, distances[:, -1], peaks)[0]
        deviation[rows], wide = _wide_noise_statistics(pooled(roots, near[rows]), plausible[rows])
        rough = torch.zeros_like(rough).index_copy_(0, rows, wide)
    return Noise(deviation, radius, roughness, certainty, normals, tuple(widths))


def _ceiling(frame: Frame, thickness_roots: Tensor) -> Tensor:
    """The most noise that each point, or any point, can have, given the rest of the frame."""
    rows = stratified_indices(len(frame), 2048, frame.device)
    levels, law = thickness_roots.index_select(0, rows), None
    if frame.sensor.kind == "depth":
        # Stereo error grows with the square of the range; a LiDAR's hardly grows.
        law = ranges(frame).float()
        levels = (levels / law.index_select(0, rows)).nan_to_num_()
    typical = levels.kthvalue(1 + int(TYPICAL[frame.sensor.kind] * len(rows))).values
    return 2 * (typical if law is None else typical * law).square()


@pointwise
def _radius(variances: Any) -> tuple[Any]:
    return (1.6 * sqrt(variances[0] + variances[1] + variances[2]),)


@pointwise
def _roots(variances: Any, radius: Any, third: Any) -> tuple[Any]:
    """Square roots of thickness, roughness and the size of `third`."""
    thickness = sqrt(variances[0])
    return ((sqrt(thickness), sqrt(safe_divide(thickness, radius)), sqrt(magnitude(third))),)


@pointwise
def _noise_statistics(roots: Any, ceiling: Any) -> tuple[Any, ...]:
    """Deviation, roughness, certainty, and the share of the thickness that can be noise."""
    thickness = roots[0] * roots[0]
    plausible = at_most(safe_divide(ceiling, thickness), 1.0)
    roughness = roots[1] * roots[1] * plausible
    too_rough = roughness * roughness * (1 / (ROUGH * ROUGH))
    evidence = safe_divide(roots[2] * roots[2], thickness) + 0.2 * too_rough * too_rough
    certainty = at_most(at_least((evidence - DETAIL) * (1 / (NOISE - DETAIL)), 0.0), 1.0)
    return thickness * plausible, roughness, certainty * plausible, plausible


@pointwise
def _wide_noise_statistics(roots: Any, plausible: Any) -> tuple[Any, ...]:
    """Deviation and roughness, less what a plate's two faces account for."""
    flatter = at_least(safe_divide(KURTOSIS, roots[2] * roots[2]) - 1, 0.0) * (1 / PLATE)
    share = plausible * (
        1 - PLATE_SHARE + PLATE_SHARE / (1 + flatter * flatter * flatter * flatter)
    )
    return roots[0] * roots[0] * share, roots[1] * roots[1] * share
