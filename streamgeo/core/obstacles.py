"""What is known of one object: its box, its footprint and its track."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor

# Labels of things that are solid throughout their box.
VEHICLES = ("car", "truck", "cyclist")

# Metres: a thing of this length may bend round free space, which is found to within a tile.
_LONG, _TILE = 2.5, 0.5
_THINNEST = 0.05
_BASE = ((0, 0), (1, 0), (1, 1), (0, 1))


class Members(NamedTuple):
    """The points of M objects. Those of object n are `order[edges[n] : edges[n + 1]]`."""

    order: Tensor
    edges: Tensor

    @property
    def sizes(self) -> Tensor:
        """(M,) how many points each has."""
        return self.edges.diff()


@dataclass(frozen=True, eq=False)
class Box:
    """An oriented box in the points' coordinates, as float64 on the CPU.

    A frame's `object_boxes` is one of these whose fields have a row for each object.

    Attributes:
        center: (3,) in metres.
        size: (3,) length, width and height.
        rotation: (3, 3) whose columns are those axes.
    """

    center: Tensor
    size: Tensor
    rotation: Tensor

    @property
    def corners(self) -> Tensor:
        """(8, 3): the base anticlockwise from above, and then the top."""
        signs = self.size.new_tensor([(*corner, z) for z in (0, 1) for corner in _BASE]) - 0.5
        return self.center[..., None, :] + (signs * self.size[..., None, :]) @ self.rotation.mT

    def rows(self) -> list["Box"]:
        """Split the boxes of several objects into a box for each."""
        return list(map(Box, self.center.unbind(), self.size.unbind(), self.rotation.unbind()))

    def transformed(self, matrix: NDArray[Any]) -> "Box":
        """Move the box by a rigid (4, 4) `matrix`."""
        turn, shift = torch.tensor(matrix[:3]).split(3, dim=1)
        rotation = turn @ self.rotation
        # A mirrored box is the same box with its width's axis reversed.
        rotation[..., 1] *= turn.det().sign()
        return Box(self.center @ turn.T + shift.T[0], self.size, rotation)

    def __repr__(self) -> str:
        center, size = (part.numpy().round(2).tolist() for part in (self.center, self.size))
        return f"Box(center={center}, size={size})"


@dataclass(frozen=True, eq=False)
class Track:
    """An object's identity and motion over the frames of a stream.

    Attributes:
        id: The same in each frame, and never given to another object.
        age: Frames since the one in which it was first seen.
        velocity: (3,) float64 on the CPU, in metres a second along the points' axes.
        against: What that is measured against: "world", or "sensor" for frames with no `pose`.
    """

    id: int
    age: int
    velocity: Tensor
    against: str


@dataclass(frozen=True, eq=False)
class Tracks:
    """The `Track` of each of a frame's M objects: (M,) `ids`, -1 for none, and so on."""

    ids: Tensor
    ages: Tensor
    velocities: Tensor
    against: str

    def rows(self) -> list[Track | None]:
        """Split into a track for each object."""
        rows = zip(self.ids.tolist(), self.ages.tolist(), self.velocities.unbind(), strict=True)
        return [Track(*row, self.against) if row[0] >= 0 else None for row in rows]


def footprint(points: Tensor, box: Box, label: str | None) -> Tensor:
    """Cover (N, 3) `points`, seen from above, with (K, 4, 3) rectangles on their box's base.

    A vehicle or a small thing gets the whole base. Otherwise each reaches less than a tile past
    the points, however the thing bends.
    """
    if label in VEHICLES or box.size[0] < _LONG:
        return box.corners[None, :4]
    local = ((points.cpu().double() - box.center) @ box.rotation)[:, :2]
    tiles = ((local - local.amin(dim=0)) / _TILE).long()
    keys, places = (tiles[:, 1] * (tiles[:, 0].max() + 2) + tiles[:, 0]).unique(return_inverse=True)
    # Tiles that follow one another along the box make one rectangle.
    strips = (keys.diff(prepend=keys[:1]) > 1).cumsum(dim=0)
    index, blank = strips[places, None].expand(-1, 2), local.new_zeros(int(strips[-1]) + 1, 2)
    low, high = (
        blank.scatter_reduce(0, index, local, end, include_self=False)[:, None]
        for end in ("amin", "amax")
    )
    # A lone point or a flat face would give a rectangle of no area, which is no polygon.
    spare = (_THINNEST - (high - low)).clamp(min=0) / 2
    corners = (low - spare).lerp(high + spare, local.new_tensor(_BASE)) @ box.rotation[:, :2].T
    return corners + box.center - box.rotation[:, 2] * box.size[2] / 2
