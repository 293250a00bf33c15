"""Meshes and clouds, reduced to what registration needs: even samples with normals."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh
from streamgeo.core.seeds import numpy_generator
from streamgeo.geometry.mesh_sampling import sample_faces
from streamgeo.kernels.sampling import stratified_indices

# Fewer points than this fix no pose.
MIN_POINTS = 20
# Added to a pose's information, so that the noise of a symmetric shape's normals is no feature.
RIDGE = 0.01
_PLANE_NEIGHBORS = 12
# Points drawn for each (size / spacing)^2, which is several for each sample, and the most drawn.
_OVERSAMPLING, _MAX_DRAWN = 6, 200_000
_USUAL_DRAWN = 16_000


@dataclass(frozen=True)
class Samples:
    """Even samples of a surface, in float32 about its centre.

    Attributes:
        points, normals: (N, 3).
        radii: (N,) how far along the surface each sample stands for it.
        noise: The surface's typical thickness, in metres.
        is_oriented: The normals face a sensor. Otherwise each may face either way.
    """

    points: Tensor
    normals: Tensor
    radii: Tensor
    noise: float
    is_oriented: bool

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def _tree(self) -> Any:
        return kernels.search_tree(self.points)

    def nearest(self, places: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Find the point and normal nearest each of (..., 3) `places`, and the (...) overhang.

        That is how far the place is beyond the part of the surface that the sample stands for.
        """
        found = kernels.nearest_neighbors(self.points, 1, places.reshape(-1, 3), tree=self._tree)
        indices, distances = (part[:, 0] for part in found)
        overhang = (distances - self.radii.index_select(0, indices)).clamp_(min=0)
        points, normals = (
            values.index_select(0, indices).view(places.shape)
            for values in (self.points, self.normals)
        )
        return points, normals, overhang.view(places.shape[:-1])

    @cached_property
    def jacobian(self) -> Tensor:
        """(N, 6) how each sample's height changes with a twist, in units of the surface's size."""
        arms = self.points - self.points.mean(dim=0)
        arms = arms / arms.square().sum(dim=1).mean().sqrt().clamp(min=1e-30)
        return torch.cat([self.normals, torch.linalg.cross(arms, self.normals)], dim=1)

    @cached_property
    def importance(self) -> Tensor:
        """(N,) how much each sample does to fix the pose, summing to 1.

        Half is spread evenly and half by leverage, so that a mug's handle or the furniture on a
        large floor counts for as much as the directions that it alone fixes.
        """
        rows = self.jacobian
        information = rows.T @ rows / len(rows) + RIDGE * torch.eye(6, device=rows.device)
        leverage = (rows @ torch.linalg.inv(information) * rows).sum(dim=1)
        return (leverage / leverage.sum() + 1 / len(rows)) / 2

    def draw(self, count: int) -> Tensor:
        """Pick (count,) indices in proportion to `importance`, the same ones every time."""
        levels = (torch.arange(count, device=self.points.device) + 0.5) / count
        return torch.searchsorted(self.importance.cumsum(0), levels).clamp_(max=len(self) - 1)


class Surface:
    """A mesh or a cloud, with its extent.

    Attributes:
        centre: (3,) float64 median of the surface.
        size: Three times its median distance from there, which for a compact shape is about the
            diagonal of its box, and which outliers do not sway. 0 if it has too few points.
    """

    def __init__(self, shape: Mesh | Frame) -> None:
        self.shape = shape
        self._cached: tuple[float, Samples] | None = None
        self._drawn: Frame | None = None
        points = self._draw(2048).points.double()
        self.centre, self.size = points.new_zeros(3), 0.0
        if len(points) >= MIN_POINTS:
            self.centre = points.median(dim=0).values
            self.size = 3 * float((points - self.centre).norm(dim=1).median())

    def samples(self, spacing: float) -> Samples:
        """Take one sample for each cube of side `spacing` that the surface passes through."""
        cached = self._cached
        if cached is None or cached[0] != spacing:
            cached = self._cached = spacing, self._sample(spacing)
        return cached[1]

    def _draw(self, count: int) -> Frame:
        shape = self.shape
        if isinstance(shape, Mesh):
            # One pass over the faces usually serves both the size and the samples.
            if self._drawn is None or 2 * len(self._drawn) < count:
                drawn = sample_faces(shape, max(count, _USUAL_DRAWN), numpy_generator(0))[0]
                self._drawn = drawn.to(shape.vertices.device)
            return self._drawn.select(torch.arange(min(count, len(self._drawn))))
        return shape.replace(attrs={}).select(stratified_indices(len(shape), count, shape.device))

    def _sample(self, spacing: float) -> Samples:
        drawn = self._draw(int(min(_OVERSAMPLING * (self.size / spacing) ** 2, _MAX_DRAWN)))
        points = (drawn.points - self.centre).float()
        groups, firsts = kernels.voxel_groups(points, spacing)
        if isinstance(self.shape, Mesh):
            radii = points.new_full((len(firsts),), spacing)
            return Samples(points[firsts], drawn.attrs["normals"][firsts], radii, 0.0, False)
        points = kernels.group_means(points, groups, len(firsts))
        indices, distances = kernels.nearest_neighbors(points, _PLANE_NEIGHBORS)
        sensor = self.shape.sensor
        viewpoint = tuple(sensor.viewpoint - self.centre.cpu().numpy())
        normals, variances, _ = kernels.fit_planes(points, indices, viewpoint)
        radii = distances[:, :4].mean(dim=1).nan_to_num_()
        # The lower quartile, since edges and curves are thick without any noise.
        noise = float(variances[:, 0].quantile(0.25).sqrt())
        return Samples(
            points, normals, radii.clamp(max=3 * radii.median()), noise, sensor.kind != "unknown"
        )
