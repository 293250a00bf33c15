"""Wavefront OBJ. Vertices keep the file's order, whether or not a face uses them."""

import codecs
import re
import warnings
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np

from streamgeo.core.disk import check_count
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh
from streamgeo.io.formats import bodies, comments
from streamgeo.io.formats import columns as cols
from streamgeo.io.formats.rows import parse_ragged, write_rows

_UNLIKE = re.compile(rb"\s(-?\d+)/-?\d*/(?!\1\b)")


def read(path: Path, *, max_points: int) -> Frame:
    """Read the vertices as a frame."""
    return _vertices(path, _text(path), max_points)[0]


def read_mesh(path: Path, *, max_points: int) -> Mesh:
    """Read the vertices and faces, and triangulate polygons."""
    text = _text(path)
    frame, count = _vertices(path, text, max_points)
    sizes, corners = parse_ragged(_after(b"f", re.sub(rb"/\S*", b"", text)), np.int64)
    if (corners < 0).any():  # These count back from the last vertex before the face.
        is_vertex = np.array(re.findall(rb"\n[ \t]*([vf])[ \t]", text)) == b"v"
        before = np.repeat(is_vertex.cumsum()[~is_vertex], sizes)
        corners = np.where(corners < 0, corners + before + 1, corners)
    mesh = bodies.to_mesh(frame, count, sizes, corners - 1, {})
    keywords = [
        word for word in (b"vt", b"vn", b"usemtl", b"l") if word in text and _after(word, text)
    ]
    parts = {
        "textures": b"vt" in keywords,
        "materials": b"usemtl" in keywords,
        "lines": b"l" in keywords,
        "normals of corners": b"vn" in keywords and "normals" not in frame.attrs,
    }
    bodies.warn_dropped(path, parts | bodies.odd_faces(sizes))
    return mesh


def write(file: BinaryIO, path: Path, frame: Frame) -> None:
    """Write the points as vertices, with any colours and normals."""
    attrs = cols.held(frame.attrs, "OBJ", {"colors": (3,), "normals": (3,)})
    colors = cols.unit_colors(attrs["colors"]).T if "colors" in attrs else ()
    lines = [
        f"# {len(frame)} vertices",
        *comments.format_info("# ", frame, ["crs_wkt"]),
        "",
    ]
    file.write("\n".join(lines).encode())
    write_rows(file, [*cols.to_numpy(frame.points).T, *colors], prefix="v ")
    if "normals" in attrs:
        write_rows(file, [*attrs["normals"].T], prefix="vn ")


def write_mesh(file: BinaryIO, path: Path, mesh: Mesh) -> None:
    """Write the vertices and then the faces."""
    cols.held(mesh.face_attrs, "A face of OBJ", {})
    write(file, path, mesh.to_frame())
    write_rows(faces := BytesIO(), [*cols.to_numpy(mesh.faces).T + 1], prefix="f ")
    text = faces.getvalue()
    file.write(re.sub(rb"(\d+)", rb"\1//\1", text) if "normals" in mesh.attrs else text)


def _text(path: Path) -> bytes:
    """Read the file with a newline before each line. It stays bytes: names are in any encoding."""
    text = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    return b"\n" + text.replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\\\n", b" ")


def _after(keyword: bytes, text: bytes) -> list[bytes]:
    """Find what follows `keyword` in the lines that begin with it."""
    return re.findall(rb"\n[ \t]*" + keyword + rb"[ \t]([^\n#]*)", text)


def _vertices(path: Path, text: bytes, max_points: int) -> tuple[Frame, int]:
    """Make the frame of the finite vertices, and count them all."""
    lines = _after(b"v", text)
    check_count(len(lines), max_points)
    if stated := re.match(rb"\n# (\d+) vertices(?:\n# streamgeo .*)*(?:\nv |\s*$)", text):
        if int(stated[1]) > len(lines):
            raise ValueError(f"it claims {int(stated[1])} vertices, but has {len(lines)}")
    elif not lines:
        raise ValueError("it has no vertices")
    sizes, values = parse_ragged(lines)
    # Objects of one file may differ in having colours, but a last vertex alone was cut short.
    if (sizes < 3).any() or (len(sizes) > 2 and sizes[-1] < sizes[:-1].min()):
        raise ValueError("a vertex has too few numbers")
    starts, attrs = sizes.cumsum() - sizes, {}
    if len(sizes) and sizes.min() >= 6:
        attrs["colors"] = cols.as_colors(bodies.pick(values, starts + 3, 3))
    elif (sizes >= 6).any():
        warnings.warn(f"{path}: left out the colours, which only some vertices have.", stacklevel=5)
    # Normals belong to the corners of faces, and to vertices only where the two are numbered alike.
    normals = _after(b"vn", text) if b"vn" in text else []
    if 0 < len(normals) == len(lines) and not (b"/" in text and _UNLIKE.search(text)):
        attrs["normals"] = parse_ragged(normals)[1].reshape(-1, 3)
    info = comments.find_info(map(bytes.decode, re.findall(rb"\n(# streamgeo .*)", text)))
    return cols.adopt(bodies.pick(values, starts, 3), attrs, info=info), len(lines)
