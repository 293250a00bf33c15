"""A rolling map of the surfaces around a sensor."""

import math
from collections import deque
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core import options
from streamgeo.core.defaults import usual_defaults
from streamgeo.core.frame import Frame
from streamgeo.core.tensors import signed_view, take_indices, true_indices
from streamgeo.core.threads import serial_torch
from streamgeo.geometry.voxels import voxel_downsample
from streamgeo.motion.free_space import FreeSpace
from streamgeo.motion.poses import required_pose, to_world

DEFAULT_ATTRS = ("colors", "intensity", "labels")
DEFAULT_MAX_POINTS = 1_000_000

# A voxel gains a life when it is seen, up to this many, and loses one when it is seen through.
_LIVES = 3
# Points are means of up to this many sightings, and then follow a slow drift.
_LONGEST_MEAN = 32
# The free space of a few earlier frames is kept, this many frames apart.
_REMEMBERED, _REMEMBER_EVERY = 3, 8


class _Voxels(NamedTuple):
    """(N, 3) points, and for each:

    Attributes:
        hits: How many frames saw it.
        is_passing: Its place was free a short while before. It then loses a life in each frame
            that does not see it, since a car that follows the sensor hides its own trail.
    """

    points: Tensor
    hits: Tensor
    lives: Tensor
    is_passing: Tensor

    @classmethod
    def at(cls, points: Tensor) -> "_Voxels":
        kinds = torch.int32, torch.int8, torch.bool
        return cls(points, *(points.new_zeros(len(points), dtype=kind) for kind in kinds))

    def take(self, indices: Tensor) -> "_Voxels":
        return _Voxels(*(take_indices(values, indices) for values in self))


@usual_defaults
class VoxelMap:
    """Call it on frames that have poses, in order. Each call gives the map so far as a frame.

    The map is in the world's coordinates, with a point at the mean of each voxel. A voxel goes
    when later rays pass through it, or when earlier ones did and it is seen no more. Frames
    that odometry has lost are left out, and the map begins anew when odometry does.

    Args:
        size: A voxel's side in metres.
        radius: What is farther from the sensor than this is forgotten. By default it is the
            greatest range yet measured. It may be infinite.
        max_points: Beyond this many, the farthest are forgotten.
        attrs: Attributes to keep if every frame has them, as of each voxel's last sighting.
            `hits` is added: the number of frames that saw it.
    """

    def __init__(
        self,
        size: float,
        *,
        radius: float | None = None,
        max_points: int = DEFAULT_MAX_POINTS,
        attrs: Collection[str] = DEFAULT_ATTRS,
    ) -> None:
        self._size = options.positive("size", size)
        is_limited = radius is not None and radius != math.inf
        self._radius = options.positive("radius", radius) if is_limited else radius
        self._max_points = options.integer("max_points", max_points)
        self._names = options.names(attrs)
        self._farthest, self._restarts = 0.0, 0
        self._clear()

    @serial_torch
    def __call__(self, frame: Frame) -> Frame:
        pose, status = required_pose(frame, "accumulate"), frame.odometry
        is_usable = not (status and status.lost)
        if status is not None and status.restarts != self._restarts:
            # The frame that begins a new map is lost to the old one, but defines the new world.
            self._restarts, is_usable = status.restarts, True
            self._clear()
        if len(frame) and is_usable:
            self._add(frame)
        sensor = replace(frame.sensor.transformed(pose, "world"), kind="unknown", intrinsics=None)
        times = {name: getattr(frame, name) for name in ("sequence", "timestamp_ns", "clock")}
        points, hits = (values.to(frame.device) for values in self._voxels[:2])
        return Frame(torch.empty(0, 3), sensor=sensor, label=frame.label, **times).replace(
            points=points,
            attrs={**self._attrs, "hits": hits},
            index=torch.arange(len(points), device=frame.device),
            pose=torch.eye(4).double(),
            odometry=status and status.transformed(pose),
        )

    def _clear(self) -> None:
        self._voxels = _Voxels.at(torch.empty(0, 3))
        self._attrs: dict[str, Tensor] = {}
        self._earlier: deque[FreeSpace] = deque(maxlen=_REMEMBERED)
        self._frames = 0

    def _add(self, frame: Frame) -> None:
        kept = {name: frame.attrs[name] for name in self._names if name in frame.attrs}
        world = to_world(frame.replace(attrs=kept, points=frame.points.detach()))
        new, count = voxel_downsample(world, self._size), len(self._voxels.points)
        pairs = zip(self._voxels, _Voxels.at(new.points), strict=True)
        voxels = _Voxels(*(torch.cat([old.to(frame.device), added]) for old, added in pairs))
        # The first point in each voxel stands for it, and so the map's own if it has one.
        groups, firsts = kernels.voxel_groups(voxels.points, self._size)
        seen = take_indices(firsts, groups[count:].long())

        free = FreeSpace(world, self._size)
        sighted = self._sighted(voxels.take(seen), new.points)
        is_free, ranges = free.contains(voxels.points.index_copy_(0, seen, sighted.points))
        voxels.lives.sub_((is_free | voxels.is_passing).to(voxels.lives.dtype))
        for values, updated in zip(voxels[1:], sighted[1:], strict=True):
            values.index_copy_(0, seen, updated)
        if self._frames % _REMEMBER_EVERY == 0:
            self._earlier.append(free)
        self._frames += 1

        self._farthest = max(self._farthest, float(ranges[count:].max()) + self._size)
        is_kept = (voxels.lives > 0) & (ranges <= (self._radius or self._farthest))
        rows = take_indices(firsts, true_indices(take_indices(is_kept, firsts)))
        if len(rows) > self._max_points:
            limit = (near := take_indices(ranges, rows)).kthvalue(self._max_points).values
            rows = take_indices(rows, true_indices(near <= limit))[: self._max_points]
        self._attrs = self._merged_attrs(new, seen, rows)
        self._voxels = voxels.take(rows)

    def _sighted(self, voxels: _Voxels, points: Tensor) -> _Voxels:
        """Update `voxels` for a frame that has one of (N, 3) `points` in each."""
        hits = voxels.hits + 1
        means = voxels.points + (points - voxels.points) / hits.clamp(max=_LONGEST_MEAN)[:, None]
        is_passing = torch.zeros_like(voxels.is_passing)
        for free in self._earlier:
            is_passing |= free.contains(points)[0]
        is_passing &= hits < _REMEMBERED * _REMEMBER_EVERY
        return _Voxels(means, hits, (voxels.lives + 1).clamp_(max=_LIVES), is_passing)

    def _merged_attrs(self, new: Frame, seen: Tensor, rows: Tensor) -> dict[str, Tensor]:
        """Put the `new` attributes after the map's and at its rows `seen`, then keep `rows`."""
        merged = {}
        for name, values in new.attrs.items():
            old = self._attrs.get(name) if len(self._voxels.points) else values[:0]
            if old is not None and (old.dtype, old.shape[1:]) == (values.dtype, values.shape[1:]):
                joined = torch.cat([old, values])
                signed_view(joined)[seen] = signed_view(values)
                merged[name] = take_indices(joined, rows)
        return merged
