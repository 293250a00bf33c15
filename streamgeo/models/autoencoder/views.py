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


def even_sample(shape: Mesh | Frame, generator: Generator | None = None) -> Tensor:
    """Sample a non-empty shape evenly, as (P, 3) float64 on the CPU. `generator` varies it."""
    if isinstance(shape, Mesh):
        generator = generator or torch_generator(0)
        corners = shape.vertices[shape.faces].cpu().double()
        faces = face_cotangents(corners)[1].multinomial(_CANDIDATES, True, generator=generator)
        fractions = torch.empty(_CANDIDATES, 3, 1).exponential_(generator=generator)
        points = (fractions.double() * corners[faces]).sum(dim=1) / fractions.double().sum(dim=1)
    else:
        points = (
            shape.points[stratified_indices(len(shape), _CANDIDATES, shape.device)].cpu().double()
        )
        points = (
            points
            if generator is None
            else points[torch.randperm(len(points), generator=generator)]
        )
    indices = kernels.farthest_points(points, POINTS)
    return points[indices[torch.arange(POINTS) % len(indices)]]


def normalised(points: Tensor) -> tuple[Tensor, Tensor]:
    """Centre and scale (B, N, 3) `points` to RMS radius 1; also return (B, 1) log sizes."""
    points = points - points.mean(dim=1, keepdim=True)
    sizes = points.square().sum(dim=2).mean(dim=1, keepdim=True).sqrt().clamp(min=1e-12)
    return (points / sizes[..., None]).float(), sizes.log().float()


def pca_aligned(clouds: Tensor) -> Tensor:
    """Rotate centred (B, N, 3) `clouds` to their principal axes, with positive skew on each."""
    turned = clouds @ torch.linalg.eigh(clouds.mT @ clouds).eigenvectors
    return turned * torch.where(turned.pow(3).sum(dim=1, keepdim=True) < 0, -1, 1)


def rotated_to(template: Tensor, vertices: Tensor) -> Tensor:
    """Rotate each of the centred (B, V, 3) `vertices` onto the (V, 3) `template`."""
    rotations = nearest_rotations((vertices.mT @ template).double().numpy())
    return vertices @ torch.from_numpy(rotations).float()
