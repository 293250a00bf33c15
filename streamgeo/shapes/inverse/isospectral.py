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
from streamgeo.core.progress import shown
from streamgeo.core.results import ISOSPECTRAL
from streamgeo.core.seeds import numpy_generator
from streamgeo.shapes.inverse.descent import (
    STAGE_STEPS,
    Descent,
    Moves,
    descend,
    relative_error,
    resized,
    sharp_moves,
    smooth_moves,
    stages_of,
)
from streamgeo.shapes.inverse.planar import best_outline
from streamgeo.shapes.inverse.targets import checked_spectrum
from streamgeo.shapes.surfaces.arrays import coordinates_of, on_cpu, with_coordinates
from streamgeo.shapes.surfaces.defects import check_mesh
from streamgeo.shapes.surfaces.spectra import spectrum

MAX_VALUES = 200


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
    """Deform a mesh or cloud smoothly until its first eigenvalues are `target`.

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
        check_mesh(shape, "disconnected", "zero-area")
    options.choice("mode", mode, ("auto", "surface", "radial", "planar"))
    tolerance, steps = options.positive("tolerance", tolerance), options.integer("steps", steps)
    restarts = options.integer("restarts", restarts, least=0, most=10_000)
    rng = numpy_generator(seed)
    points = coordinates_of(shape)
    target = checked_spectrum(target, min(len(points), MAX_VALUES))
    centre = points.mean(axis=0)
    _, extents, axes = np.linalg.svd(points - centre, full_matrices=False)
    is_flat = isinstance(shape, Mesh) and extents[2] < 1e-5 * extents[0]
    if mode == "planar" and not is_flat:
        raise InputError('mode="planar" needs a mesh that lies in a plane. Use mode="surface".')

    def finished(shape: Mesh | Frame, limited: Callable[[Moves], Moves]) -> Descent:
        search = partial(descend, target=target, steps=steps, tolerance=tolerance / 5)
        found = search(shape, moves=limited(smooth_moves))
        if found.error > tolerance / 2:
            # Smooth moves cannot make the edges and tips that some spectra need.
            found = search(on_cpu(shape, found.points), moves=limited(sharp_moves))
        return found

    result: Any
    if mode in ("auto", "planar") and is_flat:
        assert isinstance(shape, Mesh)
        flat = Mesh((points - centre) @ axes.T * (1, 1, 0), shape.faces.cpu())
        # The new faces wind anticlockwise in the plane, and have to face as the old ones did.
        corners = flat.vertices[flat.faces, :2]
        winding = [0, 1, 2] if torch.det(corners[:, 1:] - corners[:, :1]).sum() > 0 else [0, 2, 1]
        found = best_outline(flat, target, restarts, rng)
        points = finished(found, _freely).points @ axes + centre
        faces = found.faces if found.faces.equal(flat.faces) else found.faces[:, winding]
        result = Mesh(torch.from_numpy(points).to(shape.vertices), faces)
    else:
        # In float64 about the centre, whatever the shape's own dtype and place.
        points, indices = points - centre, np.arange(len(points))
        if isinstance(shape, Frame):
            # Copies of a point have to move as one.
            points, indices = np.unique(points, axis=0, return_inverse=True)
        local = on_cpu(shape, points)
        limited = _radially(local) if mode == "radial" else _freely
        start = local = resized(local, target)
        for count in shown(stages_of(target)[:-1], "Fitting"):
            stage = descend(
                local, target[:count], limited(smooth_moves), steps=STAGE_STEPS, tolerance=0.01
            )
            local = on_cpu(shape, stage.points)
        best = finished(local, limited)
        if best.error > tolerance:
            # The lowest values alone can lead to a shape that the others cannot be reached from.
            best = min(best, finished(start, limited), key=lambda descent: descent.error)
        # The steps favour the lowest values, and the error counts all alike.
        points = coordinates_of(resized(on_cpu(shape, best.points), target, np.median))
        result = with_coordinates(shape, points[indices.ravel()] + centre)

    # Measured afresh, on the result as it is returned.
    error = relative_error(spectrum(result, len(target)).values.cpu().numpy(), target)
    outcome = {"error": error, "converged": error <= tolerance}
    if isinstance(result, Frame):
        return result.with_result(ISOSPECTRAL, outcome)
    result = Isospectral(result.vertices, result.faces)
    vars(result).update(outcome)
    return result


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
