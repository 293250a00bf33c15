"""How far a cloud is from the truth. A cloud is a `Frame` or an (N, 3) array."""

from typing import Any

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core.defaults import usual_defaults
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame, as_frame
from streamgeo.core.mesh import Mesh
from streamgeo.core.tensors import as_points
from streamgeo.core.threads import serial_torch
from streamgeo.graph.normals import with_normals
from streamgeo.kernels.triangles import squared_to_triangles


@usual_defaults
@serial_torch
def chamfer(cloud: Any, reference: Any) -> float:
    """Sum the mean squared distances from each cloud to the other, in square metres."""
    return float(sum(gaps.double().square().mean() for gaps in _both_ways(cloud, reference)))


@usual_defaults
@serial_torch
def hausdorff(cloud: Any, reference: Any) -> float:
    """Find the greatest distance from a point of either cloud to the other cloud, in metres."""
    return max(float(gaps.max()) for gaps in _both_ways(cloud, reference))


@usual_defaults
@serial_torch
def point_to_mesh(cloud: Any, mesh: Mesh) -> float:
    """Measure the mean squared distance from the points to the triangles, in square metres."""
    points = _points("cloud", cloud).double()
    if not isinstance(mesh, Mesh) or len(mesh.faces) == 0:
        raise InputError(f"mesh must be an sg.Mesh with at least one face, not {mesh!r}.")
    return float(squared_to_triangles(points, mesh.vertices[mesh.faces].to(points)).mean())


@usual_defaults
@serial_torch
def normal_error(cloud: Any, reference: Any) -> float:
    """Measure the mean angle, 0 to 90 degrees, between each normal and the nearest reference's.

    Which way a normal faces does not count. A cloud that has none gets them from 16 neighbours.
    """
    points = _points("cloud", cloud)
    others = _points("reference", reference).to(points.device)
    indices = kernels.nearest_neighbors(others, 1, points)[0][:, 0]
    ours, theirs = (
        _normals("cloud", cloud),
        _normals("reference", reference).to(points.device)[indices],
    )
    sines, cosines = torch.linalg.cross(ours, theirs).norm(dim=1), torch.linalg.vecdot(ours, theirs)
    return float(sines.atan2(cosines.abs()).mean().rad2deg())


def _points(name: str, cloud: Any) -> Tensor:
    points = cloud.points if isinstance(cloud, Frame) else as_points(name, cloud)
    if len(points) == 0:
        raise InputError(f"{name} has no points, so there is no distance. Skip empty frames.")
    return points


def _normals(name: str, cloud: Any) -> Tensor:
    frame = as_frame(cloud)
    normals = (frame if "normals" in frame.attrs else with_normals(frame)).attrs["normals"].double()
    if not (normals.isfinite().all() and normals.any(dim=1).all()):
        raise InputError(f"{name} has normals that are zero or not finite. Drop those points.")
    return normals


def _both_ways(cloud: Any, reference: Any) -> list[Tensor]:
    ours = _points("cloud", cloud)
    theirs = _points("reference", reference).to(ours.device)
    return [kernels.nearest_neighbors(a, 1, b)[1] for a, b in ((ours, theirs), (theirs, ours))]
