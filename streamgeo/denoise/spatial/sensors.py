"""What the denoiser knows of depth cameras and LiDARs. Both err along their rays."""

from typing import Any

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core.frame import Frame
from streamgeo.core.graph import Graph
from streamgeo.geometry.placement import from_sensor
from streamgeo.kernels.formulas import add_scaled, choose, cross, dot, magnitude, scaled, unit
from streamgeo.kernels.pointwise import pointwise
from streamgeo.kernels.sampling import stratified_indices

# A sensor's variance across its rays, as a share of that along them.
ACROSS_RAYS = 0.05

# The cosine under which a fitted plane is the cone that one LiDAR beam sweeps, not a surface.
EDGE_ON = 0.03

_HALF_RING = 2 * torch.tensor(
    [(1, 0), (0, 1), (1, 1), (1, -1), (2, 1), (1, -2), (2, -1), (1, 2)], device="cpu"
)
_PIXEL_STEPS = torch.cat([_HALF_RING, -_HALF_RING])


def stereo_neighbors(frame: Frame, graph: Graph) -> Tensor | None:
    """(N, 16) neighbours from 2 to 4.5 pixels away, if the frame has a point for most pixels.

    Adjacent pixels share their matching window, and so their error, and the nearest points in
    space are those on the same step of disparity. Neither would tell a point anything new.
    """
    camera = frame.sensor.intrinsics
    if camera is None or frame.sensor.kind != "depth":
        return None
    if frame.depth is None:
        rows = stratified_indices(len(frame), 256, frame.device)
        apart = (frame.index[graph.indices[rows]] - frame.index[rows, None]).abs()
        is_dense = (apart == 1).any(dim=1).float().mean() > 0.9
        first, last = torch.aminmax(frame.index)
        if not is_dense & (first >= 0) & (last < camera.width * camera.height):
            return None
    return kernels.pixel_neighbors(frame.index, camera.width, camera.height, _PIXEL_STEPS)


def across_scan_lines(
    frame: Frame, graph: Graph, normals: Tensor, variances: Tensor
) -> tuple[Tensor, ...]:
    """(N, 3) normals and variances, mended where all of a LiDAR point's neighbours share a beam.

    Such points lie exactly in the beam's cone, and their noise is within it, across their line.
    """
    along = frame.points.index_select(0, graph.indices[:, -1]) - frame.points
    return _across_lines(normals, variances, along, from_sensor(frame))


def along_rays(frame: Frame, moves: Tensor, normals: Tensor) -> Tensor:
    """(N, 3) the likeliest moves that reach the same surface as `moves` do."""
    if frame.sensor.kind == "unknown":
        return moves
    return _along_rays(moves, normals, from_sensor(frame))[0]


@pointwise
def _across_lines(normal: Any, variances: Any, along: Any, view: Any) -> tuple[Any, ...]:
    across = unit(cross(along, normal))
    one_beam = (magnitude(dot(normal, unit(view))) < EDGE_ON) & (dot(across, across) > 0.5)
    swapped = variances[1], variances[0], variances[2]
    return choose(one_beam, across, normal), choose(one_beam, swapped, variances)


@pointwise
def _along_rays(move: Any, normal: Any, view: Any) -> tuple[Any]:
    ray = unit(view)
    cosine = dot(normal, ray)
    direction = add_scaled(scaled(normal, ACROSS_RAYS), ray, cosine)
    return (scaled(direction, dot(move, normal) / (cosine * cosine + ACROSS_RAYS)),)
