"""STL, through trimesh. The format repeats each corner, so equal ones are merged."""

from pathlib import Path
from typing import BinaryIO

import trimesh

from streamgeo.core.disk import check_count
from streamgeo.core.mesh import Mesh
from streamgeo.io.formats import columns as cols


def read_mesh(path: Path, *, max_points: int) -> Mesh:
    mesh = trimesh.load_mesh(path, file_type="stl")
    if len(mesh.faces) == 0:
        raise ValueError("it has no whole list of triangles")
    check_count(len(mesh.vertices), max_points)
    return Mesh(mesh.vertices, mesh.faces)


def write_mesh(file: BinaryIO, path: Path, mesh: Mesh) -> None:
    parts = cols.to_numpy(mesh.vertices), cols.to_numpy(mesh.faces)
    trimesh.Trimesh(*parts, process=False).export(file, file_type="stl")
