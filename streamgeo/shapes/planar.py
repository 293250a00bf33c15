"""Shapes in the plane z = 0: searching for an outline, and meshing it evenly."""

import numpy as np
from scipy.spatial import Delaunay, KDTree

from streamgeo.core.mesh import Mesh
from streamgeo.core.progress import shown
from streamgeo.core.tensors import Array
from streamgeo.shapes.descent import (
    STAGE_STEPS,
    descend,
    relative_error,
    resized,
    smooth_moves,
    stages_of,
    weighting,
)
from streamgeo.shapes.domains import boundary_loops
from streamgeo.shapes.laplacian import laplacian_of
from streamgeo.shapes.spectra import spectrum

_FINE = 0.002
# So few values are hardly changed by the meshing, and cannot tell how fine it was.
_FEW = 15


def best_outline(mesh: Mesh, target: Array, restarts: int, rng: np.random.Generator) -> Mesh:
    """The best of several searches, since an outline has few freedoms and many false minima."""
    if relative_error(spectrum(mesh, len(target)).values.numpy(), target) < _FINE:
        return mesh
    count, outline = max(300, 12 * len(target)), outline_of(mesh)
    weights = weighting(target, any_resolution=len(target) > _FEW)

    def ratios(mesh: Mesh) -> Array:
        return np.log(spectrum(mesh, len(target)).values.numpy()[1:] / target[1:])

    def improved(mesh: Mesh, counts: list[int]) -> tuple[float, Mesh]:
        for k in counts:
            stage = descend(
                mesh,
                target[:k],
                smooth_moves,
                steps=STAGE_STEPS,
                tolerance=_FINE,
                any_resolution=k > _FEW,
            )
            mesh = Mesh(stage.points, mesh.faces)
            mesh = filled(outline_of(mesh), count) or mesh
        return float(np.linalg.norm(weights @ ratios(mesh))), mesh

    found = []
    for attempt in shown(range(restarts + 1), "Searching"):
        loops = (
            _warped(outline, rng, attempt if 2 <= attempt <= 5 else None) if attempt else outline
        )
        start = filled(loops, count) or mesh
        found.append(improved(resized(start, target), stages_of(target)))
    found.sort(key=lambda pair: pair[0])
    found += [improved(mesh, [len(target)] * 3) for _, mesh in found[:3]]
    best = min(found, key=lambda pair: pair[0])[1]
    # An even mesh of n vertices lowers a value by a share of about 0.08 value area / n. So what
    # error is left says how fine the target's own mesh was, and the result is meshed to match.
    slope = ratios(best) @ target[1:] / (target @ target) / laplacian_of(best).masses.sum()
    share = np.clip(1 + count * slope / 0.08, 0.1, 2)
    return filled(outline_of(best), round(count / share)) or best


def outline_of(mesh: Mesh) -> list[Array]:
    """Each boundary as a closed loop of complex points."""
    points = mesh.vertices.numpy()[:, :2] @ (1, 1j)
    return [points[loop] for loop in boundary_loops(mesh.faces.numpy(), "mesh")]


def _warped(loops: list[Array], rng: np.random.Generator, symmetry: int | None) -> list[Array]:
    """The loops stretched from the origin, by a factor that varies at random with direction."""
    orders = np.arange(2, 6)
    waves = rng.normal(size=(4, 2)) @ (1, 1j) * rng.uniform(0.1, 0.3) / orders
    # Symmetric shapes, whose eigenvalues repeat, are hard to reach except from a symmetric start.
    if symmetry is not None:
        waves = 0.25 * (orders == symmetry)
    return [z * np.exp((np.exp(1j * np.angle(z)[:, None] * orders) @ waves).real) for z in loops]


def filled(loops: list[Array], count: int) -> Mesh | None:
    """An even mesh of about `count` vertices within the `loops`; None if they cross or touch."""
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
