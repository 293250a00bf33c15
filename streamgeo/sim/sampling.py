"""Points on a mesh."""

import numpy as np

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh
from streamgeo.core.seeds import numpy_generator
from streamgeo.core.tensors import Array

_CANDIDATES = 4


def sample_surface(mesh: Mesh, n: int, *, even: bool = False, seed: int = 0) -> Frame:
    """Sample `n` points uniformly by area, in random order, with their faces' true `normals`.

    With `even`, no two are close together, as in Poisson-disk sampling.
    """
    if not isinstance(mesh, Mesh):
        raise InputError(f"mesh must be an sg.Mesh, not {mesh!r:.80}.")
    rng, n = numpy_generator(seed), options.integer("n", n)
    corners = mesh.vertices[mesh.faces].cpu().numpy()
    edges = (corners[:, 1:] - corners[:, :1]).astype(np.float64)
    normals = np.cross(edges[:, 0], edges[:, 1])
    areas = np.linalg.norm(normals, axis=1) / 2
    if areas.sum() == 0:
        raise InputError("The mesh has no area to sample: it needs a face that is not a line.")
    count = n * _CANDIDATES if even else n
    faces = rng.choice(len(areas), count, p=areas / areas.sum())
    offsets = np.einsum("ne,ned->nd", rng.dirichlet((1, 1, 1), count)[:, 1:], edges[faces])
    points = corners[faces, 0] + offsets
    if even:
        indices = _thin(points, n, spacing=np.sqrt(2 * areas.sum() / (np.sqrt(3) * n)))
        points, faces = points[indices], faces[indices]
    normals = normals[faces] / (2 * areas[faces, None])
    return Frame(points.astype(corners.dtype), {"normals": normals.astype(np.float32)})


def _thin(points: Array, n: int, spacing: float) -> Array:
    """Pick the indices of `n` points by removing the most crowded (Yuksel's sample elimination).

    `spacing` is that of `n` points in a hexagonal lattice of the same area.
    """
    from scipy.spatial import KDTree

    distances, neighbors = KDTree(points).query(points, k=range(2, min(17, len(points)) + 1))
    weights = (1 - np.clip(distances / spacing, 0.2, 1)) ** 8
    kept = np.arange(len(points))
    while len(kept) > n:
        alive, crowding = np.zeros(len(points)), np.full(len(points), -1.0)
        alive[kept] = 1
        crowding[kept] = (weights[kept] * alive[neighbors[kept]]).sum(axis=1)
        # Points that are the worst of their neighbourhood can all go at once.
        worst = kept[crowding[kept] >= crowding[neighbors[kept]].max(axis=1)]
        worst = worst[np.argsort(-crowding[worst])[: (len(kept) - n + 3) // 4]]
        alive[worst] = 0
        kept = np.flatnonzero(alive)
    return kept
