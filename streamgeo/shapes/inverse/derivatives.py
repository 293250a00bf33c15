"""A shape's eigenvalues as a differentiable function of its points."""

import numpy as np
import torch
from scipy import linalg, sparse
from torch import Tensor

from streamgeo import kernels
from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.mesh import Mesh, Shape, as_shape
from streamgeo.core.tensors import Array, as_points
from streamgeo.graph.solvers import factorize
from streamgeo.kernels.cpu.sensitivities import add_sensitivities
from streamgeo.shapes.surfaces.arrays import coordinates_of
from streamgeo.shapes.surfaces.defects import refuse_soup
from streamgeo.shapes.surfaces.laplacian import laplacian_of
from streamgeo.shapes.surfaces.spectra import MAX_EIGENPAIRS, spectrum

_MAX_ROUNDS, _CLOUD_NEIGHBORS = 12, 10


class Eigenvalues:
    """The `k` lowest eigenvalues of a mesh or a cloud, followed as its points move.

    A call takes (N, 3) points and gives (k,) float64 values that pass gradients. Those come from
    d value = v' (dK - value dM) v, which divides by no gap between eigenvalues, and so is finite
    where they repeat. It is exact for a mesh, and an estimate for a cloud.

    Args:
        tolerance: Each call refines the last one's eigenvectors, until no value changes by more
            than this fraction of the largest.

    Attributes:
        values, vectors, masses: As in a `Spectrum`, in NumPy, at the points last given.
    """

    values: Array
    vectors: Array
    masses: Array

    def __init__(self, shape: Shape, k: int = 30, *, tolerance: float = 1e-6) -> None:
        shape = as_shape(shape)
        refuse_soup(shape, "shape")
        self.k = options.integer("k", k, most=MAX_EIGENPAIRS)
        self._tolerance = options.positive("tolerance", tolerance)
        self._faces = shape.faces.cpu() if isinstance(shape, Mesh) else None
        self._factor(shape)
        # The spare vectors speed up the last wanted ones, and catch any that cross into them.
        live = int((self.masses > 0).sum())
        self._count = max(self.k, min(self.k + self.k // 6 + 5, live, MAX_EIGENPAIRS))
        self._start(shape)

    def __call__(self, points: Tensor) -> Tensor:
        checked = as_points("points", points).cpu().double().numpy()
        if len(checked) != len(self.vectors):
            raise InputError(
                f"points has {len(checked)} rows, but the shape has {len(self.vectors)}."
            )
        values = torch.tensor(self.move(checked))
        if isinstance(points, Tensor) and points.requires_grad:
            # Zero, with the derivative that is wanted.
            shifts = (points - points.detach()).cpu().double().flatten()
            values = values + shifts @ torch.from_numpy(self.jacobian()).flatten(0, 1)
        return values.to(points.device if isinstance(points, Tensor) else "cpu")

    def move(self, points: Array) -> Array:
        """Update the (k,) values for (N, 3) float64 `points`, by warm-started inverse iteration."""
        shape = points if self._faces is None else Mesh(points, self._faces)
        shift = self._factor(shape)
        weighted, before = self.masses[:, None] * self.vectors, np.inf
        for _ in range(_MAX_ROUNDS):
            basis = self.smooth(weighted)
            energies, weighted = basis.T @ weighted, self.masses[:, None] * basis
            try:
                shifted, turn = linalg.eigh(energies, basis.T @ weighted, check_finite=False)
            except linalg.LinAlgError:
                break
            if np.abs(shifted - before)[: self.k].max() < self._tolerance * shifted[self.k - 1]:
                self.vectors = basis @ turn
                self.values = (shifted[: self.k] - shift).clip(min=0)
                return self.values
            weighted, before = weighted @ turn, shifted
        self._start(shape)
        return self.values

    def jacobian(self) -> Array:
        """Compute (N, 3, k) derivatives of the values at the points last given."""
        points = torch.from_numpy(self._points)
        if self._faces is None:
            indices, slopes = _point_slopes(points)
            areas, squared = self.masses, 1
        else:
            indices, (slopes, areas), squared = self._faces, _face_slopes(points[self._faces]), 3
        vectors = np.ascontiguousarray(self.vectors[:, : self.k])
        stiffening, loading = np.zeros((2, len(points), 3, self.k))
        energies = np.zeros(self.k)
        add_sensitivities(
            indices.numpy(), slopes.numpy(), areas, squared, vectors, stiffening, loading, energies
        )
        # A mesh's energies are its eigenvalues. A cloud's slopes miss some, and are scaled up.
        return self.values * (stiffening / (energies + 1e-100) - loading)

    def _factor(self, shape: Shape) -> float:
        """Make `smooth` the inverse of K + shift M, with a shift near the lowest eigenvalue."""
        self._points = coordinates_of(as_shape(shape))
        stiffness, self.masses = laplacian_of(shape)
        shift = 4 / (self.masses.sum() + 1e-200)
        # The ones keep the rows of unused points regular.
        diagonal = np.where(self.masses > 0, shift * self.masses, 1)
        self.smooth = factorize(stiffness + sparse.diags_array(diagonal))
        return shift

    def _start(self, shape: Shape) -> None:
        found = spectrum(shape, self._count)
        self.values, self.vectors = (
            found.values[: self.k].cpu().numpy(),
            found.vectors.cpu().numpy(),
        )


def _face_slopes(corners: Tensor) -> tuple[Tensor, Array]:
    """(F, 3, 3) gradient of each corner's hat function, and (F,) areas."""
    opposite = corners.roll(1, dims=1) - corners.roll(-1, dims=1)
    normals = torch.linalg.cross(opposite[:, 0], opposite[:, 1])
    squares = normals.square().sum(dim=1)
    slopes = torch.linalg.cross(normals[:, None], opposite) / (squares[:, None, None] + 1e-200)
    return slopes, squares.sqrt().numpy() / 2


def _point_slopes(points: Tensor) -> tuple[Tensor, Tensor]:
    """(N, C) each point and its neighbours, and their (N, C, 3) weights in its tangent gradient."""
    near = kernels.nearest_neighbors(points, _CLOUD_NEIGHBORS)[0]
    normals = kernels.fit_planes(points, near, (0.0, 0.0, 0.0)).normals.double()[:, None]
    offsets = points[near] - points[:, None]
    offsets -= (offsets @ normals.mT) * normals
    spreads = offsets.mT @ offsets
    sizes = offsets.square().sum(dim=(1, 2))[:, None, None] + 1e-200
    slopes = offsets @ torch.linalg.inv(
        spreads + sizes * (normals.mT @ normals + 1e-3 * torch.eye(3))
    )
    indices = torch.cat([torch.arange(len(points))[:, None], near], dim=1)
    return indices, torch.cat([-slopes.sum(dim=1, keepdim=True), slopes], dim=1)
