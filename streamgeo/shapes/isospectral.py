"""Deforming a shape to a given spectrum (Cosmo and others, 2019; Aasen and others, 2013)."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh, Shape, as_shape
from streamgeo.graph.solvers import Array
from streamgeo.models.fitting import shown
from streamgeo.shapes.defects import check_mesh
from streamgeo.shapes.descent import (
    Moves,
    descend,
    relative_error,
    sharp_moves,
    smooth_moves,
    weighting,
)
from streamgeo.shapes.laplacian import laplacian_of
from streamgeo.shapes.planar import filled, outline_of, warped
from streamgeo.shapes.rings import coordinates_of, with_coordinates
from streamgeo.shapes.spectra import spectrum
from streamgeo.shapes.targets import checked_spectrum

MAX_VALUES = 200

# The shares of the spectrum that are fitted in turn, from coarse to fine, and the steps for each.
_STAGES, _STAGE_STEPS = (0.2, 0.4, 0.7, 1.0), 10
_FINE = 0.002


class Isospectral(Mesh):
    """A mesh that says how near it came to its target.

    Attributes:
        error: The mean relative error of its eigenvalues.
        converged: Whether that is within the tolerance.
    """

    error: float
    converged: bool

    def __repr__(self) -> str:
        outcome = "converged" if self.converged else "NOT converged"
        return f"{super().__repr__()[:-1]}, {outcome}, error {self.error:.2%})"


def isospectralize(
    mesh: Shape,
    target: Any,
    *,
    mode: str = "auto",
    tolerance: float = 0.01,
    steps: int = 100,
    restarts: int = 15,
    seed: int = 0,
) -> Any:
    """The mesh or cloud, smoothly deformed so that its first eigenvalues are `target`.

    Args:
        target: (k,) values ascending from 0, a `Spectrum`, or a shape to take 30 from.
        mode: "surface" moves points freely. "radial" moves them along rays from their mean.
            "planar" moves the outline of a flat mesh, and meshes it afresh on the way. By default
            a flat mesh is planar and any other shape a surface.
        tolerance: The mean relative error that counts as converged. The search goes on to a fifth
            of it, where it can.
        steps: The most in each of the last two stages, which fit all the values.
        restarts: For "planar": further searches from random warps of the outline, by `seed`.
    Returns:
        An `Isospectral` mesh, or a frame with "error" and "converged" in `info["isospectral"]`.
    """
    shape = as_shape(mesh, "mesh")
    if isinstance(shape, Mesh):
        check_mesh(shape, "disconnected")
    options.choice("mode", mode, ("auto", "surface", "radial", "planar"))
    tolerance, steps = options.positive("tolerance", tolerance), options.integer("steps", steps)
    restarts = options.integer("restarts", restarts, least=0, most=10_000)
    rng, points = (
        np.random.default_rng(options.integer("seed", seed, least=0)),
        coordinates_of(shape),
    )
    target = checked_spectrum(target, min(len(points), MAX_VALUES))
    centre = points.mean(axis=0)
    _, extents, axes = np.linalg.svd(points - centre, full_matrices=False)
    is_flat = isinstance(shape, Mesh) and extents[2] < 1e-6 * extents[0]
    if mode == "planar" and not is_flat:
        raise InputError('mode="planar" needs a mesh that lies in a plane. Use mode="surface".')

    def finished(shape: Mesh | Frame, limited: Callable[[Moves], Moves]) -> Array:
        search = partial(descend, target=target, steps=steps, tolerance=tolerance / 5)
        found = search(shape, moves=limited(smooth_moves))
        if found.error > tolerance / 2:
            # Smooth moves cannot make the edges and tips that some spectra need.
            found = search(_like(shape, found.points), moves=limited(sharp_moves))
        return found.points

    result: Any
    if mode in ("auto", "planar") and is_flat:
        assert isinstance(shape, Mesh)
        flat = Mesh((points - centre) @ axes.T * (1, 1, 0), shape.faces.cpu())
        # The new faces wind anticlockwise in the plane, and have to face as the old ones did.
        corners = flat.vertices[flat.faces, :2]
        winding = [0, 1, 2] if torch.det(corners[:, 1:] - corners[:, :1]).sum() > 0 else [0, 2, 1]
        found = _planar(flat, target, restarts, rng)
        points = finished(found, _freely) @ axes + centre
        faces = found.faces if found.faces.equal(flat.faces) else found.faces[:, winding]
        result = Mesh(torch.from_numpy(points).to(shape.vertices), faces)
    else:
        # In float64 about the centre, whatever the shape's own dtype and place.
        local = _like(shape, points - centre)
        limited = _radially(local) if mode == "radial" else _freely
        local = _resized(local, target)
        for count in shown(_counts(target)[:-1], "Fitting", None):
            stage = descend(
                local, target[:count], limited(smooth_moves), steps=_STAGE_STEPS, tolerance=0.01
            )
            local = _like(shape, stage.points)
        result = with_coordinates(shape, finished(local, limited) + centre)

    # Measured afresh, on the result as it is returned.
    error = relative_error(spectrum(result, len(target)).values.cpu().numpy(), target)
    outcome = {"error": error, "converged": error <= tolerance}
    if isinstance(result, Frame):
        return result.with_info(isospectral=outcome)
    result = Isospectral(result.vertices, result.faces)
    vars(result).update(outcome)
    return result


def _planar(mesh: Mesh, target: Array, restarts: int, rng: np.random.Generator) -> Mesh:
    """The best of several searches, since an outline has few freedoms and many false minima."""
    if relative_error(spectrum(mesh, len(target)).values.numpy(), target) < _FINE:
        return mesh
    count, outline = max(300, 12 * len(target)), outline_of(mesh)

    def ratios(mesh: Mesh) -> Array:
        return np.log(spectrum(mesh, len(target)).values.numpy()[1:] / target[1:])

    def improved(mesh: Mesh, counts: list[int]) -> tuple[float, Mesh]:
        for k in counts:
            stage = descend(
                mesh,
                target[:k],
                smooth_moves,
                steps=_STAGE_STEPS,
                tolerance=_FINE,
                any_resolution=k > 15,
            )
            mesh = Mesh(stage.points, mesh.faces)
            mesh = filled(outline_of(mesh), count) or mesh
        return float(
            np.linalg.norm(weighting(target, any_resolution=len(target) > 15) @ ratios(mesh))
        ), mesh

    found = []
    for attempt in shown(range(restarts + 1), "Searching", restarts + 1):
        loops = warped(outline, rng, attempt if 2 <= attempt <= 5 else None) if attempt else outline
        start = filled(loops, count) or mesh
        found.append(improved(_resized(start, target), _counts(target)))
    found.sort(key=lambda pair: pair[0])
    found += [improved(mesh, [len(target)] * 3) for _, mesh in found[:3]]
    best = min(found, key=lambda pair: pair[0])[1]
    # An even mesh of n vertices lowers a value by a share of about 0.08 value area / n. So what
    # error is left says how fine the target's own mesh was, and the result is meshed to match.
    slope = ratios(best) @ target[1:] / (target @ target) / laplacian_of(best).masses.sum()
    share = np.clip(1 + count * slope / 0.08, 0.1, 2)
    return filled(outline_of(best), round(count / share)) or best


def _freely(moves: Moves) -> Moves:
    return moves


def _radially(shape: Mesh | Frame) -> Callable[[Moves], Moves]:
    points = coordinates_of(shape)
    volumes = np.linalg.det(points[shape.faces.numpy()]) if isinstance(shape, Mesh) else np.ones(1)
    if volumes.min() <= 0 <= volumes.max():
        raise InputError(
            'mode="radial" needs a mesh that is star-shaped about the mean of its vertices, with '
            'its faces wound one way. Use mode="surface".'
        )
    rays = points[..., None] / (np.linalg.norm(points, axis=1)[:, None, None] + 1e-100)
    return lambda moves: lambda values, gradients: rays * moves(values, rays.mT @ gradients)


def _counts(target: Array) -> list[int]:
    return [max(2, round(share * len(target))) for share in _STAGES]


def _resized(shape: Any, target: Array) -> Any:
    """The shape at the size that suits `target` best. Scaling by s divides eigenvalues by s^2."""
    values = spectrum(shape, len(target)).values.numpy()
    if values[1] == 0:
        raise InputError("The cloud is in disconnected pieces. Remove strays, or give one piece.")
    return _like(shape, coordinates_of(shape) * np.exp(np.log(values[1:] / target[1:]).mean() / 2))


def _like(shape: Mesh | Frame, points: Array) -> Mesh | Frame:
    return Mesh(points, shape.faces.cpu()) if isinstance(shape, Mesh) else Frame(points)
