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
from streamgeo.io.formats.rows import lines_of, parse_ragged, write_rows

_COLORS: dict[str, tuple[int, ...]] = {"colors": (3,), "alpha": ()}


def read(path: Path, *, max_points: int) -> Frame:
    """Read the vertices as a frame."""
    return _read(path, max_points)[0]


def read_mesh(path: Path, *, max_points: int) -> Mesh:
    """Read the vertices and faces, and triangulate polygons."""
    frame, count, lines = _read(path, max_points)
    # Each line has the number of corners, the corners, and any colour.
    lengths, values = parse_ragged(lines)
    starts = lengths.cumsum() - lengths
    sizes = values[starts].astype(np.int64)
    if (sizes < 0).any() or ((rest := lengths - sizes - 1) < 0).any():
        raise ValueError("a face has fewer corners than it claims")
    places = np.arange(len(values)) - starts.repeat(lengths)
    corners = values[(places > 0) & (places <= sizes.repeat(lengths))]
    attrs = _colors(bodies.pick(values, starts + sizes + 1, rest.min())) if lines else {}
    mesh = bodies.to_mesh(frame, count, sizes, corners, attrs)
    partial = {"colours of only some faces, or from a palette": rest.any() and not attrs}
    bodies.warn_dropped(path, partial | bodies.odd_faces(sizes))
    return mesh


def write(file: BinaryIO, path: Path, frame: Frame) -> None:
    """Write the points as vertices, with any colours and normals."""
    _write_vertices(file, frame, 0)


def write_mesh(file: BinaryIO, path: Path, mesh: Mesh) -> None:
    """Write the vertices and then the faces, with any colours."""
    _write_vertices(file, mesh.to_frame(), len(mesh.faces))
    colors = _color_columns(cols.held(mesh.face_attrs, "A face of OFF", _COLORS))
    write_rows(file, [*cols.to_numpy(mesh.faces).T, *colors], prefix="3 ")


def _write_vertices(file: BinaryIO, frame: Frame, faces: int) -> None:
    attrs = cols.held(frame.attrs, "OFF", {**_COLORS, "normals": (3,)})
    kind = "C" * ("colors" in attrs) + "N" * ("normals" in attrs)
    normals = attrs["normals"].T if "normals" in attrs else ()
    file.write(f"{kind}OFF\n{len(frame)} {faces} 0\n".encode())
    write_rows(file, [*cols.to_numpy(frame.points).T, *normals, *_color_columns(attrs)])


def _color_columns(attrs: cols.Columns) -> list[NDArray[Any]]:
    if "colors" not in attrs:
        return []
    alpha = attrs.get("alpha", np.full(len(attrs["colors"]), 255))
    return [*cols.byte_colors(attrs["colors"]).T, cols.byte_colors(alpha)]


def _colors(table: NDArray[Any]) -> cols.Columns:
    """Take colours, and an alpha that is not opaque, from the start of (N, C) `table`."""
    if table.shape[1] < 3:
        return {}
    values = cols.as_colors(table[:, :4])
    is_opaque = (values[:, 3:] == (255 if values.dtype == np.uint8 else 1)).all()
    return {"colors": values[:, :3]} | ({} if is_opaque else {"alpha": values[:, 3]})


def _read(path: Path, max_points: int) -> tuple[Frame, int, list[bytes]]:
    """Read the frame of the finite vertices, the count of them all, and the faces' lines."""
    text = re.sub(rb"#[^\r\n]*", b"", path.read_bytes())
    # ModelNet's files have the counts hard against the keyword.
    header = re.match(rb"\W*(ST)?(C?)(N?)OFF\s*(\d+)\s+(\d+)[^\r\n]*", text)
    if header is None:
        raise ValueError("it does not start with OFF and the numbers of vertices and faces")
    count, faces = int(header[4]), int(header[5])
    check_count(count, max_points)
    lines = lines_of(text[header.end() :])
    if len(lines) != count + faces:
        raise ValueError(f"its header claims {count + faces:,} rows, but it has {len(lines):,}")
    table = np.loadtxt(lines[:count], ndmin=2) if count else np.zeros((0, 12))
    attrs, rest = {}, table[:, 3:]
    if header[1]:
        attrs["uv"], rest = rest[:, -2:], rest[:, :-2]
    if header[3]:
        attrs["normals"], rest = rest[:, :3], rest[:, 3:]
    attrs |= _colors(rest) if header[2] else {}
    return cols.adopt(table[:, :3], attrs), count, lines[count:]
