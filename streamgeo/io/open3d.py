"""To and from Open3D's clouds and meshes, both legacy and tensor. Data is always copied."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from streamgeo.core.errors import InputError
from streamgeo.core.extras import import_extra
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh
from streamgeo.io.formats import columns as cols


def to_open3d(shape: Frame | Mesh, *, tensor: bool = False) -> Any:
    """Convert to an `open3d.geometry` cloud or mesh; with `tensor`, an `open3d.t.geometry` one.

    A legacy cloud holds only colours and normals; a tensor cloud keeps every attribute, with
    a single value a point as (N, 1), which is Open3D's convention.
    """
    o3d = import_open3d()
    if not isinstance(shape, Frame | Mesh):
        raise InputError(f"shape must be an sg.Frame or sg.Mesh, not {type(shape).__name__}.")
    if isinstance(shape, Mesh):
        parts = (o3d.core.Tensor(cols.to_numpy(part)) for part in (shape.vertices, shape.faces))
        mesh = o3d.t.geometry.TriangleMesh(*parts)
        _put_attrs(o3d, mesh.vertex, shape.attrs)
        _put_attrs(o3d, mesh.triangle, shape.face_attrs)
        if not tensor and "colors" in shape.attrs:
            colors = cols.unit_colors(cols.to_numpy(shape.attrs["colors"])[:, :3])
            mesh.vertex["colors"] = o3d.core.Tensor(np.ascontiguousarray(colors))
        return mesh if tensor else mesh.to_legacy()
    if tensor:
        cloud = o3d.t.geometry.PointCloud(o3d.core.Tensor(cols.to_numpy(shape.points)))
        _put_attrs(o3d, cloud.point, shape.attrs)
        return cloud
    cloud = o3d.geometry.PointCloud()
    arrays = {"points": shape.points, **shape.attrs}
    for name in arrays.keys() & {"points", "normals", "colors"}:
        array = cols.to_numpy(arrays[name])[:, :3]
        if name == "colors" and (array.dtype.kind != "f" or array.max(initial=0) > 1):
            array = cols.byte_colors(array) / 255
        setattr(cloud, name, o3d.utility.Vector3dVector(np.ascontiguousarray(array, np.float64)))
    return cloud


def from_open3d(geometry: Any) -> Frame | Mesh:
    """Convert an Open3D cloud to a frame, or a triangle mesh to a mesh; legacy or tensor."""
    o3d = import_open3d()
    if isinstance(geometry, o3d.geometry.TriangleMesh):
        attrs = {n: np.asarray(getattr(geometry, f"vertex_{n}")) for n in ("colors", "normals")}
        parts = np.asarray(geometry.vertices), np.asarray(geometry.triangles)
        return Mesh(*parts, {name: values for name, values in attrs.items() if len(values)})
    if isinstance(geometry, o3d.t.geometry.TriangleMesh):
        attrs, faces = _arrays(geometry.vertex), _arrays(geometry.triangle)
        return Mesh(attrs.pop("positions", []), faces.pop("indices", []), attrs, face_attrs=faces)
    if isinstance(geometry, o3d.geometry.PointCloud):
        attrs = {name: np.asarray(getattr(geometry, name)) for name in ("colors", "normals")}
        return Frame(np.asarray(geometry.points), {n: v for n, v in attrs.items() if len(v)})
    if isinstance(geometry, o3d.t.geometry.PointCloud):
        attrs = _arrays(geometry.point)
        return Frame(attrs.pop("positions", []), attrs)
    raise InputError(
        f"geometry must be an Open3D PointCloud or TriangleMesh, not {type(geometry).__name__}."
    )


def _arrays(tensors: Any) -> cols.Columns:
    arrays = {name: values.cpu().numpy() for name, values in tensors.items()}
    return {n: v[:, 0] if v.shape[1:] == (1,) else v for n, v in arrays.items()}


def _put_attrs(o3d: Any, table: Any, attrs: Mapping[str, torch.Tensor]) -> None:
    for name, values in attrs.items():
        if name == table.primary_key:
            raise InputError(f"Open3D keeps the name {name} for itself. Rename that attribute.")
        values = values[:, None] if values.ndim == 1 else values
        values = values.float() if values.dtype == torch.float16 else values
        table[name] = o3d.core.Tensor(cols.to_numpy(values))


def import_open3d() -> Any:
    """Import Open3D, or name the extra that installs it."""
    return import_extra("open3d", extra="open3d")
