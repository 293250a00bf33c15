"""Points on a mesh."""

import numpy as np

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh
from streamgeo.core.seeds import numpy_generator
from streamgeo.core.tensors import Array
from streamgeo.geometry.mesh_sampling import sample_faces

_CANDIDATES = 4


def sample_surface(mesh: Mesh, n: int, *, even: bool = False, seed: int = 0) -> Frame:
    """Sample `n` points uniformly by area, in random order, with their faces' true `normals`.

    With `even`, no two are close together, as in Poisson-disk sampling.
    """
    if not isinstance(mesh, Mesh):
        raise InputError(f"mesh must be an sg.Mesh, not {mesh!r:.80}.")
    rng, n = numpy_generator(seed), options.integer("n", n)
    frame, area = sample_faces(mesh, n * _CANDIDATES if even else n, rng)
    if even:
        indices = _thin(frame.points.double().numpy(), n, np.sqrt(2 * area / (np.sqrt(3) * n)))
        frame = Frame(frame.points[indices], {"normals": frame.attrs["normals"][indices]})
    return frame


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
