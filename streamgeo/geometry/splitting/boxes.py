"""Oriented boxes: fitted to the faces that were seen, and completed for vehicles."""

import math

import numpy as np
import torch
from torch import Tensor

from streamgeo.core.obstacles import Box
from streamgeo.core.tensors import Array
from streamgeo.geometry.splitting.levelled import Levelled
from streamgeo.kernels.outlines import edge_closeness, group_extents, group_samples

_SAMPLES = 96
_HEADINGS = 32


def fit_boxes(view: Levelled, numbers: Tensor, count: int) -> Box:
    """Fit an upright box around each of `count` objects, by the (N,) int32 `numbers` of points."""
    indices, _ = group_samples(numbers, count, _SAMPLES)
    samples = view.points.index_select(0, indices.flatten()).view(count, _SAMPLES, 3)
    samples = samples - samples[:, :1]
    low, high = samples.mT.contiguous().aminmax(dim=2)
    # The lower part has the upright faces; mirrors, windscreens and crowns are above it.
    samples[..., 2] = 1 - 0.7 * (samples[..., 2] > low[:, 2:].lerp(high[:, 2:], 0.7))
    widths = 0.03 * (high - low)[:, :2].amax(dim=1).clamp(1e-6, 4)
    headings, span = samples.new_zeros(count, 1), math.pi / 2
    for _ in range(2):
        steps = (torch.arange(_HEADINGS, device=samples.device) / _HEADINGS - 0.5) * span
        # Closeness finds the corner between two faces; the area tells where they are rounded.
        closeness, areas = edge_closeness(samples, headings + steps, widths)
        best = (closeness / areas).argmax(dim=1, keepdim=True)
        headings, span = headings + steps[best], 3 * span / _HEADINGS
    extents = group_extents(view.points, numbers, headings[:, 0]).cpu().double().numpy()
    rotations = view.axes.T @ turns_about_z(headings[:, 0].cpu().double().numpy())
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
