"""What the denoiser knows of depth cameras and LiDARs. Both err along their rays."""

from typing import Any

from torch import Tensor

from streamgeo.core.frame import Frame
from streamgeo.core.graph import Graph
from streamgeo.denoise.spatial.settings import PriorSettings
from streamgeo.geometry.placement import from_sensor
from streamgeo.graph.whole import NOISE_SAMPLE, settled, whole_sample
from streamgeo.kernels.edges import last_offsets
from streamgeo.kernels.formulas import (
    at_least,
    at_most,
    choose,
    cross,
    dot,
    magnitude,
    safe_divide,
    scaled,
    unit,
    where,
)
from streamgeo.kernels.planes import Planes
from streamgeo.kernels.pointwise import pointwise
from streamgeo.kernels.sampling import stratified_indices

# The cosine under which a fitted plane is the cone that one LiDAR beam sweeps, not a surface.
EDGE_ON = 0.03
# The ninth decile of the radii over the first, past which a cloud is taken for a scan.
_SCAN_SPREAD = 2.5


def scan_reaches(frame: Frame, graph: Graph, radii: Tensor) -> Tensor | None:
    """Give (N, 3) offsets to the last neighbours, at (N,) `radii`; None if the cloud is no scan."""
    if frame.sensor.kind == "unknown" and not settled(
        frame, "is scan", lambda: is_scan(radii[whole_sample(frame, NOISE_SAMPLE)])
    ):
        return None
    return last_offsets(frame.points, graph.indices)


def across_scan_lines(frame: Frame, reaches: Tensor, planes: Planes) -> Planes:
    """Mend the planes where all of a LiDAR point's neighbours share a beam.

    Such points lie exactly in the beam's cone, and their noise is within it, across their line.
    """
    normals, variances = _across_lines(
        planes.normals, planes.variances, reaches, from_sensor(frame)
    )
    return Planes(normals, variances, planes.kurtosis)


def is_scan(radii: Tensor) -> bool:
    """Tell a scan, whose (N,) neighbourhood radii grow with range, from an evenly sampled cloud."""
    radii = radii[stratified_indices(len(radii), 2048, radii.device)]
    low, high = radii.quantile(radii.new_tensor([0.1, 0.9])).tolist()
    return bool(high >= _SCAN_SPREAD * low)


def off_poles(frame: Frame, reaches: Tensor, variances: Tensor, breadth: float) -> Tensor:
    """Score (N,) points from 1 down to 0 where their neighbours form an upright line.

    A pole or a distant person is a few columns wide. No plane fits it, so its width would be taken
    for noise.
    """
    return _off_poles(variances, reaches, *frame.sensor.up, breadth)[0]


def along_rays(frame: Frame, moves: Tensor, normals: Tensor, settings: PriorSettings) -> Tensor:
    """Turn (N, 3) `moves` along the rays, to reach the same surface where that is not edge-on.

    A sensor knows the direction of each point, so a pole keeps its width exactly.
    """
    if frame.sensor.kind == "unknown":
        return moves
    limits = settings.across_rays, settings.across_walls
    return _along_rays(moves, normals, from_sensor(frame), *frame.sensor.up, *limits)[0]


@pointwise
def _across_lines(normal: Any, variances: Any, along: Any, view: Any) -> tuple[Any, ...]:
    across = unit(cross(along, normal))
    one_beam = (magnitude(dot(normal, unit(view))) < EDGE_ON) & (dot(across, across) > 0.5)
    swapped = variances[1], variances[0], variances[2]
    return choose(one_beam, across, normal), choose(one_beam, swapped, variances)


@pointwise
def _off_poles(
    variances: Any, reach: Any, up_x: Any, up_y: Any, up_z: Any, breadth: Any
) -> tuple[Any]:
    rise = dot(reach, (up_x, up_y, up_z))
    middle = at_least(variances[0], variances[1])
    broad = at_least(safe_divide(middle, variances[2]) / breadth - 1, 0.0)
    return (where(rise * rise > 0.49 * dot(reach, reach), at_most(broad, 1.0), 1.0),)


@pointwise
def _along_rays(
    move: Any,
    normal: Any,
    view: Any,
    up_x: Any,
    up_y: Any,
    up_z: Any,
    on_floors: Any,
    on_walls: Any,
) -> tuple[Any]:
    ray, level = unit(view), dot(normal, (up_x, up_y, up_z))
    cosine = dot(normal, ray)
    across = on_walls + (on_floors - on_walls) * level * level
    return (scaled(ray, dot(move, normal) * cosine / at_least(cosine * cosine, across)),)
