"""Wavefront OBJ. Vertices keep the file's order, whether or not a face uses them."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh
from streamgeo.io.disk import check_count
from streamgeo.io.formats import bodies
from streamgeo.io.formats import columns as cols


def read(path: Path, *, max_points: int) -> Frame:
    text, table = _vertices(path, max_points)
    attrs = {"colors": cols.as_colors(table[:, 3:6])} if table.shape[1] >= 6 else {}
    normals = _statements(text, "vn")
    # Normals belong to the corners of faces, and to vertices only where the two are numbered alike.
    if normals and len(normals) == len(table) and not re.search(r"\s(-?\d+)/-?\d*/(?!\1\b)", text):
        attrs["normals"] = bodies.parse_table(normals)
    return cols.adopt(table[:, :3], attrs)


def read_mesh(path: Path, *, max_points: int) -> Mesh:
    text, table = _vertices(path, max_points)
    sizes, corners = _polygons(_statements(re.sub(r"/\S*", "", text), "f"))
    if (sizes < 3).any():
        raise ValueError("a face has fewer than three corners")
    if (corners < 0).any():  # These count back from the last vertex before the face.
        is_vertex = np.array(re.findall(r"\n[ \t]*([vf])[ \t]", text)) == "v"
        before = np.repeat(is_vertex.cumsum()[~is_vertex], sizes)
        corners = np.where(corners < 0, corners + before + 1, corners)
    return bodies.to_mesh(table[:, :3], sizes, corners - 1)


def write(file: BinaryIO, path: Path, frame: Frame) -> None:
    attrs = cols.held(frame, "OBJ", {"colors": (3,), "normals": (3,)})
    colors = (cols.byte_colors(attrs["colors"]) / 255).T if "colors" in attrs else ()
    file.write(f"# {len(frame)} vertices\n".encode())
    bodies.write_rows(file, [*cols.to_numpy(frame.points).T, *colors], prefix="v ")
    if "normals" in attrs:
        bodies.write_rows(file, [*attrs["normals"].T], prefix="vn ")


def write_mesh(file: BinaryIO, path: Path, mesh: Mesh) -> None:
    write(file, path, Frame(mesh.vertices))
    bodies.write_rows(file, [*cols.to_numpy(mesh.faces).T + 1], prefix="f ")


def _vertices(path: Path, max_points: int) -> tuple[str, NDArray[Any]]:
    text = "\n" + path.read_text("utf-8-sig", "replace").replace("\\\n", " ")
    bodies.check_ending(text)
    rows = _statements(text, "v")
    check_count(len(rows), max_points)
    if stated := re.match(r"\n# (\d+) vertices\n(?:v |$)", text):
        if int(stated[1]) > len(rows):
            raise ValueError(f"it claims {stated[1]} vertices, but has {len(rows)}")
    elif not rows:
        raise ValueError("it has no vertices")
    return text, bodies.parse_table(rows) if rows else np.zeros((0, 3))


def _polygons(faces: list[str]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each face's number of corners, and all the corners in a row."""
    if faces:
        with suppress(ValueError):  # The faces differ in size.
            table = bodies.parse_table(faces, np.int64)
            return np.full(len(table), table.shape[1]), table.ravel()
    rows = [face.partition("#")[0].split() for face in faces]
    corners = [corner for row in rows for corner in row]
    return np.array([len(row) for row in rows], np.int64), np.array(corners, np.int64)


def _statements(text: str, keyword: str) -> list[str]:
    return re.findall(rf"\n[ \t]*{keyword}[ \t](.*)", text)
