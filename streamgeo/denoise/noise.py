"""Estimating a frame's noise from the frame alone, and widening its graph to match.

The measure is roughness: a neighbourhood's thickness over its radius. It is near 0 on a clean
surface and reaches 0.3 where noise has made the neighbourhood a ball.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core.frame import Frame
from streamgeo.core.graph import Graph
from streamgeo.geometry.placement import ranges, rays
from streamgeo.geometry.sampling import scattered_rows

# Where a neighbourhood is rougher than the first number, it is widened to the second.
WIDENINGS = ((0.236, 40), (0.335, 128))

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
# logarithm of the kurtosis falls this far below noise's, most of the thickness is the plate's.
KURTOSIS, PLATE, PLATE_SHARE = 2.65, 0.14, 0.74

# The cosine under which a fitted plane is the cone that one LiDAR beam sweeps, not a surface.
EDGE_ON = 0.03


class Neighborhoods(NamedTuple):
    """(M, k) neighbours of (M,) `rows`, or of every point."""

    indices: Tensor
    rows: Tensor | None


@dataclass(frozen=True)
class Noise:
    """
    Attributes:
        deviation: (N,) thickness of the surface around each point, in metres.
        roughness: (N,) that of its narrowest neighbourhood, over the radius.
        certainty: (N,) from 0 where the thickness is detail to 1 where it is noise.
        normals: (N, 3) from the widest neighbourhood of each point.
        widths: Ever wider neighbourhoods of ever fewer points; a point's last one counts.
    """

    deviation: Tensor
    roughness: Tensor
    certainty: Tensor
    normals: Tensor
    widths: tuple[Neighborhoods, ...]


def estimate_noise(frame: Frame, graph: Graph) -> Noise:
    """The noise of a frame, from its graph of 16 neighbours."""
    points, viewpoint = frame.points, tuple(frame.sensor.viewpoint)
    normals, variances, kurtosis = kernels.fit_planes(points, graph.indices, viewpoint)
    variance, radius = variances[:, 0], graph.distances[:, -1].contiguous()
    if frame.sensor.kind == "lidar":
        normals, variance = _across_scan_lines(frame, graph, normals, variances)

    def pooled(values: Tensor) -> Tensor:
        # The mean of square roots, over two hops, is not swayed by a crease or a stray.
        roots = kernels.neighbor_mean(values.sqrt(), graph.indices)
        return kernels.neighbor_mean(roots, graph.indices).square_()

    thickness = variance.sqrt()
    deviation, roughness = pooled(thickness), pooled((thickness / radius).nan_to_num_(0.0))
    scatter, _ = kernels.mean_heights(
        points,
        normals,
        radius.new_empty(0, len(points)),
        graph.indices,
        None,
        torch.eye(6, device=frame.device),
        NEAREST_BANDWIDTH * radius,
        radius * 100,
        1e-6,
    )
    evidence = (pooled(scatter.abs_()) / deviation).nan_to_num_(0.0, 0.0)
    plausible = (_ceiling(frame, deviation) / deviation).nan_to_num_(1.0).clamp_(max=1)
    deviation, roughness = deviation * plausible, roughness * plausible
    evidence += 0.2 * (roughness / ROUGH).square_().square_()
    certainty = ((evidence - DETAIL) / (NOISE - DETAIL)).clamp_(0, 1) * plausible

    widths = [Neighborhoods(graph.indices, None)]
    rough = roughness
    for limit, k in WIDENINGS:
        rows = (rough > limit).nonzero()[:, 0]
        if len(rows) == 0:
            break
        indices, distances = kernels.nearest_neighbors(points, k, rows=rows)
        widths.append(Neighborhoods(indices, rows))
        normals[rows], variances, kurtosis[rows] = kernels.fit_planes(
            points, indices, viewpoint, rows
        )
        thickness[rows] = variances[:, 0].sqrt()
        flattening = (KURTOSIS / pooled(kurtosis)[rows]).log_().clamp_(min=0) / PLATE
        share = 1 - PLATE_SHARE * (1 - 1 / (1 + flattening**4))
        deviation[rows] = pooled(thickness)[rows] * plausible[rows] * share
        wide = pooled(rough.index_copy(0, rows, (thickness[rows] / distances[:, -1]).nan_to_num_()))
        rough = torch.zeros_like(rough).index_copy_(0, rows, wide[rows] * share)
    return Noise(deviation, roughness, certainty, normals, tuple(widths))


def _ceiling(frame: Frame, deviation: Tensor) -> Tensor:
    """The most noise that each point can have, given the rest of the frame."""
    # Stereo error grows with the square of the range; a LiDAR's hardly grows.
    law = ranges(frame).float().square_() if frame.sensor.kind == "depth" else deviation.new_ones(1)
    levels = (deviation / law)[scattered_rows(len(frame), 2048, frame.device)]
    return 2 * law * levels.nanquantile(TYPICAL[frame.sensor.kind])


def _across_scan_lines(
    frame: Frame, graph: Graph, normals: Tensor, variances: Tensor
) -> tuple[Tensor, Tensor]:
    """Normals, and variances along them, mended where all neighbours are from one beam.

    Such points lie exactly in the beam's cone, and their noise is within it, across their line.
    """
    one_beam = torch.linalg.vecdot(normals, rays(frame)).abs_() < EDGE_ON
    along = frame.points.index_select(0, graph.indices[:, -1]) - frame.points
    across = torch.linalg.cross(along.float(), normals)
    length = across.norm(dim=1, keepdim=True)
    return (
        torch.where(one_beam[:, None] & (length > 0), across / length, normals),
        torch.where(one_beam, variances[:, 1], variances[:, 0]),
    )
