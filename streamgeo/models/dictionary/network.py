"""The network that gives each point of a cloud a value in every atom."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from streamgeo import kernels
from streamgeo.core import options
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh, Shape, as_shape
from streamgeo.geometry.placement import levelling
from streamgeo.kernels import batches
from streamgeo.kernels.devices import bf16_autocast
from streamgeo.kernels.moments import local_moments
from streamgeo.kernels.sampling import grouped_farthest_points
from streamgeo.learning.layers import Level, dense, descriptors, per_point, pooled

POINTS, MAX_ATOMS = 512, 256
# Fewer distinct points than this show no shape.
MIN_POINTS = 16
_CANDIDATES = 16_384
_RADII = (0.15, 0.3, 0.6)
# Each level takes neighbours among so many of the points, and so sees further than the last.
_AMONG, _NEIGHBORS = (512, 128, 32), 8


class AtomNetwork(nn.Module):
    """Maps (B, POINTS, 3) clouds from `sampled` to (B, POINTS, atoms) logits."""

    def __init__(self, *, atoms: int, width: int = 64) -> None:
        super().__init__()
        atoms = options.integer("atoms", atoms, least=2, most=MAX_ATOMS)
        width = options.integer("width", width, most=1024)
        self.settings = {"atoms": atoms, "width": width}
        inputs = 13 * len(_RADII) + 3
        self.local = nn.Sequential(nn.BatchNorm1d(inputs), dense(inputs, width))
        self.levels = nn.ModuleList(Level(width + 3, width) for _ in _AMONG)
        self.context = nn.Linear(2 * width, width)
        self.head = nn.Sequential(dense(width + 3, width), nn.Linear(width, atoms))

    def forward(self, clouds: Tensor) -> Tensor:
        shape = descriptors(local_moments(clouds, POINTS, clouds.new_tensor(_RADII)))
        graphs = [batches.nearest_in_batch(clouds, clouds[:, :n], _NEIGHBORS) for n in _AMONG]
        with bf16_autocast(clouds.device, self.training):
            nodes = per_point(self.local, torch.cat([shape, clouds], dim=2))
            places = clouds.to(nodes.dtype)
            for level, indices in zip(self.levels, graphs, strict=True):
                nodes = nodes + level(torch.cat([nodes, places], dim=2), indices)
            nodes = nodes + self.context(pooled(nodes))[:, None]
            return per_point(self.head, torch.cat([nodes, places], dim=2)).float()


class Sample(NamedTuple):
    """The points of a frame that the network sees.

    Attributes:
        indices: (M,) an even sample of a frame; every prefix of it is one too.
        cloud: (M, 3) those points with z up, about their mean, at a mean square radius of 1.
        size: That radius in metres.
    """

    indices: Tensor
    cloud: Tensor
    size: Tensor


def sites_of(shape: Shape) -> Frame:
    """Return the points that atoms have values at: a frame's own, or a mesh's face centres."""
    shape = as_shape(shape)
    return Frame(shape.vertices[shape.faces].mean(dim=1)) if isinstance(shape, Mesh) else shape


def sampled(frame: Frame, count: int = POINTS) -> Sample | None:
    """Sample `count` points evenly; None for fewer than `MIN_POINTS` distinct points."""
    if len(frame) < MIN_POINTS:
        return None
    (indices,), distinct = grouped_farthest_points(frame.points, None, 1, count, _CANDIDATES)
    if distinct < MIN_POINTS:
        return None
    points = frame.points[indices]
    cloud = (points - points.mean(dim=0)).float() @ levelling(frame.sensor.up).to(frame.device)
    size = cloud.square().sum(dim=1).mean().sqrt()
    return Sample(indices, cloud / size, size)


def activated(logits: Tensor, mode: str) -> Tensor:
    """Turn (..., N, K) logits into atoms: a softmax over K for parts, and over N for keypoints."""
    return logits.softmax(dim=-1 if mode == "parts" else -2)


def interpolate(values: Tensor, sample: Tensor, points: Tensor) -> Tensor:
    """Interpolate (M, K) `values` from the (M, 3) `sample` to all (N, 3) `points`."""
    indices, distances = kernels.nearest_neighbors(sample, 4, points)
    weights = (distances[:, -1:] / (distances + 1e-3 * distances[:, -1:])).nan_to_num(1) ** 2
    weights = weights / weights.sum(dim=1, keepdim=True)
    return nn.functional.embedding_bag(indices, values, per_sample_weights=weights, mode="sum")
