"""OFF, with or without colours and normals."""

import re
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


def read(path: Path, *, max_points: int) -> Frame:
    kind, table, _ = _read(path, max_points)
    attrs, rest = {}, table[:, 3:]
    if "N" in kind:
        attrs["normals"], rest = rest[:, :3], rest[:, 3:]
    if "C" in kind and rest.shape[1] >= 3:
        attrs["colors"] = cols.as_colors(rest[:, :3])
    return cols.adopt(table[:, :3], attrs)


def read_mesh(path: Path, *, max_points: int) -> Mesh:
    faces = _read(path, max_points)[2]
    return bodies.to_mesh(read(path, max_points=max_points), *bodies.parse_polygons(faces), {})


def write(file: BinaryIO, path: Path, frame: Frame) -> None:
    _write_vertices(file, frame, 0)


def _write_vertices(file: BinaryIO, frame: Frame, faces: int) -> None:
    attrs = cols.held(frame, "OFF", {"colors": (3,), "normals": (3,)})
    kind, columns = "OFF", [*cols.to_numpy(frame.points).T]
    if "normals" in attrs:
        kind, columns = f"N{kind}", [*columns, *attrs["normals"].T]
    if "colors" in attrs:
        opaque = np.full(len(frame), 255)
        kind, columns = f"C{kind}", [*columns, *cols.byte_colors(attrs["colors"]).T, opaque]
    file.write(f"{kind}\n{len(frame)} {faces} 0\n".encode())
    write_rows(file, columns)


def write_mesh(file: BinaryIO, path: Path, mesh: Mesh) -> None:
    _write_vertices(file, mesh.to_frame(), len(mesh.faces))
    write_rows(file, [*cols.to_numpy(mesh.faces).T], prefix="3 ")


def _read(path: Path, max_points: int) -> tuple[str, NDArray[Any], Rows]:
    """The letters before OFF, the vertices' rows, and the faces' lines."""
    text = plain_text(path.read_bytes())
    text = re.sub(b"#.*", b"", text) if b"#" in text else text
    # ModelNet's files have the counts hard against the keyword.
    header = re.match(rb"\s*((?:ST)?C?N?)OFF\s*(\d+)\s+(\d+).*", text)
    if header is None:
        raise ValueError("it does not start with OFF and the numbers of vertices and faces")
    count, faces = int(header[2]), int(header[3])
    check_count(count, max_points)
    lines = Rows.of(text, header.end())
    if len(lines) != count + faces:
        raise ValueError(f"its header claims {count + faces:,} rows, but it has {len(lines):,}")
    table = lines[:count].table() if count else np.zeros((0, 10))
    return header[1].decode(), table, lines[count:]
