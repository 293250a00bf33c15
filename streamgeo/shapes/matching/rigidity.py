"""Sharpening a map between two poses, which move each small part of a body almost rigidly.

A hundred eigenvectors blur a map over about 2 % of the body, and shift it where a joint stretches
the skin. Fitting a rigid motion to each part averages that away, and seats the part on its relief.
"""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from streamgeo.shapes.matching.refinement import Side, nearest_rows, point_map
from streamgeo.shapes.surfaces.surface import Surface, apply

# All lengths are fractions of the square root of the area. The radius of a part, in each round:
_RADII = (0.12, 0.12, 0.08, 0.08)
# A gap of 1 in the normals or in the lowest eigenvectors costs as much as a gap of this length.
# They keep a point from a limb that merely touches its own.
_NORMALS, _SPECTRAL, _EIGENVECTORS = 0.045, 0.035, 30
# A pair that its part's motion misses by this much counts half in the next round.
_MISS = 0.015


def locally_rigid_map(source: Side, target: Side, matrix: Tensor) -> Tensor:
    """Match each of the source's n points to one of the target's, from a functional map."""
    first, second, samples = source.surface, target.surface, source.samples
    partners = point_map(source, target, matrix, samples, torch.arange(len(second)))
    size = min(len(matrix), _EIGENVECTORS)
    scales = _SPECTRAL * normalize((source.values[: len(matrix)] + 10) ** -0.25, dim=0)[:size]
    here = source.vectors[:, :size] * scales
    there = target.vectors[:, : len(matrix)] @ matrix[:size].T * scales
    table = torch.cat([second.points, _NORMALS * second.normals, there], dim=1)
    distances, trust = first.views.distances[:, samples], torch.ones(len(samples))
    for number, radius in enumerate(_RADII, start=1):
        weights = (1 - (distances / radius).square()).clamp(min=0).square() * trust
        points, normals = _moved(first, second, samples, partners, weights, radius)
        queries = torch.cat([points, _NORMALS * normals, here], dim=1)
        trust = 1 / (1 + (points[samples] - second.points[partners]).square().sum(1) / _MISS**2)
        partners = nearest_rows(table, queries if number == len(_RADII) else queries[samples])
    return partners


def _moved(
    first: Surface, second: Surface, own: Tensor, partners: Tensor, weights: Tensor, radius: float
) -> tuple[Tensor, Tensor]:
    """Move the first surface's (n, 3) points and normals by a rigid motion at each landmark.

    Each motion takes the (M,) points `own` nearest to their `partners`, by a row of (L, M)
    `weights` (Kabsch's method).
    """
    weights = normalize(weights + 1e-12, p=1, dim=1)
    starts, ends = first.points[own], second.points[partners]
    # The normals fix the turn of a part that is too thin or has too few points to fix its own.
    normals = first.normals[own, :, None] * second.normals[partners, None]
    products = starts[:, :, None] * ends[:, None] + (0.15 * radius) ** 2 * normals
    before, after = (weights @ starts)[:, None], (weights @ ends)[:, None]
    moments = (weights @ products.flatten(1)).view(-1, 3, 3) - before.mT * after
    left, _, right = torch.linalg.svd(moments)
    left[:, :, 2] *= (left @ right).det()[:, None]
    turns = left @ right
    motions = torch.cat([turns, after - before @ turns], dim=1)
    turns, shifts = apply(first.blend, motions.flatten(1)).view(-1, 4, 3).split([3, 1], dim=1)
    return (first.points[:, None] @ turns + shifts)[:, 0], (first.normals[:, None] @ turns)[:, 0]
