"""Oriented boxes, fitted to the faces that were seen."""

import numpy as np
import torch

from streamgeo.core.obstacles import Box, Members
from streamgeo.core.tensors import Array
from streamgeo.geometry.splitting.levelled import Levelled
from streamgeo.kernels.outlines import group_extents, group_samples, hugging_headings

_SAMPLES = 96


def fit_boxes(view: Levelled, members: Members) -> Box:
    """Fit an upright box around each object."""
    headings = hugging_headings(view.points, group_samples(*members, _SAMPLES))
    extents = group_extents(view.points, *members, headings).cpu().double().numpy()
    rotations = view.axes.T @ turns_about_z(headings.cpu().double().numpy())
    centers = view.origin + np.einsum("mij,mj->mi", rotations, extents.mean(axis=1))
    sizes = extents[:, 1] - extents[:, 0]
    is_across = sizes[:, 1] > sizes[:, 0]
    sizes[is_across] = sizes[is_across][:, [1, 0, 2]]
    rotations[is_across] = rotations[is_across][..., [1, 0, 2]] * (1, -1, 1)
    return Box(*map(torch.from_numpy, (centers, sizes, rotations)))


def turns_about_z(angles: Array) -> Array:
    """Build (M, 3, 3) rotations by (M,) `angles` in radians."""
    cos, sin, zero = np.cos(angles), np.sin(angles), np.zeros_like(angles)
    return np.stack([cos, -sin, zero, sin, cos, zero, zero, zero, zero + 1], 1).reshape(-1, 3, 3)
