"""Wavefront OBJ. Vertices keep the file's order, whether or not a face uses them."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from streamgeo.core.disk import check_count
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh
from streamgeo.io.formats import bodies
from streamgeo.io.formats import columns as cols
from streamgeo.io.formats.rows import Rows, plain_text, write_rows

_UNLIKE = re.compile(rb"\s(-?\d+)/-?\d*/(?!\1\b)")


def read(path: Path, *, max_points: int) -> Frame:
    lines = Rows.of(_text(path))
    table, normals = _vertices(lines, max_points), lines.after(b"vn")
    attrs = {"colors": cols.as_colors(table[:, 3:6])} if table.shape[1] >= 6 else {}
    # Normals belong to the corners of faces, and to vertices only where the two are numbered alike.
    if 0 < len(normals) == len(table) and not (b"/" in lines.text and _UNLIKE.search(lines.text)):
        attrs["normals"] = normals.table()
    return cols.adopt(table[:, :3], attrs)


def read_mesh(path: Path, *, max_points: int) -> Mesh:
    text = _text(path)
    lines = Rows.of(re.sub(rb"/\S*", b"", text) if b"/" in text else text)
    faces = lines.after(b"f")
    sizes, corners = _polygons(faces)
    if (corners < 0).any():  # These count back from the last vertex before the face.
        before = np.repeat(lines.after(b"v").starts.searchsorted(faces.starts), sizes)
        corners = np.where(corners < 0, corners + before + 1, corners)
    return bodies.to_mesh(read(path, max_points=max_points), sizes, corners - 1, {})


def write(file: BinaryIO, path: Path, frame: Frame) -> None:
    attrs = cols.held(frame, "OBJ", {"colors": (3,), "normals": (3,)})
    colors = (cols.byte_colors(attrs["colors"]) / 255).T if "colors" in attrs else ()
    file.write(f"# {len(frame)} vertices\n".encode())
    write_rows(file, [*cols.to_numpy(frame.points).T, *colors], prefix="v ")
    if "normals" in attrs:
        write_rows(file, [*attrs["normals"].T], prefix="vn ")


def write_mesh(file: BinaryIO, path: Path, mesh: Mesh) -> None:
    write(file, path, mesh.to_frame())
    write_rows(file, [*cols.to_numpy(mesh.faces).T + 1], prefix="f ")


def _text(path: Path) -> bytes:
    text = plain_text(path.read_bytes())
    return text.replace(b"\\\n", b" ") + b"\n" if b"\\" in text else text


def _vertices(lines: Rows, max_points: int) -> NDArray[Any]:
    rows = lines.after(b"v")
    check_count(len(rows), max_points)
    if stated := re.match(rb"# (\d+) vertices\n(?:v |$)", lines.text):
        if int(stated[1]) > len(rows):
            raise ValueError(f"it claims {int(stated[1])} vertices, but has {len(rows)}")
    elif not rows:
        raise ValueError("it has no vertices")
    return rows.table() if rows else np.zeros((0, 3))


def _polygons(faces: Rows) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each face's number of corners, and all the corners in a row."""
    if faces:
        with suppress(ValueError):  # The faces differ in size.
            table = faces.table(np.int64)
            return np.full(len(table), table.shape[1]), table.ravel()
    rows = [face.partition("#")[0].split() for face in faces]
    corners = [corner for row in rows for corner in row]
    return np.array([len(row) for row in rows], np.int64), np.array(corners, np.int64)
