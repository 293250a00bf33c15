"""Between a mesh in the plane z = 0 and its outline, as loops of complex points."""

import numpy as np
from scipy.spatial import Delaunay, KDTree

from streamgeo.core.mesh import Mesh
from streamgeo.core.tensors import Array
from streamgeo.shapes.surfaces.domains import boundary_loops


def outline_of(mesh: Mesh) -> list[Array]:
    """Trace each boundary as a closed loop of complex points."""
    points = mesh.vertices.numpy()[:, :2] @ (1, 1j)
    return [points[loop] for loop in boundary_loops(mesh.faces.numpy(), "mesh")]


def filled(loops: list[Array], count: int) -> Mesh | None:
    """Mesh the inside of `loops` evenly with about `count` vertices; None if they cross."""
    area = abs(sum((loop.conj() * np.roll(loop, -1)).imag.sum() for loop in loops)) / 2
    length = sum(np.abs(loop - np.roll(loop, 1)).sum() for loop in loops)
    # A hexagonal lattice has 2 / (3^0.5 spacing^2) points a unit area; the outline's count half.
    spacing = (length / 2 + np.sqrt(length**2 / 4 + 8 / 3**0.5 * area * count)) / (2 * count)
    loops = [_evened(loop, spacing) for loop in loops]
    starts, ends = np.concatenate(loops), np.concatenate([np.roll(loop, -1) for loop in loops])

    def inside(places: Array) -> Array:
        # A ray along x from an inner place crosses the outline an odd number of times.
        a, b = starts - places[:, None], ends - places[:, None]
        crosses = ((a.imag > 0) != (b.imag > 0)) & (((a.conj() * b).imag > 0) == (b.imag > 0))
        return crosses.sum(axis=1) % 2 == 1

    xs = np.arange(starts.real.min(), starts.real.max(), spacing)
    ys = np.arange(starts.imag.min(), starts.imag.max(), spacing * 3**0.5 / 2)
    lattice = (xs + (1j * ys + spacing / 2 * (np.arange(len(ys)) % 2))[:, None]).ravel()
    gaps = KDTree(_columns(np.r_[starts, (starts + ends) / 2])).query(_columns(lattice))[0]
    points = np.r_[starts, lattice[inside(lattice) & (gaps > 0.55 * spacing)]]
    faces = Delaunay(_columns(points)).simplices
    sides = points[faces[:, 1:]] - points[faces[:, :1]]
    # Rounding leaves slivers along a straight stretch of outline.
    faces = faces[(sides[:, 0].conj() * sides[:, 1]).imag > 1e-6 * spacing**2]
    faces = faces[inside(points[faces].mean(axis=1))]
    # Euler's formula holds only if the triangles' boundary is the outline.
    if len(faces) != 2 * len(points) - len(starts) + 2 * len(loops) - 4:
        return None
    return Mesh(np.c_[_columns(points), np.zeros(len(points))], faces)


def _evened(loop: Array, spacing: float) -> Array:
    closed = np.r_[loop, loop[0]]
    along = np.r_[0, np.abs(np.diff(closed)).cumsum()]
    count = max(3, round(along[-1] / spacing))
    return np.interp(np.linspace(0, along[-1], count, endpoint=False), along, closed)


def _columns(points: Array) -> Array:
    return np.c_[points.real, points.imag]
