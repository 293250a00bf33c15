"""Registering a scan against another scan or a mesh."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from streamgeo.core import options
from streamgeo.core.defaults import usual_defaults
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh, Shape, as_shape, points_of
from streamgeo.core.seeds import numpy_generator
from streamgeo.core.tensors import Array
from streamgeo.core.threads import serial_torch
from streamgeo.geometry.mesh_sampling import sample_faces
from streamgeo.kernels.placement import affine_map
from streamgeo.motion.registration.deviation import deviations
from streamgeo.motion.registration.fitness import FreeSpace, agreement, inlier_weights
from streamgeo.motion.registration.hypotheses import propose_poses
from streamgeo.motion.registration.refinement import move, refine, refine_together
from streamgeo.motion.registration.surfaces import MIN_POINTS, Surface
from streamgeo.motion.rigid import inverse, se3_exp

# Samples across the smaller shape.
RESOLUTION = 48
# A search is refused past this ratio of sizes. Inches to metres is 39.
MAX_SIZE_RATIO = 20
# Against a whole shape, and against a scan, whose own errors and gaps lower it.
MIN_FITNESS, MIN_SCAN_FITNESS = 0.55, 0.35
TOP_HYPOTHESES = 10
# A point in space that was seen to be empty outweighs this many that match.
CONTRADICTION = 3.0
# Two scans that share less than this fraction of their view cannot reach a fitness of 1.
MIN_OVERLAP = 0.25
# Of what one view of a scene has in the other's sight, some is in free space through rims, noise
# and things that moved. Past this fraction a pose has not converged, and between the next two its
# fitness falls to 0.
MAX_CONFLICT, _CONFLICT_RAMP = 0.09, (0.12, 0.15)
# For that, a point is in free space by half the tolerance and this fraction of its range.
_CONFLICT_DEPTH = 0.01


@dataclass(frozen=True, eq=False)
class Registration:
    """The pose of a source against a target.

    Attributes:
        transform: (4, 4) float64 on the CPU, from the source's coordinates to the target's.
        fitness: From 0 to 1: the fraction of the smaller surface that lies on the other, less a
            penalty for points in space that a sensor saw to be empty.
        converged: The refinement settled, at a fitness of 0.55 or more; 0.35 against a scan.
            Two views of a scene must also hardly contradict each other's free space.
        tolerance: Metres within which a point counted as on the surface.
    """

    transform: Tensor
    fitness: float
    converged: bool
    tolerance: float
    _shapes: tuple[Mesh | Frame, Surface] = field(repr=False)

    @cached_property
    @serial_torch
    def deviation(self) -> Tensor:
        """(N,) float32 metres from each source point to the target, positive outside; or NaN."""
        points, target = points_of(self._shapes[0]), self._shapes[1]
        if len(points) == 0 or target.size == 0 or math.isnan(self.tolerance):
            return torch.full((len(points),), torch.nan, device=points.device)
        moved = affine_map(points.double(), self.transform.numpy())
        return deviations(moved.to(target.centre.device), target).to(points.device)


@usual_defaults
def register(
    source: Shape,
    target: Shape,
    initial: ArrayLike | None = None,
    *,
    tolerance: float | None = None,
) -> Registration:
    """Find the rigid motion that lays `source` on `target`. Each is a mesh, frame or (N, 3) array.

    Either may be a part of the other, or they may overlap in part. A shape of under 20 points gives
    a fitness of 0.

    Args:
        initial: (4, 4) guess to refine. Without it all poses are searched.
        tolerance: Metres within which a point is on a surface. By default 1 % of the smaller
            shape's size, or more if the noise calls for it.
    """
    shape = as_shape(source, "source")
    surface = surface_of(target, "target", points_of(shape).device)
    guess = None if initial is None else _rigid(initial)
    return register_to(surface_of(shape, "source"), surface, guess, check_tolerance(tolerance))


def check_tolerance(tolerance: float | None) -> float | None:
    """Check the option `tolerance`, and return it."""
    return None if tolerance is None else options.positive("tolerance", tolerance)


def surface_of(shape: Shape, name: str, device: torch.device | None = None) -> Surface:
    """Prepare a shape for `register_to`, on `device`. A mesh with no faces is its vertices."""
    shape = as_shape(shape, name)
    if isinstance(shape, Mesh) and len(shape.faces):
        return Surface(shape if device is None else Mesh(shape.vertices.to(device), shape.faces))
    frame = shape.to_frame() if isinstance(shape, Mesh) else shape
    return Surface(frame.to(device or frame.device))


def size_mismatch(source: Surface, target: Surface) -> InputError | None:
    """Make the error for two shapes whose sizes differ too much to search; None otherwise."""
    smaller, larger = sorted((source.size, target.size))
    if smaller == 0 or larger <= MAX_SIZE_RATIO * smaller:
        return None
    return InputError(
        f"The source is about {source.size:.3g} across and the target {target.size:.3g}, so one is "
        "probably in other units, such as millimetres. Scale both to metres. If they are right, "
        "crop the larger, or give an initial pose."
    )


@serial_torch
def register_to(
    source: Surface, target: Surface, initial: Array | None, tolerance: float | None
) -> Registration:
    """Run `register` on prepared shapes."""
    shapes = source.shape, target
    if initial is None and (error := size_mismatch(source, target)):
        raise error
    if initial is not None:
        source, target = _near(source, target, inverse(initial)), _near(target, source, initial)
    unmatched = Registration(
        torch.tensor(np.eye(4) if initial is None else initial), 0.0, False, math.nan, shapes
    )
    size = min(source.size, target.size)
    if size == 0:
        return unmatched
    # In steps, so that a template's samples serve frame after frame.
    spacing = 2 ** (round(4 * math.log2(size / RESOLUTION)) / 4)
    is_swapped = len(source.samples(spacing)) > len(target.samples(spacing))
    small, large = (target, source) if is_swapped else (source, target)
    if len(small.samples(spacing)) < MIN_POINTS:
        return unmatched

    pair = _Pair(small, large, spacing, tolerance)
    if initial is None:
        pose = pair.search()
    else:
        guess = inverse(initial) if is_swapped else initial
        pose = pair.approach(inverse(_shift(large)) @ guess @ _shift(small))
    pose, has_settled = refine(pose, pair.small, pair.large, pair.tolerance)
    conflict = pair.conflict(pose)
    fitness = pair.fitness(pose) * float(np.interp(conflict, _CONFLICT_RAMP, (1, 0)))
    pose = _shift(large) @ _orthonormal(pose) @ inverse(_shift(small))
    transform = torch.from_numpy(inverse(pose) if is_swapped else pose)
    least = MIN_SCAN_FITNESS if pair.large.is_oriented else MIN_FITNESS
    converged = has_settled and fitness >= least and conflict <= MAX_CONFLICT
    return Registration(transform, fitness, converged, pair.tolerance, shapes)


class _Pair:
    """Two surfaces' samples. Poses go from the smaller to the larger, each about its centre."""

    def __init__(
        self, small: Surface, large: Surface, spacing: float, tolerance: float | None
    ) -> None:
        self.spacing = spacing
        self.small, self.large = small.samples(spacing), large.samples(spacing)
        self.free_spaces = FreeSpace(small), FreeSpace(large)
        noise = math.hypot(self.small.noise, self.large.noise)
        size = min(small.size, large.size)
        # Two scans from different places do not share their errors of calibration and timing.
        least = 0.02 if self.small.is_oriented and self.large.is_oriented else 0.01
        self.tolerance = tolerance or min(max(least * size, 2.5 * noise), 0.03 * size)

    def search(self) -> Array:
        """Find the best (4, 4) pose, by ever more work on ever fewer hypotheses."""
        small, large, spacing = self.small, self.large, self.spacing
        poses, few = propose_poses(small, large, spacing), small.draw(48)
        poses = refine_together(poses, small.points[few], large, [4 * spacing, 2 * spacing])
        poses = poses[
            agreement(
                inlier_weights(poses, small, few, large, spacing), small.jacobian[few]
            ).argsort(descending=True)
        ]
        poses = _distinct(poses, small.points[few], 3 * spacing)[:TOP_HYPOTHESES]
        scales = [2 * spacing, spacing, spacing]
        poses = refine_together(poses, small.points[small.draw(192)], large, scales)
        return poses[self.score(poses, 256)[0].argmax()].double().cpu().numpy()

    def approach(self, guess: Array) -> Array:
        """Bring a (4, 4) `guess` close, starting also from a step along each of its six axes."""
        points = self.small.points[self.small.draw(128)]
        steps = np.diag(np.repeat([5 * self.spacing, 0.3], 3))
        starts = np.array([guess @ se3_exp(twist) for twist in (np.zeros(6), *steps, *-steps)])
        scales = [self.spacing * factor for factor in (8, 6, 4, 3, 2, 2, 1, 1)]
        poses = refine_together(points.new_tensor(starts), points, self.large, scales)
        scores = self.score(poses, 256)[0]
        # The guess keeps its say in the directions that a symmetric shape leaves free.
        scores[0] += 0.03
        return poses[scores.argmax()].double().cpu().numpy()

    def score(self, poses: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Score (H, 4, 4) `poses` on `count` samples, and find the (H,) fractions in view."""
        small, large, margin = self.small, self.large, 2 * self.tolerance
        rows, others = small.draw(count), large.points[large.draw(count)]
        seen, contradicted = self.free_spaces[1].look(poses, small.points[rows], margin)
        _, blocking = self.free_spaces[0].look(torch.linalg.inv(poses), others, margin)
        inliers = inlier_weights(poses, small, rows, large, self.tolerance)
        penalty = CONTRADICTION * torch.maximum(contradicted, blocking)
        return agreement(inliers, small.jacobian[rows]) - penalty, seen

    def fitness(self, pose: Array) -> float:
        """Score a (4, 4) `pose` from 0 to 1, as a fraction of what could have matched."""
        score, seen = self.score(self.small.points.new_tensor(pose)[None], 1024)
        return float((score / seen.clamp(min=MIN_OVERLAP)).clamp(0, 1))

    def conflict(self, pose: Array) -> float:
        """Find the fraction of one scan's samples in the other's view that it saw through.

        It is that of the worse scan. A corner of one room fits into a corner of any other, and
        what contradicts it is then a tiny part of the larger scan, but not of what both see.
        It is 0 unless both are wide views: an object may well have other things around it now.
        """
        if not all(space.is_wide for space in self.free_spaces):
            return 0.0
        fractions = []
        for samples, space, motion in zip(
            (self.large, self.small), self.free_spaces, (inverse(pose), pose), strict=True
        ):
            points = samples.points[samples.draw(2048)]
            poses = points.new_tensor(motion)[None]
            seen, contradicted = space.look(poses, points, self.tolerance / 2, _CONFLICT_DEPTH)
            fractions.append(float(contradicted / seen.clamp(min=0.02)))
        return max(fractions)


def _distinct(poses: Tensor, points: Tensor, distance: float) -> Tensor:
    """Drop the poses that put `points` within a root mean square `distance` of an earlier one's."""
    places = move(poses, points).flatten(1)
    is_close = torch.cdist(places, places) < distance * math.sqrt(len(points))
    return poses[~is_close.tril(-1).any(dim=1)]


def _near(surface: Surface, other: Surface, pose: Array) -> Surface:
    """Crop a surface that is far larger than `other` to where `pose` puts that."""
    if not 0 < 4 * other.size < surface.size:
        return surface
    shape = surface.shape
    centre = affine_map(other.centre[None], pose)
    if isinstance(shape, Mesh):
        shape = sample_faces(shape, 10**6, numpy_generator(0))[0].to(centre.device)
    return Surface(shape.select((shape.points - centre).norm(dim=1) < 2 * other.size))


def _shift(surface: Surface) -> Array:
    """Make the (4, 4) motion from about a surface's centre to its own coordinates."""
    shift = np.eye(4)
    shift[:3, 3] = surface.centre.tolist()
    return shift


def _orthonormal(pose: Array) -> Array:
    left, _, right = np.linalg.svd(pose[:3, :3])
    return np.block([[left @ right, pose[:3, 3:]], [np.eye(4)[3:]]])


def _rigid(initial: ArrayLike) -> Array:
    pose = options.affine("initial", initial)
    gram = pose[:3, :3].T @ pose[:3, :3]
    if abs(gram - np.eye(3)).max() > 0.01 or np.linalg.det(pose) < 0:
        raise InputError(
            "initial must be a rigid motion, with no scale or mirror. Scale the points instead."
        )
    return _orthonormal(pose)
