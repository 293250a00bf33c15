"""Point-to-plane ICP: of many poses on a few points, and of one pose on all of them."""

import numpy as np
import torch
from torch import Tensor

from streamgeo.core.tensors import Array
from streamgeo.kernels.alignment import point_to_plane
from streamgeo.motion.registration.surfaces import Samples
from streamgeo.motion.rigid import se3_exp

_MAX_ITERATIONS = 40


def move(poses: Tensor, points: Tensor) -> Tensor:
    """Apply (H, 4, 4) `poses` to (P, 3) `points`, giving (H, P, 3)."""
    return points @ poses[:, :3, :3].mT + poses[:, None, :3, 3]


def refine_together(poses: Tensor, points: Tensor, target: Samples, scales: list[float]) -> Tensor:
    """Take a step for (H, 4, 4) `poses` of (P, 3) `points` at each robust scale, in metres."""
    length = points.norm(dim=1).mean()
    damping = 1e-3 * torch.eye(6, device=points.device)
    for scale in scales:
        moved = move(poses, points)
        nearest, normals, overhang = target.nearest(moved)
        residuals = ((moved - nearest) * normals).sum(dim=2)
        weights = (1 + (residuals.square() + overhang.square()) / scale**2) ** -2
        # Turning about the source's own centre keeps the system well conditioned.
        arms = (moved - poses[:, None, :3, 3]) / length
        rows = torch.cat([normals, torch.linalg.cross(arms, normals)], dim=2)
        weighted = (rows * weights[..., None]).mT
        steps = -torch.linalg.solve(
            weighted @ rows + damping * len(points), weighted @ residuals[..., None]
        )[..., 0]
        axes = torch.eye(3, device=points.device)
        crosses = torch.linalg.cross(axes[None], steps[:, None, 3:] / (2 * length))
        poses = poses.clone()
        # Cayley's transform, which is a rotation for a step of any size.
        poses[:, :3, :3] = torch.linalg.solve(axes - crosses, axes + crosses) @ poses[:, :3, :3]
        poses[:, :3, 3] += steps[:, :3]
    return poses


def refine(pose: Array, source: Samples, target: Samples, tolerance: float) -> tuple[Array, bool]:
    """Iterate a (4, 4) `pose` on all samples, and tell whether it settled."""
    points = source.points
    length = float(points.norm(dim=1).mean())
    units = np.repeat([1, length], 3)
    for _ in range(_MAX_ITERATIONS):
        nearest, normals, overhang = target.nearest(move(points.new_tensor(pose)[None], points)[0])
        weights = (1 + (overhang / tolerance).square()) ** -2
        # About the source's centre, for the same reason.
        centre, turn = pose[:3, 3].copy(), pose.copy()
        turn[:3, 3] = 0
        sums = point_to_plane(
            points, nearest - points.new_tensor(centre), normals, weights, turn, tolerance
        )
        # Damping leaves alone the directions that a symmetric shape does not fix.
        hessian = sums.hessian + np.diag(1e-4 * (sums.weight + 1) * units**2)
        twist = -np.linalg.solve(hessian, sums.gradient)
        pose = se3_exp(twist) @ turn
        pose[:3, 3] += centre
        # By how far the step moved the points off their planes: sliding changes nothing.
        if twist @ sums.hessian @ twist <= sums.weight * (0.01 * tolerance) ** 2:
            return pose, True
    return pose, False
