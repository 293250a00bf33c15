"""What the encoders see of a shape: points with its place, size and heading taken out."""

import torch
from torch import Generator, Tensor

from streamgeo import kernels
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh
from streamgeo.core.seeds import torch_generator
from streamgeo.kernels.sampling import stratified_indices
from streamgeo.shapes.surfaces.laplacian import face_cotangents
from streamgeo.shapes.surfaces.rings import nearest_rotations

POINTS, _CANDIDATES = 256, 4096


def even_sample(shape: Mesh | Frame, chance: Generator | None = None) -> Tensor:
    """(P, 3) float64 on the CPU, spread over a shape that has a point. `chance` varies it."""
    if isinstance(shape, Mesh):
        chance = chance or torch_generator(0)
        corners = shape.vertices[shape.faces].cpu().double()
        faces = face_cotangents(corners)[1].multinomial(_CANDIDATES, True, generator=chance)
        shares = torch.empty(_CANDIDATES, 3, 1).exponential_(generator=chance)
        points = (shares.double() * corners[faces]).sum(dim=1) / shares.double().sum(dim=1)
    else:
        points = (
            shape.points[stratified_indices(len(shape), _CANDIDATES, shape.device)].cpu().double()
        )
        points = points if chance is None else points[torch.randperm(len(points), generator=chance)]
    rows = kernels.farthest_points(points, POINTS)
    return points[rows[torch.arange(POINTS) % len(rows)]]


def normalised(points: Tensor) -> tuple[Tensor, Tensor]:
    """(B, N, 3) `points` as float32 about their means with RMS radius 1, and (B, 1) log sizes."""
    points = points - points.mean(dim=1, keepdim=True)
    sizes = points.square().sum(dim=2).mean(dim=1, keepdim=True).sqrt().clamp(min=1e-12)
    return (points / sizes[..., None]).float(), sizes.log().float()


def on_own_axes(clouds: Tensor) -> Tensor:
    """Centred (B, N, 3) `clouds` along their principal axes, each with its long tail forwards."""
    turned = clouds @ torch.linalg.eigh(clouds.mT @ clouds).eigenvectors
    return turned * torch.where(turned.pow(3).sum(dim=1, keepdim=True) < 0, -1, 1)


def turned_to(template: Tensor, vertices: Tensor) -> Tensor:
    """Centred (B, V, 3) `vertices`, each turned to lie as the (V, 3) `template` does."""
    rotations = nearest_rotations((vertices.mT @ template).double().numpy())
    return vertices @ torch.from_numpy(rotations).float()
