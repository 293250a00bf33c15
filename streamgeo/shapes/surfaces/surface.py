"""A mesh or a cloud in the one form that describing, segmenting and matching work on."""

from functools import cached_property

import numpy as np
import torch
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from streamgeo import kernels
from streamgeo.core import options
from streamgeo.core.mesh import Shape, as_shape, points_of
from streamgeo.core.tensors import Array
from streamgeo.graph.eigenpairs import lowest_eigenpairs
from streamgeo.kernels.landmarks import Views, view_from
from streamgeo.shapes.surfaces.cleaning import MIN_POINTS, cleaned, edge_lengths, nearest_indices
from streamgeo.shapes.surfaces.laplacian import from_weights
from streamgeo.shapes.surfaces.orientation import outward_normals

SAMPLES, MAX_SAMPLES = 16_000, 100_000
EIGENPAIRS = 100
LANDMARKS = 512
SIGNATURE_LENGTH = 21


def check_samples(samples: int) -> int:
    """Return `samples`, or raise unless a surface can have that many points."""
    return options.integer("samples", samples, least=2 * MIN_POINTS, most=MAX_SAMPLES)


class Surface:
    """At most `samples` points of a shape, centred, scaled to unit area and joined in one piece.

    Everything is on the CPU, and tensors are float32.

    Attributes:
        points, normals: (n, 3). The normals point outwards.
        masses: (n,) areas, which sum to 1.
        stiffness, links: (n, n) sparse Laplacian, and lengths of the edges.
        indices: (n,) which of the shape's points these are.
        owners: (N,) which of these stands for each of the shape's points.
        faces: (f, 3), which is empty for a cloud.
        device: Where the shape is.
        described: The descriptors that have been worked out so far.
    """

    def __init__(
        self, shape: Shape, samples: int = SAMPLES, name: str = "shape", landmarks: int = LANDMARKS
    ) -> None:
        shape, self._landmark_count = as_shape(shape, name), landmarks
        points, faces, (stiffness, masses), indices, owners = cleaned(shape, samples, name)
        area = masses.sum()
        points, masses = (points - masses @ points / area) / np.sqrt(area), masses / area
        if len(faces):
            tails, heads = faces.ravel(), np.roll(faces, 1, axis=1).ravel()
        else:
            tails, heads = sparse.triu(stiffness, 1).coords
        links = edge_lengths(points, tails, heads)
        normals = outward_normals(points, faces, masses, links)
        starts, ends = _bridges(points, links)
        self.links = edge_lengths(points, np.r_[tails, starts], np.r_[heads, ends])
        self.stiffness = stiffness + from_weights(starts, ends, np.ones(len(ends)), len(points))
        self.points, self.normals, self.masses = map(_single, (points, normals, masses))
        self.indices, self.owners = torch.from_numpy(indices), torch.from_numpy(owners)
        self.faces, self.device = faces, points_of(shape).device
        self.described: dict[str, Tensor] = {}

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def eigenpairs(self) -> tuple[Tensor, Tensor]:
        """(k,) lowest eigenvalues and (n, k) vectors, with k up to 100."""
        count = min(EIGENPAIRS, len(self))
        values, vectors = lowest_eigenpairs(self.stiffness, count, self.masses.double().numpy())
        return _single(values), _single(vectors)

    def estimate_eigenpairs(self, basis: Tensor) -> None:
        """Take the best `eigenpairs` within (n, k) `basis`, such as a like shape's (Ritz)."""
        vectors = basis.double().numpy()
        values, mixing = linalg.eigh(
            vectors.T @ (self.stiffness @ vectors), vectors.T * self.masses.numpy() @ vectors
        )
        self.eigenpairs = _single(values.clip(min=0)), basis @ _single(mixing)

    @cached_property
    def landmarks(self) -> Tensor:
        """(L,) some of the points, of which every prefix is evenly spread."""
        # Starting from the outermost point makes the choice the same in any order of points.
        start = int(self.points.norm(dim=1).argmax())
        chosen = kernels.farthest_points(self.points.roll(-start, 0), self._landmark_count)
        return (chosen + start) % len(self)

    @cached_property
    def views(self) -> Views:
        """(L, n) geodesic distances from the landmarks, and their topological signatures."""
        return view_from(self.links, self.landmarks, SIGNATURE_LENGTH, keep_distances=True)

    @cached_property
    def blend(self) -> sparse.csr_array:
        """(n, L) weights with which each point takes values from its three nearest landmarks."""
        distances, nearest = self.views.distances.T.contiguous().topk(4, largest=False)
        weights = 1 / (distances[:, :3] + 1e-6) - 0.999 / (distances[:, 3:] + 1e-6)
        weights /= weights.sum(dim=1, keepdim=True)
        parts = weights.flatten(), nearest[:, :3].flatten(), 3 * torch.arange(len(self) + 1)
        shape = len(self), len(self.landmarks)
        return sparse.csr_array(tuple(part.numpy() for part in parts), shape=shape)

    @cached_property
    def landmark_masses(self) -> Tensor:
        """(L,) area that each landmark stands for."""
        return apply(self.blend.T, self.masses)

    @cached_property
    def _gradient(self) -> sparse.csr_array:
        """(3n, n) least-squares slopes along each point's edges, in its tangent plane."""
        count, normals = len(self), self.normals.double().numpy()
        points, (tails, heads) = self.points.double().numpy(), self.links.tocoo().coords
        along = (points[heads] - points[tails]) / self.links.data[:, None]
        along -= normals[tails] * np.vecdot(along, normals[tails])[:, None]
        moments = np.add.reduceat(along[:, :, None] * along[:, None], self.links.indptr[:-1])
        inverses = np.linalg.inv(moments + 1e-2 * np.eye(3))[tails]
        slopes = ((inverses @ along[..., None])[..., 0] / self.links.data[:, None]).ravel()
        rows = np.tile((3 * tails[:, None] + np.arange(3)).ravel(), 2)
        entries = np.r_[slopes, -slopes], (rows, np.r_[heads, tails].repeat(3))
        return sparse.csr_array(entries, shape=(3 * count, count), dtype=np.float32)

    def gradients(self, values: Tensor) -> Tensor:
        """Compute (n, 3, C) gradients of (n, C) `values`."""
        return apply(self._gradient, values).unflatten(0, (-1, 3))

    def coefficients(self, values: Tensor) -> Tensor:
        """Project (n, C) `values` onto the eigenvectors, giving (k, C)."""
        return self.eigenpairs[1].T @ (self.masses[:, None] * values)


def apply(matrix: sparse.sparray, values: Tensor) -> Tensor:
    """Multiply `values` by a sparse `matrix`, giving float32."""
    return _single(matrix @ values.numpy())


def _single(values: Array) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(values, np.float32))


def _bridges(points: Array, links: sparse.csr_array) -> tuple[Array, Array]:
    """The ends of the shortest edges that join all pieces into one (Prim's method)."""
    pieces = connected_components(links, directed=False)[1]
    joined, ends = pieces == 0, []
    while not joined.all():
        inside, outside = np.flatnonzero(joined), np.flatnonzero(~joined)
        nearest, gaps = nearest_indices(points[inside], points[outside])
        ends.append((inside[nearest[gaps.argmin()]], outside[gaps.argmin()]))
        joined |= pieces == pieces[ends[-1][1]]
    starts, stops = np.array(ends, int).reshape(-1, 2).T
    return starts, stops
