"""To and from Open3D's clouds and meshes, both legacy and tensor. Data is always copied."""

from typing import Any

import numpy as np
import torch

from streamgeo.core.errors import InputError
from streamgeo.core.extras import import_extra
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh
from streamgeo.io.formats import columns as cols


def to_open3d(shape: Frame | Mesh, *, tensor: bool = False) -> Any:
    """An `open3d.geometry` cloud or mesh; with `tensor`, an `open3d.t.geometry` one.

    A legacy cloud holds only colours and normals; a tensor cloud keeps every attribute, with
    a single value a point as (N, 1), which is Open3D's convention.
    """
    o3d = import_open3d()
    if not isinstance(shape, Frame | Mesh):
        raise InputError(f"shape must be an sg.Frame or sg.Mesh, not {type(shape).__name__}.")
    if isinstance(shape, Mesh):
        parts = (o3d.core.Tensor(cols.to_numpy(part)) for part in (shape.vertices, shape.faces))
        mesh = o3d.t.geometry.TriangleMesh(*parts)
        return mesh if tensor else mesh.to_legacy()
    if tensor:
        cloud = o3d.t.geometry.PointCloud(o3d.core.Tensor(cols.to_numpy(shape.points)))
        for name, values in shape.attrs.items():
            if name == "positions":
                raise InputError("Open3D keeps the name positions for the points. Rename it.")
            values = values[:, None] if values.ndim == 1 else values
            values = values.float() if values.dtype == torch.float16 else values
            cloud.point[name] = o3d.core.Tensor(cols.to_numpy(values))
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
    """A frame from either kind of Open3D cloud, or a mesh from either kind of triangle mesh."""
    o3d = import_open3d()
    if isinstance(geometry, o3d.geometry.TriangleMesh):
        return Mesh(np.asarray(geometry.vertices), np.asarray(geometry.triangles))
    if isinstance(geometry, o3d.t.geometry.TriangleMesh):
        vertices: Any = _arrays(geometry.vertex).get("positions", [])
        return Mesh(vertices, _arrays(geometry.triangle).get("indices", []))
    if isinstance(geometry, o3d.geometry.PointCloud):
        attrs = {name: np.asarray(getattr(geometry, name)) for name in ("colors", "normals")}
        return Frame(np.asarray(geometry.points), {n: v for n, v in attrs.items() if len(v)})
    if isinstance(geometry, o3d.t.geometry.PointCloud):
        attrs = {
            n: v[:, 0] if v.shape[1:] == (1,) else v for n, v in _arrays(geometry.point).items()
        }
        return Frame(attrs.pop("positions", []), attrs)
    raise InputError(
        f"geometry must be an Open3D PointCloud or TriangleMesh, not {type(geometry).__name__}."
    )


def _arrays(tensors: Any) -> cols.Columns:
    return {name: values.cpu().numpy() for name, values in tensors.items()}


def import_open3d() -> Any:
    return import_extra("open3d", extra="open3d")
