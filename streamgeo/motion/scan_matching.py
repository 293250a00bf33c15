"""Aligning a scan's surfels with the local map, by robust point-to-plane ICP."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core.tensors import Array, take_indices, true_indices
from streamgeo.kernels.alignment import NormalEquations
from streamgeo.kernels.formulas import add_scaled, at_least, dot, scaled, sqrt, where
from streamgeo.kernels.pointwise import pointwise
from streamgeo.motion.keyframes import LocalMap
from streamgeo.motion.rigid import cross_matrix, inverse, nearest_rigid, se3_exp, se3_log
from streamgeo.motion.surfels import SensorModel, Surfels

# How many surfels find the pose, and how many then refine it.
_COARSE, _FINE = 600, 3500
_MOST_COARSE_ROUNDS, _MOST_FINE_ROUNDS, _STEPS_A_ROUND = 15, 3, 2
# Pairs are found anew until a round moves the points by less than these, in surfel widths.
_COARSE_TOLERANCE, _FINE_TOLERANCE = 0.1, 0.1
# Where a residual's weight falls to a quarter, in median residuals: about 5 standard deviations.
_OUTLIER = 8.0
# That residual in standard deviations, while the pose is still far off.
_WIDE_SCALE = 1.5
_DAMPING = 1e-4
# A direction is blind if less than this fraction of its squared motion is across a surface.
_BLIND = 6e-3
# Two poses agree if their difference explains less than this fraction of the squared residuals.
_AGREEMENT = 0.2
# The part of the caution that is kept while nothing near seems to move.
_LEAST_CAUTION = 0.03
# Radians a second, at which a camera's caution has fallen to 1 / e.
_FAST_TURN = 0.4
_IDENTITY = np.eye(4)


class Fit(NamedTuple):
    """A scan's place on the map. Twists are in the scan's coordinates.

    Attributes:
        pose: (4, 4) from the scan to the world.
        overlap: The weighted fraction of the scan's surfels that lie on the map.
        directions: (6, 6) twists as rows, from the one that the scene shows least. Each moves
            the points by 1, as a root mean square.
        strengths: (6,) for each, the fraction of the squared motion that is across a surface.
        equations: Those of the last step.
    """

    pose: Array
    overlap: float
    directions: Array
    strengths: Array
    equations: NormalEquations

    @property
    def blind(self) -> Array:
        """(K, 6) the `directions` that the scene does not show."""
        return self.directions[self.strengths < _BLIND]

    @property
    def seen(self) -> Array:
        """(6 - K, 6) the other `directions`."""
        return self.directions[self.strengths >= _BLIND]

    def agrees_with(self, pose: Array) -> bool:
        """Tell whether the scan fits as well at `pose`, for all that its noise can show."""
        twist, sums = se3_log(inverse(self.pose) @ pose), self.equations
        return bool(twist @ sums.hessian @ twist <= _AGREEMENT * sums.squares)


class _Pairs(NamedTuple):
    """Each surfel and its nearest in the map, in the scan's coordinates.

    Attributes:
        pose: (4, 4) at which they were paired.
        points, targets: (N, 3) where both are.
        matches: (N,) indices of the targets in the map.
        trusts: (N,) those of the sample.
        normals: (N, 3) the mean of their normals, which fits a curved surface to second order.
        disagreements: (N, 3) half the difference of their normals.
        gradients: (N, 3) the normals over the pairs' standard deviations.
        residuals: (N,) the gaps along the normals, in those standard deviations.
        weights: (N,) the sample's shares, but 0 where the two face other ways or lie far apart.
    """

    pose: Array
    points: Tensor
    targets: Tensor
    matches: Tensor
    trusts: Tensor
    normals: Tensor
    disagreements: Tensor
    gradients: Tensor
    residuals: Tensor
    weights: Tensor

    def inliers(self, scale: float = 1.0) -> Tensor:
        """Compute the (N,) robust weights of the pairs as they lie."""
        return self.weights / (self.residuals / scale).square_().add_(1).square_()

    def robust_scale(self) -> float:
        """Choose the residual beyond which a pair is taken to be something that has moved."""
        step = len(self.weights) // 500 + 1
        sizes = self.residuals[::step].abs().where(self.weights[::step] > 0, torch.nan)
        return min(max(_OUTLIER * float(sizes.nanmedian().nan_to_num()), 0.05), 3.0)


@pointwise
def _pair(
    point: Any,
    normal: Any,
    variance: Any,
    width: Any,
    target: Any,
    target_normal: Any,
    target_variance: Any,
    target_width: Any,
    weight: Any,
    slack: Any,
) -> tuple[Any, ...]:
    offset = add_scaled(point, target, -1.0)
    mean = scaled(add_scaled(normal, target_normal, 1.0), 0.5)
    gradient = scaled(mean, 1 / sqrt(variance + target_variance + slack * slack))
    reach = (width + target_width + slack) * 2
    nearness = at_least(1 - dot(offset, offset) / (reach * reach), 0.0)
    weight = where(dot(normal, target_normal) > 0.5, nearness * weight, 0.0)
    return mean, add_scaled(normal, mean, -1.0), gradient, dot(offset, gradient), weight


class _Sample(NamedTuple):
    """Some of a scan's surfels.

    Attributes:
        indices: (N,) in the scan.
        shares: (N,) how much of the scan each stands for, with a mean of 1.
        trusts: (N,) further weights in the cost, with a mean of 1.
    """

    surfels: Surfels
    indices: Tensor
    shares: Tensor
    trusts: Tensor

    @classmethod
    def of(cls, surfels: Surfels, shares: Tensor, trusts: Tensor, most: int) -> "_Sample":
        """Pick about `most` of the `surfels`, evenly through them in proportion to `shares`."""
        chances = (shares * (most / shares.sum())).clamp_(max=1)
        picks = true_indices(chances.cumsum(dim=0).floor_().diff(prepend=chances.new_zeros(1)) > 0)
        shares, trusts = take_indices(shares / chances, picks), take_indices(trusts, picks)
        return cls(surfels.take(picks), picks, shares / shares.mean(), trusts / trusts.mean())


def _rarity(normals: Tensor) -> Tensor:
    """Weigh (N, 3) `normals` so that each direction has about the same total.

    A thousand surfels on one road share its errors, and would outvote the few on a pole.
    """
    crowding = (normals @ (normals.T @ normals / len(normals)) * normals) @ normals.new_ones(3)
    return crowding.add_(0.02).reciprocal_()


def _trusts(variances: Tensor, caution: float) -> Tensor:
    """Weigh a camera's surfels by their (N,) `variances`, with a `caution` from 0 to 1.

    Near surfaces are so precise that a person would outweigh the room, so caution trusts them
    less. Without it they are trusted more, since in a turn the lens's faults make far surfaces
    show a false slide, which grows faster with range than their noise does.
    """
    variances = variances / variances[::8].median()
    return variances**1.75 / (variances + caution).square_()


class ScanMatcher:
    """Finds the pose of one scan on a map, for a sensor that moves at about this twist a second.

    Attributes:
        width: That of a usual surfel, in metres.
    """

    def __init__(
        self, surfels: Surfels, local_map: LocalMap, model: SensorModel, velocity: Array
    ) -> None:
        self._map = local_map
        self._caution = math.exp(-((math.hypot(*velocity[3:]) / _FAST_TURN) ** 2))
        shares = trusts = torch.ones_like(surfels.widths)
        if model.is_camera:
            trusts = _trusts(surfels.variances, self._caution)
        else:
            shares = _rarity(surfels.normals)
        self._coarse = _Sample.of(surfels, shares, trusts, _COARSE)
        self._fine = _Sample.of(surfels, shares, trusts, _FINE)
        self.width = float(self._coarse.surfels.widths.median())
        points = self._coarse.surfels.points.cpu().numpy().astype(float)
        centre, moments = cross_matrix(points.mean(axis=0)), points.T @ points / len(points)
        # twist' metric twist is the mean squared distance by which a twist moves the points.
        self._metric = np.eye(6)
        self._metric[:3, 3:], self._metric[3:, :3] = -centre, centre
        self._metric[3:, 3:] = moments.trace() * (1 + 1e-9) * np.eye(3) - moments

    def use(self, surfels: Surfels, local_map: LocalMap) -> None:
        """Refine with the same surfels in better places, and with this map."""
        self._map, self._fine = (
            local_map,
            self._fine._replace(surfels=surfels.take(self._fine.indices)),
        )

    def distance(self, first: Array, second: Array) -> float:
        """Measure how far the points move from one (4, 4) pose to another: a root mean square."""
        twist = se3_log(inverse(first) @ second)
        return float(twist @ self._metric @ twist) ** 0.5

    def approach(self, pose: Array, slack: float) -> Array:
        """Align a few of the surfels, from a `pose` that may be off by `slack` metres."""
        for _ in range(_MOST_COARSE_ROUNDS):
            pairs = self._pair_up(self._coarse, pose, slack)
            scale = _WIDE_SCALE if slack > 0.5 * self.width else pairs.robust_scale()
            pose, _ = self._solve(pairs, pose, scale)
            tolerance = _COARSE_TOLERANCE * self.width
            if (slack := max(self.distance(pairs.pose, pose), slack / 3)) < tolerance:
                break
        return pose

    def overlap(self, pose: Array) -> float:
        """Estimate `Fit.overlap` at `pose`, from a few of the surfels."""
        return float(self._pair_up(self._coarse, pose, 0.0).inliers().mean())

    def refine(self, pose: Array, prediction: Array) -> Fit:
        """Align all the surfels from a close `pose`, keeping to `prediction` where it is blind."""
        for _ in range(_MOST_FINE_ROUNDS):
            pairs = self._pair_up(self._fine, pose, 0.0)
            scale = pairs.robust_scale()
            pose, equations = self._solve(pairs, pose, scale)
            if self.distance(pairs.pose, pose) < _FINE_TOLERANCE * self.width:
                break
        inliers = pairs.inliers()
        fit = Fit(pose, float(inliers.mean()), *self._observability(pairs, inliers), equations)
        if len(fit.blind):
            twist = fit.seen.T @ fit.seen @ self._metric @ se3_log(inverse(prediction) @ pose)
            pairs = self._pair_up(self._fine, prediction @ se3_exp(twist), 0.0)
            pose, equations = self._solve(pairs, pairs.pose, scale, fit.seen)
            fit = fit._replace(pose=pose, equations=equations)
        self._last = pairs, scale
        return fit

    def sharpen(self, fit: Fit) -> Array:
        """Solve the last `refine` again with a camera's near surfaces fully trusted.

        If the rest of the scene disagrees, something near has moved, and `fit.pose` stands.
        """
        pairs, scale = self._last
        trusts = _trusts(self._fine.surfels.variances, _LEAST_CAUTION * self._caution)
        pose, _ = self._solve(pairs._replace(trusts=trusts), fit.pose, scale, fit.seen)
        return pose if fit.agrees_with(pose) else fit.pose

    def distortion_equation(self, warps_of: Callable[[Tensor], Tensor]) -> tuple[float, float]:
        """Find the mean curvature and slope of the last `refine`'s cost in the distortion.

        The pose is left free: this is its Schur complement in the joint normal equations.

        Args:
            warps_of: Gives the scan's (N, 3) warps at (N, 3) points.
        """
        pairs, scale = self._last
        # Both warps at one point: at two, their difference would hold the residual's own noise.
        changes = warps_of(pairs.targets) - self._map.warps_at(pairs.matches, pairs.pose)
        slopes = (changes * pairs.gradients) @ changes.new_ones(3, 1)
        levers = torch.linalg.cross(pairs.points, pairs.gradients)
        rows = torch.cat([pairs.gradients, levers, slopes, pairs.residuals[:, None]], dim=1)
        weights = pairs.inliers(scale) * pairs.trusts
        sums = ((rows * weights[:, None]).T @ rows).cpu().numpy().astype(float)
        coupling = np.linalg.solve(self._damped(sums[:6, :6]), sums[:6, 6])
        curvature, slope = (sums[6, 6:] - coupling @ sums[:6, 6:]) / (len(rows) * (scale / 5) ** 2)
        return max(curvature, 0.0), slope

    def _pair_up(self, sample: _Sample, pose: Array, slack: float) -> _Pairs:
        targets, matches = self._map.nearest(sample.surfels.points, pose)
        terms = _pair(*sample.surfels, *targets, sample.shares, slack)
        return _Pairs(pose, sample.surfels.points, targets.points, matches, sample.trusts, *terms)

    def _solve(
        self, pairs: _Pairs, pose: Array, scale: float, free: Array | None = None
    ) -> tuple[Array, NormalEquations]:
        """Take a few Gauss-Newton steps from `pose`, along (K, 6) `free` twists or along all."""
        change, basis = inverse(pairs.pose) @ pose, np.eye(6) if free is None else free
        weights = pairs.weights * pairs.trusts
        for _ in range(_STEPS_A_ROUND):
            sums = kernels.point_to_plane(
                pairs.points, pairs.targets, pairs.gradients, weights, change, scale
            )
            if not sums.weight > 1:
                break
            hessian = basis @ self._damped(sums.hessian) @ basis.T
            change = se3_exp(-np.linalg.solve(hessian, basis @ sums.gradient) @ basis) @ change
        return nearest_rigid(pairs.pose @ change), sums

    def _damped(self, hessian: Array) -> Array:
        return hessian + _DAMPING * hessian[:3, :3].trace() * self._metric

    def _observability(self, pairs: _Pairs, inliers: Tensor) -> tuple[Array, Array]:
        """Find `Fit.directions` and `Fit.strengths`.

        Noise in the normals of a bare wall looks like relief. It differs between the scan and the
        map, so the normals' disagreement measures it, and it is taken off.
        """
        shown, noise = (
            kernels.point_to_plane(pairs.points, pairs.points, normals, inliers, _IDENTITY, 1.0)
            for normals in (pairs.normals, pairs.disagreements)
        )
        root = np.linalg.inv(np.linalg.cholesky(self._metric))
        strengths, axes = np.linalg.eigh(root @ (shown.hessian - noise.hessian) @ root.T)
        return axes.T @ root, strengths / max(shown.weight, 1.0)
