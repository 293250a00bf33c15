"""Peeling the fine detail off one surface and laying it on another (Sorkine and others, 2004)."""

from typing import Any

import numpy as np
from scipy import sparse

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh, Shape, as_shape
from streamgeo.core.tensors import Array
from streamgeo.graph.normals import with_normals
from streamgeo.graph.solvers import Anchored, factorize
from streamgeo.shapes.surfaces.arrays import coordinates_of, links_of, with_coordinates
from streamgeo.shapes.surfaces.defects import refuse_soup
from streamgeo.shapes.surfaces.domains import interpolation
from streamgeo.shapes.surfaces.laplacian import laplacian_of
from streamgeo.shapes.surfaces.rings import Rings


def transfer_coating(
    source: Shape, target: Shape, *, weights: Any = 1.0, size: float = 0.3, domain: Any = None
) -> Any:
    """Add the surface details of `source` to the mesh or cloud `target`.

    Args:
        weights: How much, for each of the target's N points or for all. At 0 a point stays put.
        size: The longest wave that counts as detail, as a fraction of the root of a shape's area.
        domain: Where the source's points and the target's lie in some common space, as a pair of
            arrays with 2 or 3 columns; `flatten` gives such. By default each shape is centred
            and scaled, and not turned.
    """
    return _recoated(source, target, weights, size, domain, replace=False)


def mix_details(
    source: Shape, target: Shape, *, weights: Any = 0.5, size: float = 0.3, domain: Any = None
) -> Any:
    """Transfer details as `transfer_coating` does, fading the target's own by `weights`."""
    return _recoated(source, target, weights, size, domain, replace=True)


def _recoated(
    source: Shape, target: Shape, weights: Any, size: float, domain: Any, *, replace: bool
) -> Any:
    source, target = as_shape(source, "source"), as_shape(target, "target")
    size, points = options.number("size", size, least=1e-3, most=10), coordinates_of(target)
    shape = (len(points),) if np.ndim(weights) else ()
    weights = np.broadcast_to(options.array("weights", weights, shape), len(points))
    base, coating, source_length = _peeled(source, size, "source")
    own_base, own_coating, length = _peeled(target, size, "target")
    if domain is None:
        domain = base / source_length, own_base / length
    sampling = interpolation(*_checked_domain(domain, len(base), len(points)))

    # Both coatings are taken on the target's rings, so that neither's resolution matters.
    rings = Rings(sampling @ base, links_of(target))
    details = rings.umbrella @ (sampling @ coating) * (length / source_length)
    details = np.einsum("ni,nij->nj", details, rings.rotations(own_base))
    if replace:
        details -= rings.umbrella @ own_coating
    # In place of handles, a weak pull holds the waves that are far longer than any detail.
    pull = (np.pi / (4 * size)) ** 4 / len(points) ** 2
    energy = rings.umbrella.T @ rings.umbrella + pull * sparse.eye_array(len(points))
    shifts, free = np.zeros_like(points), weights != 0
    forces = rings.umbrella.T @ (weights[:, None] * details)
    shifts[free] = Anchored(energy, free).solve(shifts, forces)
    return with_coordinates(target, points + shifts)


def _peeled(shape: Mesh | Frame, size: float, name: str) -> tuple[Array, Array, float]:
    """The (N, 3) centred smooth surface, the (N, 3) coating on it, and the root of the area."""
    refuse_soup(shape, name)
    (stiffness, masses), points = laplacian_of(shape), coordinates_of(shape)
    if not masses.any():
        raise InputError(f"{name} has no area. Give a mesh with faces, or a cloud of a surface.")
    length, masses = masses.sum() ** 0.5, masses + 1e-3 * masses.mean()
    points = points - masses @ points / masses.sum()
    bending = (size * length / (2 * np.pi)) ** 4 * (stiffness @ (stiffness / masses[:, None]))
    smooth = factorize(sparse.diags_array(masses) + bending)(masses[:, None] * points)
    # Smoothing also slides points along the surface, and that is no detail.
    normals = with_normals(Frame(smooth)).attrs["normals"].double().numpy()
    coating = normals * ((points - smooth) * normals).sum(axis=1, keepdims=True)
    return points - coating, coating, length


def _checked_domain(domain: Any, *counts: int) -> list[Array]:
    if not isinstance(domain, tuple | list) or len(domain) != 2:
        raise InputError("domain must be a pair, such as (flatten(source), flatten(target)).")
    columns = 2 if np.shape(domain[0])[1:] == (2,) else 3
    return [options.array(f"domain[{n}]", domain[n], (counts[n], columns)) for n in (0, 1)]
