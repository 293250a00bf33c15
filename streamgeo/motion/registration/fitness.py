"""How well a pose explains a surface: by what lands on the other, and what would have been seen."""

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core.frame import Frame
from streamgeo.kernels.sampling import stratified_indices
from streamgeo.motion.registration.refinement import move
from streamgeo.motion.registration.surfaces import RIDGE, Samples, Surface

_SIGHTLINES = 4096
# The fraction of its range by which a sensor may be wrong.
_RANGE_ERROR = 0.03
# The mean of a wide view's rays is shorter than this: they are over about 14 degrees from it.
_WIDE = 0.97


def inlier_weights(
    poses: Tensor, source: Samples, rows: Tensor, target: Samples, tolerance: float
) -> Tensor:
    """Weigh from 0 to 1 how well (H, 4, 4) `poses` lay (P,) `rows` on the target: (H, P)."""
    moved = move(poses, source.points[rows])
    nearest, normals, overhang = target.nearest(moved)
    misses = (((moved - nearest) * normals).sum(dim=2).square() + overhang.square()) / tolerance**2
    # Surfaces that cross have points in common, but not normals.
    cosines = (source.normals[rows] @ poses[:, :3, :3].mT * normals).sum(dim=2)
    cosines = cosines if source.is_oriented and target.is_oriented else cosines.abs()
    return (2 * cosines).clamp_(0, 1) / (1 + misses.square())


def agreement(inliers: Tensor, jacobian: Tensor) -> Tensor:
    """Pool (H, P) `inliers` into (H,) fractions, which are low unless they fix the pose.

    Any two floors can be laid on one another. So the fraction of inliers is averaged, in the
    logarithm, with the fraction of the (P, 6) `jacobian`'s information that they hold in the
    direction where they hold least.
    """
    fraction = inliers.mean(dim=1)
    ridge = RIDGE * len(jacobian) * torch.eye(6, device=jacobian.device)
    whitening = torch.linalg.inv(torch.linalg.cholesky(jacobian.T @ jacobian + ridge))
    held = (jacobian * inliers[..., None]).mT @ jacobian + ridge * fraction[:, None, None]
    least = torch.linalg.eigvalsh(whitening @ held @ whitening.T)[:, 0]
    return (fraction * least.clamp(min=0)).sqrt()


class FreeSpace:
    """The space that a scan's sensor saw through. A mesh or a bare cloud knows of none.

    Attributes:
        is_wide: The scan is a view of a scene, and not one object that was cut out of it.
    """

    def __init__(self, surface: Surface) -> None:
        frame = surface.shape
        self._rays, self.is_wide = None, False
        if isinstance(frame, Frame) and frame.sensor.kind != "unknown":
            viewpoint = surface.centre.new_tensor(frame.sensor.viewpoint)
            rows = stratified_indices(len(frame), _SIGHTLINES, frame.device)
            self._viewpoint = (viewpoint - surface.centre).float()
            self._rays, self._ranges = _polar((frame.points[rows] - viewpoint).float())
            self.is_wide = bool(self._rays.mean(dim=0).norm() < _WIDE)
            self._tree = kernels.search_tree(self._rays)
            gaps = kernels.nearest_neighbors(
                self._rays,
                4,
                rows=stratified_indices(len(rows), 128, frame.device),
                tree=self._tree,
            )[1]
            self._pitch = gaps[:, -1].median()

    def look(
        self, poses: Tensor, points: Tensor, margin: float, range_error: float = _RANGE_ERROR
    ) -> tuple[Tensor, Tensor]:
        """Find the (H,) fractions of (P, 3) `points` that are in view, and that are in this space.

        Without a sensor all are in view, since the shape is taken to be whole.
        """
        if self._rays is None:
            return poses.new_ones(len(poses)), poses.new_zeros(len(poses))
        rays, ranges = _polar(move(poses, points).flatten(0, 1) - self._viewpoint)
        indices, gaps = kernels.nearest_neighbors(self._rays, 6, rays, tree=self._tree)
        # Against every sightline around it, so that a silhouette's rim is safe.
        nearest, farthest = self._ranges[indices].aminmax(dim=1)
        margins = margin + range_error * ranges
        is_seen = (gaps[:, 2] < self._pitch) & (ranges < farthest + margins)
        masks = torch.stack([is_seen, is_seen & (ranges < nearest - margins)])
        seen, contradicted = masks.view(2, len(poses), -1).float().mean(dim=2)
        return seen, contradicted


def _polar(offsets: Tensor) -> tuple[Tensor, Tensor]:
    ranges = offsets.norm(dim=1)
    return offsets / ranges[:, None].clamp(min=1e-30), ranges
