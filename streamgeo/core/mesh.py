"""A triangle mesh, and shapes, which are meshes or clouds."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Cloud, Frame
from streamgeo.core.tensors import as_coordinates, as_points, as_tensor, finite_rows


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Mesh:
    """Copies of (V, 3) finite `vertices` and of (F, 3) int64 `faces`, which number them from 0."""

    vertices: Tensor
    faces: Tensor

    def __init__(self, vertices: Any, faces: Any) -> None:
        vertices = as_coordinates("vertices", vertices, copy=True)
        if finite_rows("vertices", vertices) is not None:
            raise InputError("vertices holds NaN or infinity. Remove those vertices and faces.")
        faces = as_tensor("faces", faces, copy=True)
        if faces.numel() == 0:
            faces = torch.empty((0, 3), dtype=torch.int64)
        if faces.ndim != 2 or faces.shape[1] != 3 or faces.is_floating_point():
            raise InputError(
                f"faces must be whole numbers of shape (F, 3), not {faces.dtype} of shape "
                f"{tuple(faces.shape)}. Split polygons into triangles."
            )
        faces = faces.to(vertices.device, torch.int64)
        if len(faces) and not 0 <= faces.min() <= faces.max() < len(vertices):
            raise InputError(
                f"faces refers to vertices {int(faces.min())} to {int(faces.max())}, but there "
                f"are {len(vertices)}. Number them from 0."
            )
        vars(self).update(vertices=vertices, faces=faces)

    def __repr__(self) -> str:
        return f"Mesh({len(self.vertices):,} vertices, {len(self.faces):,} faces)"


Shape = Mesh | Cloud


def as_shape(shape: Shape, name: str = "shape") -> Mesh | Frame:
    """`shape` if it is a mesh or a frame, and otherwise a frame of those (N, 3) finite points."""
    return shape if isinstance(shape, Mesh | Frame) else Frame(as_points(name, shape))


def points_of(shape: Mesh | Frame) -> Tensor:
    """A mesh's (N, 3) vertices or a frame's points."""
    return shape.vertices if isinstance(shape, Mesh) else shape.points
