"""Functional maps: the matrix that carries one shape's eigenvectors to another's.

Throughout, a map C takes the coefficients of a function on the target to those on the source.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.linalg import cross

from streamgeo.core.seeds import torch_generator
from streamgeo.shapes.surfaces.surface import Surface

SIZE = 16
# Descriptors act as operators through this many of their coefficients.
_BAND = 32
_LOW, _DRAWS = 7, 400


class Terms(NamedTuple):
    """One shape's side of the equations for a map of `SIZE` rows, k.

    Attributes:
        values: (k,) eigenvalues.
        coefficients: (B, C) of each descriptor, less its mean.
        operators: (2, B, k, k) for each eigenvector f, the matrices of g -> f g and of
            g -> (grad f x grad g) . normal. The second changes sign in a mirror.
    """

    values: Tensor
    coefficients: Tensor
    operators: Tensor


def terms_of(surface: Surface, described: Tensor) -> Terms:
    """Compute the terms for (n, C) descriptors."""
    values, vectors = (part[..., 1 : _BAND + 1] for part in surface.eigenpairs)
    values = values.clamp(min=1e-3)
    slopes = surface.gradients(vectors)
    turned = cross(slopes[..., :SIZE], surface.normals[..., None], dim=1)
    pairs = vectors[:, :, None] * vectors[:, None, :SIZE], slopes.mT @ turned
    weighted = vectors[:, :SIZE] * surface.masses[:, None]
    products, twists = (torch.einsum("ni,nfj->fij", weighted, pair) for pair in pairs)
    # Gradients grow with frequency, and would drown the low ones, which matter most.
    damping = values ** (-1 / 3)
    twists = twists * damping[:, None, None] * damping[:SIZE, None] * damping[:SIZE]
    coefficients = surface.coefficients(described)[1 : _BAND + 1]
    return Terms(values[:SIZE], coefficients, torch.stack([products, twists]))


def solve_map(source: Terms, target: Terms, weights: Tensor) -> Tensor:
    """Solve for the (k, k) least-squares map, differentiably, without the constant eigenvector.

    Args:
        weights: (3, C) how much it matters that the map keeps each descriptor, commutes with
            multiplying by it, and keeps the orientation around it. That it joins only like
            eigenvalues has the weight 1.
    """
    return torch.linalg.solve(*_equations(source, target, weights)).view(SIZE, SIZE).float()


def initial_maps(
    source: Terms, target: Terms, weights: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    """Propose `count` initial maps of the lowest 8 eigenvectors.

    Descriptors cannot tell like limbs apart, and the orientation leaves half turns open. So the
    best map is followed by unlike ones, drawn from those that fit the descriptors about as well.

    Returns:
        (count, 8, 8) rotations, and the (8, 8) part that the descriptors alone decide.
    """
    normal, wanted = _equations(source, target, weights * torch.tensor([[1], [1], [0]]))
    noise = torch.randn(SIZE**2, _DRAWS, generator=torch_generator(0)).double()
    slack = torch.linalg.solve_triangular(torch.linalg.cholesky(normal).T, noise, upper=True)
    slack = slack.T.reshape(-1, SIZE, SIZE)[:, :_LOW, :_LOW].float()
    slack = torch.nn.functional.pad(slack, (1, 0, 1, 0)) / slack.square().mean(dim=0).max().sqrt()
    best, decided = (
        torch.block_diag(torch.ones(1, 1), found.view(SIZE, SIZE)[:_LOW, :_LOW].float())
        for found in (solve_map(source, target, weights), torch.linalg.solve(normal, wanted))
    )
    maps = rotation(torch.cat([best[None], decided + 0.7 * slack]))
    picks, gaps = [0], torch.full((len(maps),), torch.inf)
    while len(picks) < count:
        gaps = gaps.minimum((maps - maps[picks[-1]]).norm(dim=(1, 2)))
        picks.append(int(gaps.argmax()))
    return maps[picks], decided


def rotation(matrix: Tensor) -> Tensor:
    """Find the nearest orthogonal matrix, which is what an isometry's map is."""
    left, _, right = torch.linalg.svd(matrix)
    return left @ right


def _equations(source: Terms, target: Terms, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The float64 normal equations for the map's entries, row by row."""
    source, target = (Terms(*(part.double() for part in terms)) for terms in (source, target))
    variances = (source.coefficients.square() + target.coefficients.square()).sum(dim=0) / 2
    weights = weights / (variances + 1e-3 * variances.median() + 1e-12)
    first, second, eye = source.coefficients, target.coefficients, torch.eye(SIZE).double()

    def mixed(left: Tensor, right: Tensor, operators: Tensor) -> Tensor:
        return torch.einsum("tfg,tgij->tfij", left * weights[1:, None] @ right.T, operators)

    # The normal equations of |C B - A C|^2, summed over the descriptors' operators A and B.
    a, b = source.operators, target.operators
    rows = torch.einsum("tfji,tfjk->ik", a, mixed(first, first, a))
    columns = torch.einsum("tfij,tfkj->ik", b, mixed(second, second, b))
    both = torch.einsum("tfik,tfjl->ijkl", a, mixed(first, second, b)).reshape(SIZE**2, -1)
    columns = columns + second[:SIZE] * weights[0] @ second[:SIZE].T
    apart = (source.values[:, None] - target.values) / (source.values[:, None] + target.values)
    normal = (
        torch.kron(rows.contiguous(), eye) + torch.kron(eye, columns.contiguous()) - both - both.T
    )
    normal = normal + (apart.square().flatten() + 1e-4).diag()
    return normal, (first[:SIZE] * weights[0] @ second[:SIZE].T).flatten()
