"""Descriptors of the points of a shape, which no rigid motion, mirroring or scaling changes."""

from collections.abc import Callable, Collection
from typing import Any

import torch
from scipy import sparse
from torch import Tensor
from torch.linalg import cross

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.mesh import Shape
from streamgeo.graph.solvers import factorize
from streamgeo.kernels.cpu.landmarks import cast_rays
from streamgeo.kernels.cpu.lanes import LANES
from streamgeo.shapes.surfaces.surface import (
    SAMPLES,
    SIGNATURE_LENGTH,
    Surface,
    apply,
    check_samples,
)

# All lengths are fractions of the square root of the area.
_CURVATURE_SCALES = (0.005, 0.015, 0.04)
_PCA_RADII = (0.06, 0.12, 0.25, 0.5)
_CONE = torch.pi / 4
# Keeps a direction from being exactly a normal's, as on a sphere.
_NUDGE = torch.tensor([3e-5, 5e-5, 7e-5], dtype=torch.float32, device="cpu")


def descriptors(
    shape: Shape, kinds: Collection[str] | str | None = None, *, samples: int = SAMPLES
) -> dict[str, Tensor]:
    """Compute an (N, C) float32 table for each of `kinds`, by default all of `DESCRIPTORS`.

    They describe the shape scaled to unit area. One of more than `samples` points is thinned
    first, and the other points take the values of the nearest.
    """
    kinds = check_kinds(kinds)
    surface = Surface(shape, check_samples(samples))
    return {kind: _KINDS[kind](surface)[surface.owners].to(surface.device) for kind in kinds}


def describe(surface: Surface, kinds: Collection[str]) -> Tensor:
    """Compute and cache the descriptors, and return them side by side as (n, C)."""
    for kind in set(kinds) - surface.described.keys():
        surface.described[kind] = _KINDS[kind](surface)
    return torch.cat([surface.described[kind] for kind in kinds], dim=1)


def standardized(table: Tensor, masses: Tensor) -> Tensor:
    """Scale (n, C) columns to mean 0 and deviation 1 by area; less if they hardly vary."""
    centred = table - masses @ table
    return centred / ((masses @ centred.square()).sqrt() + 0.01 * table.abs().mean() + 1e-6)


def check_kinds(kinds: Any) -> tuple[str, ...]:
    """Return the descriptors that `kinds` names, in the order of `DESCRIPTORS`."""
    kinds = DESCRIPTORS if kinds is None else [kinds] if isinstance(kinds, str) else kinds
    if not isinstance(kinds, Collection) or len(kinds) == 0:
        raise InputError(f"Name at least one of the descriptors {DESCRIPTORS}, not {kinds!r}.")
    chosen = {options.choice("A descriptor", kind, DESCRIPTORS) for kind in kinds}
    return tuple(kind for kind in DESCRIPTORS if kind in chosen)


def _heat(surface: Surface) -> Tensor:
    """The logarithm of the heat left at a point after 12 times, over its mean (Sun et al.)."""
    times = torch.logspace(-2.5, -0.3, 12)
    return _kernel_diagonal(surface, -surface.eigenpairs[0][:, None] * times).log()


def _wave(surface: Surface) -> Tensor:
    """The logarithm of a point's fraction of the energy in 20 bands of frequency (Aubry et al.)."""
    energies = surface.eigenpairs[0][:, None].clamp(min=1e-3).log()
    bands = torch.linspace(1.5, 6.8, 20)
    return (_kernel_diagonal(surface, -((energies - bands) / 0.4).square() / 2) + 0.02).log()


def _kernel_diagonal(surface: Surface, log_gains: Tensor) -> Tensor:
    gains = (log_gains - log_gains.amax(dim=0)).clamp(min=-30).softmax(dim=0)
    return surface.eigenpairs[1].square() @ gains


def _curvature(surface: Surface) -> Tensor:
    """The inverse sinh of a tenth of the greater and the lesser curvature, at three scales."""
    slopes = surface.gradients(surface.normals)
    plane = torch.eye(3) - surface.normals[:, :, None] * surface.normals[:, None]
    forms = (plane @ (slopes + slopes.mT) @ plane / 2).flatten(1)
    masses, columns = surface.masses.double().numpy(), []
    for scale in _CURVATURE_SCALES:
        smooth = factorize(sparse.diags_array(masses) + scale**2 * surface.stiffness)
        form = torch.from_numpy(smooth(masses[:, None] * forms.numpy())).float()
        mean = form[:, ::4].sum(dim=1) / 2
        spread = (form.square().sum(dim=1) / 2 - mean.square()).clamp(min=0).sqrt()
        columns += [mean + spread, mean - spread]
    return (torch.stack(columns, dim=1) / 10).asinh()


def _pca(surface: Surface) -> Tensor:
    """Spread, offset and area of four geodesic balls; then place and normal along the main axes."""
    points, normals, masses = surface.points, surface.normals, surface.masses
    products = (points[:, :, None] * points[:, None]).flatten(1)
    moments = masses[:, None] * torch.cat([torch.ones(len(points), 1), points, products], dim=1)
    columns = []
    for radius in _PCA_RADII:
        sums = (surface.views.distances / -radius).add_(1).clamp_(min=0) @ moments
        centres, squares = (sums[:, 1:] / sums[:, :1]).split([3, 9], dim=1)
        variances = torch.linalg.eigvalsh(
            squares.view(-1, 3, 3) - centres[:, :, None] * centres[:, None]
        )
        offsets = (points[surface.landmarks] - centres).norm(dim=1, keepdim=True)
        lengths = torch.cat([variances.clamp(min=0).sqrt(), offsets, sums[:, :1].sqrt()], dim=1)
        columns.append(lengths / radius)
    variances, axes = torch.linalg.eigh(moments[:, 4:].sum(dim=0).view(3, 3))
    places = (points @ axes).abs() / (variances.clamp(min=0) + 1e-4).sqrt()
    local = apply(surface.blend, torch.cat(columns, dim=1))
    return torch.cat([local, places, (normals @ axes).abs()], dim=1)


def _diameter(surface: Surface) -> Tensor:
    """The logarithm of the quartiles of 16 rays' lengths through the inside (Shapira et al.)."""
    origins, inwards = surface.points[surface.landmarks], -surface.normals[surface.landmarks]
    # The cone is turned towards the centre of the shape, so that it turns with the shape.
    first = torch.nn.functional.normalize(cross(inwards, origins + _NUDGE))
    axes = torch.stack([first, cross(inwards, first), inwards], dim=2)
    steps = torch.arange(LANES // 2)
    tilts, turns = _CONE * ((steps + 0.5) / len(steps)).sqrt(), 2.4 * steps
    half = torch.stack([tilts.sin() * turns.cos(), tilts.sin() * turns.sin(), tilts.cos()])
    cone = torch.cat([half, half * torch.tensor([[-1], [1], [1]])], dim=1)
    discs = torch.cat([surface.points, surface.normals, surface.masses[:, None]], dim=1)
    # A ray that escapes through a hole counts as long.
    depths = torch.ones(len(origins), LANES)
    cast_rays(len(origins), 16, origins + 1e-3 * inwards, (axes @ cone).contiguous(), discs, depths)
    quartiles = depths.quantile(torch.tensor([0.25, 0.5, 0.75]), dim=1).T
    return apply(surface.blend, (quartiles + 2e-3).log())


def _eccentricity(surface: Surface) -> Tensor:
    """The mean and the greatest geodesic distance to other points, then 14 quantiles of it."""
    distances, masses = surface.views.distances, surface.landmark_masses
    ordered, order = distances[:, surface.landmarks].sort(dim=1)
    fractions = torch.tensor([0.01, 0.02, 0.05, *(n / 10 for n in range(1, 10)), 0.95, 0.98])
    ranks = torch.searchsorted(masses[order].cumsum(dim=1), fractions.repeat(len(order), 1))
    quantiles = apply(surface.blend, ordered.gather(1, ranks.clamp(max=len(order) - 1)))
    return torch.column_stack([masses @ distances, distances.amax(dim=0), quantiles])


def _spin(surface: Surface) -> Tensor:
    """The area by distance from a point's normal line and height along it, 6 by 6 (Johnson)."""
    heights, lengths = _sightlines(surface)
    across = (lengths.square() - heights.square()).clamp(min=0).sqrt()
    return _histogram(surface, across / 0.4, (heights + 0.3) / 0.5)


def _context(surface: Surface) -> Tensor:
    """The area by geodesic distance and angle to the normal, 6 by 6 (Kalogerakis et al.)."""
    heights, lengths = _sightlines(surface)
    distances = surface.views.distances[:, surface.landmarks]
    return _histogram(surface, (distances / 1.5).sqrt(), (heights / (lengths + 1e-6) + 1) / 2)


def _sightlines(surface: Surface) -> tuple[Tensor, Tensor]:
    """(L, L) heights of the landmarks over each one's tangent plane, and distances from it."""
    points = surface.points[surface.landmarks]
    offsets = points - points[:, None]
    return (offsets @ surface.normals[surface.landmarks, :, None])[..., 0], offsets.norm(dim=2)


def _histogram(surface: Surface, first: Tensor, second: Tensor) -> Tensor:
    """(n, 36) roots of the area near a grid over two (L, L) measures that run from 0 to 1."""
    rows, columns = (
        (1 - (5 * measure[:, None] - torch.arange(6)[:, None]).abs()).clamp(min=0)
        for measure in (first, second)
    )
    return apply(surface.blend, ((rows * surface.landmark_masses) @ columns.mT).flatten(1).sqrt())


def _topology(surface: Surface) -> Tensor:
    """The topological signature and its scale-invariant form (Carrière et al.)."""
    views = surface.views
    return apply(surface.blend, torch.cat([views.vectors, views.log_vectors], dim=1))


_KINDS: dict[str, Callable[[Surface], Tensor]] = {
    "heat": _heat,
    "wave": _wave,
    "curvature": _curvature,
    "pca": _pca,
    "diameter": _diameter,
    "eccentricity": _eccentricity,
    "spin": _spin,
    "context": _context,
    "topology": _topology,
}
DESCRIPTORS = tuple(_KINDS)
WIDTHS = dict(zip(DESCRIPTORS, (12, 20, 6, 26, 3, 16, 36, 36, 2 * SIGNATURE_LENGTH), strict=True))
