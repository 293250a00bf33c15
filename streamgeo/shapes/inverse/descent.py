"""Damped Gauss-Newton steps that bring a shape's eigenvalues to given ones."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh
from streamgeo.core.tensors import Array
from streamgeo.shapes.inverse.derivatives import Eigenvalues
from streamgeo.shapes.surfaces.arrays import coordinates_of, links_of, on_cpu
from streamgeo.shapes.surfaces.spectra import spectrum

# From the eigenvalues and their (N, 3, k) gradients to the (N, 3, k) moves that are to serve them.
Moves = Callable[[Eigenvalues, Array], Array]

# The most that one step changes an edge, as a fraction of its length.
_MAX_STRAIN = 0.4
STAGE_STEPS = 10


class Descent(NamedTuple):
    """The (N, 3) points reached, their eigenvalues' mean relative error, and the steps tried."""

    points: Array
    error: float
    steps: int


def sharp_moves(eigenvalues: Eigenvalues, gradients: Array) -> Array:
    """Precondition (N, 3, k) `gradients` by the stretching energy."""
    return eigenvalues.smooth(gradients.reshape(len(gradients), -1)).reshape(gradients.shape)


def smooth_moves(eigenvalues: Eigenvalues, gradients: Array) -> Array:
    """Precondition (N, 3, k) `gradients` by the bending energy, so that nothing crumples."""
    once = sharp_moves(eigenvalues, gradients)
    return sharp_moves(eigenvalues, eigenvalues.masses[:, None, None] * once)


def relative_error(values: Array, target: Array) -> float:
    """Average the relative error over the values whose target is not zero."""
    return float(np.abs(values[target > 0] / target[target > 0] - 1).mean())


def weighting(target: Array, *, any_resolution: bool = False) -> Array:
    """Build the square matrix from log ratios of the nonzero values to weighted errors.

    A coarse mesh lowers each value by a fraction that grows with it. `any_resolution` allows that.
    """
    values = target[target > 0]
    # The lowest values tell of the shape as a whole, and least of how it is meshed.
    weights = np.diag(np.arange(1.0, len(values) + 1) ** -0.5)
    bias = weights @ values / np.linalg.norm(weights @ values)
    return weights - any_resolution * np.outer(bias, bias) @ weights


def descend(
    shape: Mesh | Frame,
    target: Array,
    moves: Moves,
    *,
    steps: int,
    tolerance: float,
    any_resolution: bool = False,
) -> Descent:
    """Move the shape until its error against the (k,) `target` is `tolerance`, or stops falling.

    Each step is the least combination of `moves` that would, to first order, remove the error. One
    that raises it instead, or that turns a face over, is tried again shorter.
    """
    eigenvalues, live = Eigenvalues(shape, len(target), tolerance=5e-3), target > 0
    points, values = coordinates_of(shape), eigenvalues.values
    weights = weighting(target, any_resolution=any_resolution)
    tails, heads = links_of(shape).nonzero()

    def errors(values: Array) -> Array:
        return weights @ np.log(values[live] / target[live] + 1e-12)

    def lengths(points: Array) -> Array:
        return np.linalg.norm(points[tails] - points[heads], axis=1)

    damping, taken, is_fresh = 0.1, 0, True
    while taken < steps and relative_error(values, target) > tolerance and damping < 1e3:
        if is_fresh:
            gradients = (
                eigenvalues.jacobian()[..., live] @ (weights / (values + 1e-12 * target)[live]).T
            )
            fields = moves(eigenvalues, gradients).reshape(-1, live.sum())
            effects = gradients.reshape(fields.shape).T @ fields
        ridge = damping * np.eye(len(effects)) * effects.diagonal().mean()
        shifts = (fields @ np.linalg.solve(effects + ridge, -errors(values))).reshape(-1, 3)
        strain = (lengths(shifts) / (lengths(points) + 1e-100)).max()
        tried = points + shifts * (_MAX_STRAIN / max(strain, _MAX_STRAIN))
        taken, is_fresh = taken + 1, False
        if not _folds(shape, points, tried):
            found = eigenvalues.move(tried)
            is_fresh = bool(np.linalg.norm(errors(found)) < np.linalg.norm(errors(values)))
        if is_fresh:
            points, values = tried, found
        # A step that had to be cut short says that less damping would not help.
        damping *= 4 if not is_fresh else 1.5 if strain > _MAX_STRAIN else 0.4
    return Descent(points, relative_error(values, target), taken)


def stages_of(target: Array) -> list[int]:
    """List how many values to fit at each stage, from coarse to fine."""
    return [max(2, round(fraction * len(target))) for fraction in (0.2, 0.4, 0.7, 1.0)]


def resized(shape: Any, target: Array, average: Callable[[Array], Any] = np.mean) -> Any:
    """Scale the shape so that its eigenvalues' `average` log ratio to `target` is 0.

    Scaling by s divides eigenvalues by s^2.
    """
    values = spectrum(shape, len(target)).values.numpy()
    if values[1] == 0:
        raise InputError("The cloud is in disconnected pieces. Remove outliers, or give one piece.")
    return on_cpu(
        shape, coordinates_of(shape) * np.exp(average(np.log(values[1:] / target[1:])) / 2)
    )


def _folds(shape: Mesh | Frame, points: Array, moved: Array) -> bool:
    """Whether any face loses most of its area, seen along its old normal."""
    if isinstance(shape, Frame):
        return False
    corners = torch.from_numpy(np.stack([points, moved]))[:, shape.faces.cpu()]
    old, new = torch.linalg.cross(*(corners[:, :, 1:] - corners[:, :, :1]).unbind(dim=2))
    return bool(((old * new).sum(dim=1) < 0.3 * old.square().sum(dim=1)).any())
