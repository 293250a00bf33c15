"""From rough functional maps to point maps, by ZoomOut (Melzi et al.), and how well those fit.

ZoomOut takes turns at matching points by their eigenvectors, and at fitting a larger map to them.
"""

from collections.abc import Collection
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.linalg import cross
from torch.nn.functional import normalize

from streamgeo import kernels
from streamgeo.shapes.matching.functional import initial_maps, rotation, terms_of
from streamgeo.shapes.surfaces.descriptors import describe, standardized
from streamgeo.shapes.surfaces.surface import Surface

_HYPOTHESES, _TOP_HYPOTHESES = 16, 4
_COARSE_SIZES, _FINE_SIZES = (6, 7, 8, 10, 12, 14, 17, 20, 24, 28, 32), (40, 48, 58, 70, 84, 100)
# A map that is refined afresh keeps this many eigenvectors, which fix little but its limbs.
_RESTART_SIZE = 5
_COARSE_POINTS, _FINE_POINTS = 256, 1500
# Beside the gap between eigenvectors, in the cost of a partner.
_ORIENTATION, _DESCRIPTORS, _CURVATURE = 5.0, 4.0, 0.16
_NEARBY = 0.1

# The measures in `Candidate.misfits`, before one for each kind of descriptor.
MISFITS = ("distortion", "mirroring", "frequency", "bending", "relief")


class Side:
    """All that matching needs of one shape, so that a template is prepared only once."""

    def __init__(self, surface: Surface, kinds: Collection[str]) -> None:
        self.surface, self.masses = surface, surface.landmark_masses
        self.values, self.vectors = surface.eigenpairs
        self.terms = terms_of(surface, describe(surface, kinds))
        self.tables = [standardized(describe(surface, [kind]), surface.masses) for kind in kinds]
        self.detail = _CURVATURE * standardized(describe(surface, ["curvature"]), surface.masses)
        self.samples = kernels.farthest_points(surface.points, _FINE_POINTS)

        # On the landmarks: distances, eigenvectors, and their slopes along two tangent axes.
        indices, size = surface.landmarks, _COARSE_SIZES[-1]
        self.distances, self.coarse = (
            surface.views.distances[:, indices],
            self.vectors[indices, :size],
        )
        normals = surface.normals[indices]
        first = normalize(cross(normals, torch.eye(3)[normals.abs().argmin(dim=1)]))
        slopes = surface.gradients(self.vectors[:, :size])[indices]
        slopes = torch.stack([first, cross(normals, first)], dim=1) @ slopes
        self.slopes = slopes.transpose(0, 1) / self.values[:size].clamp(min=1).sqrt()
        owners = self.distances[:_COARSE_POINTS].argmin(dim=0)
        self.few_masses = torch.bincount(owners, self.masses, min(len(indices), _COARSE_POINTS))


class Candidate(NamedTuple):
    """A hypothesis of the map between two shapes.

    Attributes:
        matrix: The refined functional map.
        partners: (L,) the target's point for each of the source's landmarks.
        misfits: Positive measures of misfit: `MISFITS`, then the gap in each kind of descriptor.
    """

    matrix: Tensor
    partners: Tensor
    misfits: Tensor


def candidates(source: Side, target: Side, *weightings: Tensor) -> list[Candidate]:
    """Refine the few distinct maps that best preserve distances and orientation.

    Each of the (3, C) `weightings` of the descriptors gives an equal share of the initial maps.
    """
    share = _HYPOTHESES // len(weightings)
    proposals = [initial_maps(source.terms, target.terms, x, share) for x in weightings]
    first, decided = torch.cat([maps for maps, _ in proposals]), proposals[0][1]
    refine = partial(_coarse, source, target, _descriptor_gaps(source, target))
    found = _best_distinct(source, target, [refine(start) for start in first])
    # The best of those are often right but for one twisted limb, or two swapped ones. Negating an
    # eigenvector undoes a swap, and forgetting all but the lowest undoes a twist.
    size = len(decided)
    starts = [found[0].matrix[:size, :size] * signs for signs in 1 - 2 * torch.eye(size)[1:]]
    starts += [one.matrix[:_RESTART_SIZE, :_RESTART_SIZE] for one in found]
    # Negating what the descriptors leave open swaps left and right, which refines to a half turn.
    starts += [2 * decided - one.matrix[:size, :size] for one in found]
    found += [refine(rotation(start)) for start in starts]
    return [_fine(source, target, one) for one in _best_distinct(source, target, found)]


def point_map(source: Side, target: Side, matrix: Tensor, indices: Tensor, among: Tensor) -> Tensor:
    """Match each of the source's (M,) `indices` to the best of the target's indices `among`."""
    size = len(matrix)
    damping = normalize((source.values[:size] + 10) ** -0.25, dim=0)
    queries = torch.cat([source.vectors[indices, :size] * damping, source.detail[indices]], dim=1)
    table = torch.cat([target.vectors[among, :size] @ matrix.T * damping, target.detail[among]], 1)
    return among[nearest_rows(table, queries)]


def nearest_rows(table: Tensor, queries: Tensor) -> Tensor:
    """Find the (M,) nearest of the (N, C) rows of `table` to (M, C) `queries`."""
    offsets = table.square().sum(dim=1) / 2
    costs = (torch.addmm(offsets, part, table.T, alpha=-1) for part in queries.split(256))
    return torch.cat([_argmin(part) for part in costs])


def _descriptor_gaps(source: Side, target: Side) -> Tensor:
    """(L, L) the gaps between the two shapes' landmarks, as a mean over the kinds of descriptor."""
    gaps = [
        torch.cdist(here[source.surface.landmarks], there[target.surface.landmarks])
        / here.shape[1] ** 0.5
        for here, there in zip(source.tables, target.tables, strict=True)
    ]
    return torch.stack(gaps).mean(dim=0)


def _best_distinct(source: Side, target: Side, found: list[Candidate]) -> list[Candidate]:
    best: list[Candidate] = []
    # A pose can change distances as much as a twisted limb does, but it mirrors nothing.
    for one in sorted(found, key=lambda one: float(one.misfits.sum())):
        gaps = (source.masses @ target.distances[one.partners, other.partners] for other in best)
        if len(best) < _TOP_HYPOTHESES and all(gap > 0.04 for gap in gaps):
            best.append(one)
    return best


def _coarse(source: Side, target: Side, gaps: Tensor, matrix: Tensor) -> Candidate:
    """ZoomOut among the landmarks, in which a point prefers a like partner that keeps orientation.

    Low eigenvectors do not tell front from back, and plain ZoomOut would settle on either, limb
    by limb. `gaps` are those of `_descriptor_gaps`.
    """
    few, their_few = len(source.few_masses), len(target.few_masses)
    for size in [size for size in _COARSE_SIZES if size >= len(matrix)]:
        last = size == _COARSE_SIZES[-1]
        indices, masses = (slice(None), source.masses) if last else (slice(few), source.few_masses)
        known = len(matrix)
        here, there = source.coarse[indices, :known] @ matrix, target.coarse[:, :known]
        a = normalize(source.slopes[:, indices, :known] @ matrix, dim=(0, 2))  # type: ignore[arg-type]
        b = normalize(target.slopes[..., :known], dim=(0, 2)).mT  # type: ignore[arg-type]
        # The determinant of the map between tangent planes: 1/4 if it is a rotation.
        turns = (a[0] @ b[0]).mul_(a[1] @ b[1]).addcmul_(a[0] @ b[1], a[1] @ b[0], value=-1)
        costs = torch.addmm(turns, here, there.T, beta=-_ORIENTATION * known, alpha=-2)
        costs.add_(there.square().sum(dim=1)).add_(gaps[indices], alpha=_DESCRIPTORS * known)
        partners = _argmin(costs)
        # The target's points choose too, so that two limbs cannot both settle on one.
        chosen = _argmin(costs[:, :their_few].T + here.square().sum(dim=1))
        first, second = source.coarse[:, :size], target.coarse[:, :size]
        matrix = rotation(
            first[indices].T * masses @ second[partners]
            + first[chosen].T * target.few_masses @ second[:their_few]
        )
    stretch = (source.distances - target.distances[partners][:, partners]).abs()
    mirroring = 1 - 4 * turns.gather(1, partners[:, None])[:, 0]
    return Candidate(matrix, partners, torch.stack([masses @ stretch @ masses, masses @ mirroring]))


def _fine(source: Side, target: Side, coarse: Candidate) -> Candidate:
    matrix, most = coarse.matrix, min(len(source.values), len(target.values))
    for size in sorted({min(size, most) for size in _FINE_SIZES}):
        partners = point_map(source, target, matrix, source.samples, target.samples)
        here = source.vectors[source.samples, :size]
        moments = here.T @ here + 1e-3 * torch.eye(size)
        matrix = torch.linalg.solve(moments, here.T @ target.vectors[partners, :size])
    indices, everything = source.surface.landmarks, torch.arange(len(target.surface))
    partners, dense = (
        point_map(source, target, matrix, x, everything) for x in (indices, source.samples)
    )
    first, second = source.values[:most, None], target.values[:most]
    frequency = (matrix.square() * (first - second).abs() / (first + second + 1)).sum() / most
    # A body's front and back are nearly isometric, so it takes the finest details to tell a half
    # turn: the angles between nearby normals, and the greater curvature.
    before, after = source.surface.normals[indices], target.surface.normals[partners]
    bending = (before @ before.T - after @ after.T)[source.distances < _NEARBY].abs().mean()
    relief = (source.detail[source.samples, 0] - target.detail[dense, 0]).abs().mean()
    gaps = [
        source.masses @ (here[indices] - there[partners]).abs().mean(dim=1)
        for here, there in zip(source.tables, target.tables, strict=True)
    ]
    misfits = torch.stack([*coarse.misfits, frequency, bending, relief, *gaps])
    return Candidate(matrix, partners, misfits.clamp(min=1e-4))


def _argmin(costs: Tensor) -> Tensor:
    # NumPy's argmin is several times faster than torch's.
    return torch.from_numpy(costs.numpy().argmin(axis=1))
