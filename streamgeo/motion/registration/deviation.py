"""Each point's signed distance from a surface."""

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh
from streamgeo.graph.knn import DEFAULT_K
from streamgeo.kernels.triangles import signed_distances
from streamgeo.motion.registration.surfaces import Surface


def deviations(points: Tensor, target: Surface) -> Tensor:
    """Measure (N,) float32 metres from (N, 3) float64 points to the target, positive outside it."""
    if isinstance(target.shape, Mesh):
        corners = (target.shape.vertices - target.centre)[target.shape.faces]
        # A mesh that is wound inward encloses a negative volume.
        sign = 1 if torch.linalg.det(corners).sum() >= 0 else -1
        return sign * signed_distances(points - target.centre, corners).float()
    return _from_cloud(points, target.shape, target.centre)


def _from_cloud(points: Tensor, cloud: Frame, centre: Tensor) -> Tensor:
    """Measure from the disc that the nearest point stands for, on its neighbours' plane."""
    own, points = (cloud.points - centre).float(), (points - centre).float()
    tree = kernels.search_tree(own)
    nearest = kernels.nearest_neighbors(own, 1, points, tree=tree)[0][:, 0]
    rows, places = nearest.long().unique(return_inverse=True)
    indices, distances = kernels.nearest_neighbors(own, DEFAULT_K, rows=rows, tree=tree)
    normals = kernels.fit_planes(own, indices, (0.0, 0.0, 0.0), rows).normals
    if "normals" in cloud.attrs:
        outward = cloud.attrs["normals"][rows].float()
    elif cloud.sensor.kind != "unknown":
        outward = (centre.new_tensor(cloud.sensor.viewpoint) - centre).float() - own[rows]
    else:
        outward = own[rows]
    normals = normals.where((normals * outward).sum(dim=1, keepdim=True) >= 0, -normals)
    offsets = points - own[nearest]
    heights = (offsets * normals[places]).sum(dim=1)
    along = (offsets.square().sum(dim=1) - heights.square()).clamp_(min=0).sqrt_()
    return heights.hypot((along - distances[places, -1]).clamp_(min=0)).copysign(heights)
