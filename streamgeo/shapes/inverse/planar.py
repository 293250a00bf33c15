"""Searching for the shape in the plane z = 0 that has a given spectrum."""

import numpy as np

from streamgeo.core.mesh import Mesh
from streamgeo.core.progress import shown
from streamgeo.core.tensors import Array
from streamgeo.shapes.inverse.descent import (
    STAGE_STEPS,
    descend,
    relative_error,
    resized,
    smooth_moves,
    stages_of,
    weighting,
)
from streamgeo.shapes.outlines import filled, outline_of
from streamgeo.shapes.surfaces.laplacian import laplacian_of
from streamgeo.shapes.surfaces.spectra import spectrum

_FINE = 0.002
# So few values are hardly changed by the meshing, and cannot tell how fine it was.
_FEW = 15


def best_outline(mesh: Mesh, target: Array, restarts: int, rng: np.random.Generator) -> Mesh:
    """Search for a flat mesh with the `target` spectrum, restarting to escape local minima."""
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
    # An even mesh of n vertices lowers a value by a fraction of about 0.08 value area / n. So what
    # error is left says how fine the target's own mesh was, and the result is meshed to match.
    slope = ratios(best) @ target[1:] / (target @ target) / laplacian_of(best).masses.sum()
    fraction = np.clip(1 + count * slope / 0.08, 0.1, 2)
    return filled(outline_of(best), round(count / fraction)) or best


def _warped(loops: list[Array], rng: np.random.Generator, symmetry: int | None) -> list[Array]:
    """The loops stretched from the origin, by a factor that varies at random with direction."""
    orders = np.arange(2, 6)
    waves = rng.normal(size=(4, 2)) @ (1, 1j) * rng.uniform(0.1, 0.3) / orders
    # Symmetric shapes, whose eigenvalues repeat, are hard to reach except from a symmetric start.
    if symmetry is not None:
        waves = 0.25 * (orders == symmetry)
    return [z * np.exp((np.exp(1j * np.angle(z)[:, None] * orders) @ waves).real) for z in loops]
