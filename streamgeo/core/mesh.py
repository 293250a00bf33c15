"""A triangle mesh, and shapes, which are meshes or clouds."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

import torch
from torch import Tensor

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Cloud, Frame
from streamgeo.core.tensors import as_attrs, as_coordinates, as_points, as_tensor, finite_indices


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Mesh:
    """A triangle mesh that owns its memory.

    Attributes:
        vertices: (V, 3), finite.
        faces: (F, 3) int64 indices of vertices, from 0.
        attrs: (V, ...) tensors by name, as a frame has: colors, normals, or any.
        face_attrs: (F, ...) tensors by name.
        info: Small facts, as a frame has, such as the CRS.
    """

    vertices: Tensor
    faces: Tensor
    attrs: Mapping[str, Tensor]
    face_attrs: Mapping[str, Tensor]
    info: Mapping[str, Any]

    def __init__(
        self,
        vertices: Any,
        faces: Any,
        attrs: Mapping[str, Any] | None = None,
        *,
        face_attrs: Mapping[str, Any] | None = None,
        info: Mapping[str, Any] | None = None,
    ) -> None:
        vertices = as_coordinates("vertices", vertices, copy=True)
        if finite_indices("vertices", vertices) is not None:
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
        vars(self).update(
            vertices=vertices,
            faces=faces,
            attrs=as_attrs(attrs, vertices, "vertices"),
            face_attrs=as_attrs(face_attrs, faces, "faces", "face_attrs"),
            info=dict(info or {}),
        )

    def to_frame(self) -> Frame:
        """Make a frame of the vertices, with their attributes and the mesh's `info`."""
        return Frame(self.vertices, self.attrs, info=self.info)

    def __repr__(self) -> str:
        return f"Mesh({len(self.vertices):,} vertices, {len(self.faces):,} faces)"


Shape = Mesh | Cloud


def as_shape(shape: Shape, name: str = "shape") -> Mesh | Frame:
    """Wrap (N, 3) finite points in a frame; a mesh or a frame is returned as it is."""
    if isinstance(shape, str | PathLike):
        raise InputError(f"{name} is a path, {shape}. Open it with sg.read_mesh or sg.read.")
    if not isinstance(shape, Mesh) and hasattr(shape, "vertices"):
        raise InputError(f"{name} is another library's mesh. Give sg.Mesh(vertices, faces).")
    return shape if isinstance(shape, Mesh | Frame) else Frame(as_points(name, shape))


def points_of(shape: Mesh | Frame) -> Tensor:
    """Get a mesh's (N, 3) vertices or a frame's points."""
    return shape.vertices if isinstance(shape, Mesh) else shape.points


def merge_duplicate_vertices(mesh: Mesh) -> tuple[Mesh, Tensor]:
    """Join the equal corners of a triangle soup; any other mesh is returned as it is.

    Returns:
        The same vertices, with faces that use only the first of each one's copies; and the (V,)
        index that stands for each vertex.
    """
    indices = torch.arange(len(mesh.vertices), device=mesh.faces.device)
    # Faces that are joined along edges have at most this many vertices.
    most = len(mesh.faces) + 2
    if len(indices) <= most or len(mesh.faces.unique()) <= most:
        return mesh, indices
    places = mesh.vertices.unique(dim=0, return_inverse=True)[1]
    indices = indices.scatter_reduce(0, places, indices, "amin", include_self=False)[places]
    return Mesh(mesh.vertices, indices[mesh.faces]), indices
