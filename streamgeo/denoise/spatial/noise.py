"""Estimating a frame's noise from the frame alone, and widening its graph to match.

The measure is roughness: a neighbourhood's thickness over its radius. It is near 0 on a clean
surface and reaches 0.3 where noise has made the neighbourhood a ball.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core.frame import Frame
from streamgeo.core.graph import Graph
from streamgeo.core.tensors import true_indices
from streamgeo.denoise.spatial.sensors import across_scan_lines, scan_reaches
from streamgeo.denoise.spatial.settings import SETTINGS, PriorSettings
from streamgeo.geometry.placement import ranges
from streamgeo.graph.knn import SEARCH_TREE
from streamgeo.graph.normals import planes_of
from streamgeo.graph.whole import NOISE_SAMPLE, settled, whole_sample
from streamgeo.kernels.formulas import at_least, at_most, magnitude, safe_divide, sqrt
from streamgeo.kernels.planes import Planes
from streamgeo.kernels.pointwise import pointwise

WIDE, WIDEST = 40, 128
# Roughness across more of the cloud than this fraction is the cloud's shape, and is left alone.
MAX_EXTENT = 1 / 8


class Neighborhoods(NamedTuple):
    """(M, k) neighbours of (M,) `rows`, or of every point."""

    indices: Tensor
    rows: Tensor | None


@dataclass(frozen=True)
class Noise:
    """A frame's noise, and the neighbourhoods that it calls for.

    Attributes:
        deviation: (N,) thickness of the surface around each point, in metres.
        radius: (N,) that of its narrowest neighbourhood.
        reaches: (N, 3) offsets to its farthest point, if the frame is a scan.
        roughness: (N,) that neighbourhood's thickness over its radius.
        variances: (N, 3) its variances, that along the normal first.
        certainty: (N,) from 0 where the thickness is detail to 1 where it is noise.
        normals: (N, 3) from the widest neighbourhood of each point.
        neighborhoods: Ever wider ones of ever fewer points; a point's last one counts.
        residual_roughness: (N,) the roughness of that last one, or 0 if it is the narrowest.
    """

    deviation: Tensor
    radius: Tensor
    reaches: Tensor | None
    roughness: Tensor
    variances: Tensor
    certainty: Tensor
    normals: Tensor
    neighborhoods: tuple[Neighborhoods, ...]
    residual_roughness: Tensor


def estimate_noise(frame: Frame, graph: Graph, settings: PriorSettings = SETTINGS) -> Noise:
    """Estimate the noise at each point of a frame, from its graph of 16 neighbours."""
    near, radius = graph.indices, graph.distances[:, -1].contiguous()
    planes = planes_of(frame, graph)
    reaches = scan_reaches(frame, graph, radius)
    if reaches is not None and frame.sensor.kind == "lidar":
        planes = across_scan_lines(frame, reaches, planes)
    scatter = _scatter(frame.points, planes.normals, near, radius, settings)
    thickness, roughness = _thickness_and_roughness(planes.variances, radius)
    thickness, roughness, scatter = _pool((thickness, roughness, scatter), near, near)
    deviation, roughness, certainty, plausible = _discount_structure(
        thickness,
        roughness,
        scatter,
        _max_deviation(frame, thickness, settings),
        settings.detail_scatter,
        settings.noise_scatter,
        settings.noise_roughness,
    )
    narrow = (Neighborhoods(near, None),)
    noise = Noise(
        deviation,
        radius,
        reaches,
        roughness,
        planes.variances,
        certainty,
        planes.normals,
        narrow,
        torch.zeros_like(radius),
    )
    return _widen(frame, noise, planes, plausible, settings)


def _scatter(
    points: Tensor, normals: Tensor, near: Tensor, radius: Tensor, settings: PriorSettings
) -> Tensor:
    """Measure each point's (N,) height over its very nearest neighbours."""
    metric = torch.eye(6, device=points.device) / settings.scatter_bandwidth**2
    no_attributes = radius.new_empty(0, len(points))
    terms = metric, radius, radius * 100, 1e-6
    return kernels.mean_heights(points, normals, no_attributes, near, None, *terms)[0]


def _pool(
    measures: tuple[Tensor, Tensor, Tensor], near: Tensor, around: Tensor
) -> tuple[Tensor, ...]:
    """Average three (N,) magnitudes over two hops: (N, k) `near`, and then (M, k) `around`.

    The mean is of square roots, which a crease or an outlier does not sway.
    """
    (roots,) = _roots(*measures)
    return _squares(kernels.neighbor_mean(kernels.neighbor_mean(roots, near), around))


def _max_deviation(frame: Frame, thickness: Tensor, settings: PriorSettings) -> Tensor:
    """Find the most noise that each point, or any point, can have, given the rest of the frame."""
    # Stereo error grows with the square of the range; a LiDAR's hardly grows.
    growth = ranges(frame).float().square() if frame.sensor.kind == "depth" else None
    quantile = (
        settings.cloud_quantile if frame.sensor.kind == "unknown" else settings.sensor_quantile
    )

    def measure() -> Tensor:
        rows = whole_sample(frame, NOISE_SAMPLE)
        levels = thickness.index_select(0, rows)
        if growth is not None:
            levels = (levels / growth.index_select(0, rows)).nan_to_num_()
        return levels.kthvalue(min(1 + int(quantile * len(rows)), len(rows))).values

    typical = settled(frame, "typical thickness", measure)
    return 2 * (typical if growth is None else typical * growth)


def _widen(
    frame: Frame, noise: Noise, planes: Planes, plausible: Tensor, settings: PriorSettings
) -> Noise:
    """Search wider wherever the noise fills a neighbourhood, and measure it again there."""
    points, near = frame.points, noise.neighborhoods[0].indices
    most = MAX_EXTENT * len(points)
    is_rough = noise.roughness > settings.wide_roughness * min(1, most / near.shape[1])
    measures = None
    for k in (WIDE, WIDEST):
        rows = true_indices(is_rough)
        if len(rows) == 0:
            break
        if k > most:
            return replace(noise, certainty=noise.certainty.index_fill(0, rows, 0))
        tree = frame.result(SEARCH_TREE)
        indices, distances = kernels.nearest_neighbors(points, k, rows=rows, tree=tree)
        wide = kernels.fit_planes(points, indices, tuple(frame.sensor.viewpoint), rows)
        if measures is None:
            thickness, roughness = _thickness_and_roughness(planes.variances, noise.radius)
            measures = thickness, roughness, planes.kurtosis.clone()
        thickness[rows], roughness[rows] = _thickness_and_roughness(
            wide.variances, distances[:, -1]
        )
        measures[2][rows] = wide.kurtosis
        plate = settings.noise_kurtosis, settings.plate_flatness, settings.plate_fraction
        deviation, left = _discount_plates(
            *_pool(measures, near, near[rows]), plausible[rows], *plate
        )
        noise = replace(
            noise,
            deviation=noise.deviation.index_copy(0, rows, deviation),
            normals=noise.normals.index_copy(0, rows, wide.normals),
            neighborhoods=(*noise.neighborhoods, Neighborhoods(indices, rows)),
            residual_roughness=noise.residual_roughness.index_copy(0, rows, left),
        )
        is_rough = noise.residual_roughness > settings.widest_roughness
    return noise


@pointwise
def _thickness_and_roughness(variances: Any, radius: Any) -> tuple[Any, ...]:
    thickness = sqrt(variances[0])
    return thickness, safe_divide(thickness, radius)


@pointwise
def _roots(a: Any, b: Any, c: Any) -> tuple[Any]:
    return ((sqrt(magnitude(a)), sqrt(magnitude(b)), sqrt(magnitude(c))),)


@pointwise
def _squares(roots: Any) -> tuple[Any, ...]:
    return roots[0] * roots[0], roots[1] * roots[1], roots[2] * roots[2]


@pointwise
def _discount_structure(
    thickness: Any,
    roughness: Any,
    scatter: Any,
    max_deviation: Any,
    detail_scatter: Any,
    noise_scatter: Any,
    noise_roughness: Any,
) -> tuple[Any, ...]:
    """Compute deviation, roughness, certainty, and the fraction of thickness that can be noise."""
    plausible = at_most(safe_divide(max_deviation, thickness), 1.0)
    excess = roughness * plausible / noise_roughness
    evidence = safe_divide(scatter, thickness) + 0.2 * excess * excess * excess * excess
    certainty = (evidence - detail_scatter) / (noise_scatter - detail_scatter)
    certainty = at_most(at_least(certainty, 0.0), 1.0)
    return thickness * plausible, roughness * plausible, certainty * plausible, plausible


@pointwise
def _discount_plates(
    thickness: Any,
    roughness: Any,
    kurtosis: Any,
    plausible: Any,
    noise_kurtosis: Any,
    plate_flatness: Any,
    plate_fraction: Any,
) -> tuple[Any, ...]:
    """Compute deviation and roughness, less what a plate's two faces account for."""
    flatter = at_least(safe_divide(noise_kurtosis, kurtosis) - 1, 0.0) / plate_flatness
    single = 1 / (1 + flatter * flatter * flatter * flatter)
    fraction = plausible * (1 - (1 - single) * plate_fraction)
    return thickness * fraction, roughness * fraction
