"""STL, through trimesh. The format repeats each corner, so equal ones are merged."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
import trimesh

from streamgeo.core.disk import check_count
from streamgeo.core.mesh import Mesh
from streamgeo.io.formats import bodies
from streamgeo.io.formats import columns as cols


def read_mesh(path: Path, *, max_points: int) -> Mesh:
    """Read the triangles, and merge equal vertices."""
    mesh = trimesh.load_mesh(path, file_type="stl")
    if len(mesh.faces) == 0:
        raise ValueError("it has no whole list of triangles")
    check_count(len(mesh.vertices), max_points)
    bodies.warn_dropped(path, {"colours of faces": np.any(mesh.face_attributes.get("stl", 0))})
    return Mesh(mesh.vertices, mesh.faces)


def write_mesh(file: BinaryIO, path: Path, mesh: Mesh) -> None:
    """Write binary STL, in float32."""
    parts = cols.to_numpy(mesh.vertices), cols.to_numpy(mesh.faces)
    cols.check_float32(parts[0], "STL")
    cols.held({**mesh.attrs, **mesh.face_attrs}, "STL", {})
    trimesh.Trimesh(*parts, process=False).export(file, file_type="stl")
