"""Aligning a scan's surfels with the local map, by robust point-to-plane ICP."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core.tensors import Array, take_indices, true_indices
from streamgeo.kernels.alignment import NormalEquations
from streamgeo.kernels.formulas import add_scaled, at_least, dot, scaled, sqrt, where
from streamgeo.kernels.pointwise import pointwise
from streamgeo.motion.rigid import cross_matrix, inverse, se3_exp, se3_log
from streamgeo.motion.surfels import LocalMap, SensorModel, Surfels

# How many surfels find the pose, and how many then refine it.
_COARSE, _FINE = 600, 4000
_MOST_COARSE_ROUNDS, _MOST_FINE_ROUNDS, _STEPS_A_ROUND = 15, 3, 3
# Pairs are found anew until a round moves the points by less than these, in surfel widths.
_COARSE_TOLERANCE, _FINE_TOLERANCE = 0.1, 0.05
# Where a residual's weight falls to a quarter, in median residuals: 5 standard deviations.
_OUTLIER = 8.0
_DAMPING = 1e-4
# A direction is blind if less than this fraction of its squared motion is across a surface.
_BLIND = 6e-3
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
        distortion: The mean curvature and slope of the cost in the amount of distortion, with
            the pose left free.
    """

    pose: Array
    overlap: float
    directions: Array
    strengths: Array
    equations: NormalEquations
    distortion: tuple[float, float]

    @property
    def blind(self) -> Array:
        """(K, 6) the `directions` that the scene does not show."""
        return self.directions[self.strengths < _BLIND]


class _Pairs(NamedTuple):
    """Each surfel against its nearest in the map; lengths are in the pair's standard deviations.

    Attributes:
        points, targets: (N, 3) both, without the distortion.
        normals: (N, 3) the mean of their normals, which fits a curved surface to second order.
        disagreements: (N, 3) half the difference of their normals.
        sharpness: (N,) 1 over the standard deviation.
        residuals, slopes: (N,) along the normal: their gap, and its change with the distortion.
        weights: (N,) 0 where they face different ways or lie far apart.
    """

    points: Tensor
    targets: Tensor
    normals: Tensor
    disagreements: Tensor
    sharpness: Tensor
    residuals: Tensor
    slopes: Tensor
    weights: Tensor


@pointwise
def _pair(
    point: Any,
    normal: Any,
    warp: Any,
    variance: Any,
    width: Any,
    target: Any,
    target_normal: Any,
    target_warp: Any,
    target_variance: Any,
    target_width: Any,
    balance: Any,
    distortion: Any,
    slack: Any,
) -> tuple[Any, ...]:
    point, target = add_scaled(point, warp, distortion), add_scaled(target, target_warp, distortion)
    offset = add_scaled(point, target, -1.0)
    mean = scaled(add_scaled(normal, target_normal, 1.0), 0.5)
    sharpness = 1 / sqrt(variance + target_variance + slack * slack)
    reach = width + target_width + slack * 2
    nearness = at_least(1 - dot(offset, offset) / (reach * reach), 0.0)
    weight = where(dot(normal, target_normal) > 0.7, nearness * balance, 0.0)
    residual = dot(offset, mean) * sharpness
    slope = dot(add_scaled(warp, target_warp, -1.0), mean) * sharpness
    return point, target, mean, add_scaled(normal, mean, -1.0), sharpness, residual, slope, weight


class _Sample(NamedTuple):
    """Some of a scan's surfels, with (N,) weights of mean 1."""

    surfels: Surfels
    weights: Tensor

    @classmethod
    def of(cls, surfels: Surfels, weights: Tensor, most: int) -> "_Sample":
        """Pick about `most` of the `surfels`, evenly through them in proportion to `weights`."""
        chances = (weights * (most / weights.sum())).clamp_(max=1)
        picks = true_indices(chances.cumsum(dim=0).floor_().diff(prepend=chances.new_zeros(1)) > 0)
        weights = take_indices(weights / chances, picks)
        return cls(surfels.take(picks), weights / weights.mean())


def _rarity(normals: Tensor) -> Tensor:
    """Weigh (N, 3) `normals` so that each direction has about the same total.

    A thousand surfels on one road would otherwise outvote the few on a pole.
    """
    crowding = (normals @ (normals.T @ normals / len(normals)) * normals).sum(dim=1)
    return crowding.add_(0.02).reciprocal_()


class ScanMatcher:
    """Finds the pose of one scan on a map.

    Attributes:
        width: That of a usual surfel, in metres.
    """

    def __init__(
        self, surfels: Surfels, local_map: LocalMap, model: SensorModel, distortion: float
    ) -> None:
        self._map, self._distortion = local_map, distortion
        rarity = _rarity(surfels.normals)
        weights = rarity if model.shares_errors else torch.ones_like(rarity)
        self._coarse = _Sample.of(surfels, rarity, _COARSE)
        self._fine = _Sample.of(surfels, weights, _FINE)
        self.width = float(self._coarse.surfels.widths.median())
        points = self._coarse.surfels.points.cpu().numpy().astype(float)
        centre, moments = cross_matrix(points.mean(axis=0)), points.T @ points / len(points)
        # twist' metric twist is the mean squared distance by which a twist moves the points.
        self._metric = np.eye(6)
        self._metric[:3, 3:], self._metric[3:, :3] = -centre, centre
        self._metric[3:, 3:] = moments.trace() * (1 + 1e-9) * np.eye(3) - moments

    def distance(self, first: Array, second: Array) -> float:
        """Measure how far the points move from one (4, 4) pose to another: a root mean square."""
        twist = se3_log(inverse(first) @ second)
        return float(twist @ self._metric @ twist) ** 0.5

    def approach(self, pose: Array, slack: float) -> Array:
        """Align a few of the surfels, from a `pose` that may be off by `slack` metres."""
        for _ in range(_MOST_COARSE_ROUNDS):
            start, (pose, _) = pose, self._solve(self._pairs(self._coarse, pose, slack), pose, 1.5)
            slack = max(self.distance(start, pose), slack / 3)
            if slack < _COARSE_TOLERANCE * self.width:
                break
        return pose

    def overlap(self, pose: Array) -> float:
        """Estimate `Fit.overlap` at `pose`, from a few of the surfels."""
        return float(_inliers(self._pairs(self._coarse, pose, 0.0), 1.0).mean())

    def refine(self, pose: Array, prediction: Array) -> Fit:
        """Align all the surfels from a close `pose`, keeping to `prediction` where it is blind."""
        for _ in range(_MOST_FINE_ROUNDS):
            pairs = self._pairs(self._fine, pose, 0.0)
            scale = _robust_scale(pairs)
            start, (pose, equations) = pose, self._solve(pairs, pose, scale)
            if self.distance(start, pose) < _FINE_TOLERANCE * self.width:
                break
        inliers = _inliers(pairs, 1.0)
        distortion = _distortion_terms(pairs, scale)
        fit = Fit(
            pose, float(inliers.mean()), *self._observe(pairs, inliers), equations, distortion
        )
        if len(fit.blind) in (0, 6):
            return fit._replace(pose=prediction) if len(fit.blind) else fit
        seen = fit.directions[len(fit.blind) :]
        pose = prediction @ se3_exp(
            seen.T @ seen @ self._metric @ se3_log(inverse(prediction) @ pose)
        )
        pose, equations = self._solve(self._pairs(self._fine, pose, 0.0), pose, scale, seen)
        return fit._replace(pose=pose, equations=equations)

    def _pairs(self, sample: _Sample, pose: Array, slack: float) -> _Pairs:
        targets = self._map.nearest(sample.surfels.points, pose)
        return _Pairs(*_pair(*sample.surfels, *targets, sample.weights, self._distortion, slack))

    def _solve(
        self, pairs: _Pairs, pose: Array, scale: float, free: Array | None = None
    ) -> tuple[Array, NormalEquations]:
        """Take a few Gauss-Newton steps on fixed `pairs`, along (K, 6) `free` twists or all."""
        normals, change = pairs.normals * pairs.sharpness[:, None], _IDENTITY
        basis = np.eye(6) if free is None else free
        for _ in range(_STEPS_A_ROUND):
            sums = kernels.point_to_plane(
                pairs.points, pairs.targets, normals, pairs.weights, change, scale
            )
            if not sums.weight > 1:
                break
            damped = sums.hessian + _DAMPING * sums.hessian[:3, :3].trace() * self._metric
            step = np.linalg.solve(basis @ damped @ basis.T, basis @ sums.gradient) @ basis
            change = se3_exp(-step) @ change
        return pose @ change, sums

    def _observe(self, pairs: _Pairs, inliers: Tensor) -> tuple[Array, Array]:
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


def _inliers(pairs: _Pairs, scale: float) -> Tensor:
    """Compute the (N,) robust weights of the pairs as they lie."""
    return pairs.weights / (pairs.residuals / scale).square_().add_(1).square_()


def _robust_scale(pairs: _Pairs) -> float:
    """Choose the residual beyond which a pair is taken to be something that has moved."""
    residuals = pairs.residuals[::7][pairs.weights[::7] > 0]
    return min(max(_OUTLIER * float(residuals.abs().nanmedian().nan_to_num()), 0.1), 3.0)


def _distortion_terms(pairs: _Pairs, scale: float) -> tuple[float, float]:
    """Compute `Fit.distortion`: the Schur complement of the pose in the joint normal equations."""
    normals = pairs.normals * pairs.sharpness[:, None]
    columns = [normals, torch.linalg.cross(pairs.points, normals)]
    rows = torch.cat([*columns, pairs.slopes[:, None], pairs.residuals[:, None]], dim=1)
    sums = ((rows * _inliers(pairs, scale)[:, None]).T @ rows).cpu().numpy().astype(float)
    left = sums[6, 6:] - np.linalg.lstsq(sums[:6, :6], sums[:6, 6], rcond=1e-9)[0] @ sums[:6, 6:]
    unit = len(rows) * (scale / 5) ** 2
    return max(left[0] / unit, 0.0), left[1] / unit
