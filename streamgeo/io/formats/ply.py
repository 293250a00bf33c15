"""PLY, in ASCII and both byte orders."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from streamgeo.core import options
from streamgeo.core.disk import check_count
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh
from streamgeo.io.formats import bodies, comments, rows
from streamgeo.io.formats import columns as cols

_TYPES = {
    "char": "int8",
    "uchar": "uint8",
    "short": "int16",
    "ushort": "uint16",
    "int": "int32",
    "uint": "uint32",
    "float": "float32",
    "double": "float64",
}
_TYPE_NAMES = {dtype: name for name, dtype in _TYPES.items()}
_DTYPES = {
    name: np.dtype(_TYPES.get(name, name))
    for name in (*_TYPES, *_TYPE_NAMES, "int64", "uint64", "float16", "half")
}
_ORDERS: dict[str, Any] = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_CORNERS = ("vertex_indices", "vertex_index")


@dataclass
class _Element:
    """`count` rows of properties. `lists` has the type of the length of each that is a list."""

    name: str
    count: int
    types: dict[str, np.dtype[Any]] = field(default_factory=dict)
    lists: dict[str, np.dtype[Any]] = field(default_factory=dict)

    @property
    def least_bytes(self) -> int:
        """The size of a binary row whose lists are empty."""
        return sum(dtype.itemsize for dtype in (self.types | self.lists).values())


# An element's plain properties, and the sizes and joined values of each list.
_Body = tuple[cols.Columns, dict[str, tuple[Any, Any]]]


def read(path: Path, *, max_points: int) -> Frame:
    """Read the vertex element as a frame."""
    return _read(path, max_points)[0]


def outline(path: Path) -> bodies.Outline:
    """Read the header alone."""
    with path.open("rb") as file:
        header, _, elements = _read_header(file)
    if (vertex := next((each for each in elements if each.name == "vertex"), None)) is None:
        raise ValueError("it has no vertex element")
    plain = {name: np.zeros(0, t) for name, t in vertex.types.items() if name not in vertex.lists}
    return bodies.Outline(_to_frame(plain, header), vertex.count)


def has_faces(path: Path) -> bool:
    """Tell from the header whether there are any."""
    with path.open("rb") as file:
        return any(each.name == "face" and each.count > 0 for each in _read_header(file)[2])


def read_mesh(path: Path, *, max_points: int) -> Mesh:
    """Read the vertex and face elements, and triangulate polygons."""
    frame, elements, header = _read(path, max_points)
    (vertices, vertex_lists), (faces, lists) = (
        elements.pop("vertex"),
        elements.pop("face", ({}, {})),
    )
    sizes, corners = next((lists.pop(name) for name in _CORNERS if name in lists), ([], []))
    face_attrs = cols.to_attrs(faces, comments.find(header, "face"))[0]
    mesh = bodies.to_mesh(frame, len(next(iter(vertices.values()))), sizes, corners, face_attrs)
    others = [*elements, *vertex_lists, *lists]
    is_textured = any(line.lower().startswith("comment texturefile") for line in header)
    parts = {"textures": is_textured, ", ".join(others): others, **bodies.odd_faces(sizes)}
    bodies.warn_dropped(path, parts)
    return mesh


def write(file: BinaryIO, path: Path, frame: Frame, *, encoding: str = "binary") -> None:
    """Write the points and all attributes as the vertex element."""
    _write(file, frame, None, encoding)


def write_mesh(file: BinaryIO, path: Path, mesh: Mesh, *, encoding: str = "binary") -> None:
    """Write the vertex and face elements, with all attributes."""
    _write(file, mesh.to_frame(), mesh, encoding)


def _read(path: Path, max_points: int) -> tuple[Frame, dict[str, _Body], list[str]]:
    """Read the frame of the vertices, the elements by name, and the header's lines."""
    found: dict[str, _Body]
    with path.open("rb") as file:
        header, encoding, elements = _read_header(file)
        for element in elements:
            if element.name == "vertex":
                check_count(element.count, max_points)
        elements = [each for each in elements if each.count or each.name == "vertex"]
        if encoding == "ascii" and len(elements) == 1 and not (only := elements[0]).lists:
            row = np.dtype(list(only.types.items()))
            found = {only.name: (rows.read_columns(file, len(header), row, only.count), {})}
        elif encoding == "ascii":
            found = dict(_parse_text(rows.lines_of(file.read()), elements))
        else:
            found = {element.name: _read_binary(file, element) for element in elements}
            if file.read(16).strip():
                raise ValueError("it holds more than its header says")
    if "vertex" not in found:
        raise ValueError("it has no vertex element")
    return _to_frame(found["vertex"][0], header), found, header


def _to_frame(columns: cols.Columns, header: list[str]) -> Frame:
    return cols.to_frame(columns, comments.find(header, "attribute"), comments.find_info(header))


def _read_header(file: BinaryIO) -> tuple[list[str], str, list[_Element]]:
    """Read the header's lines, the encoding and the elements, which the file must have room for."""
    header = bodies.read_header(file, "end_header".__eq__)
    encoding, elements = _parse_header(header)
    for element in elements:
        bodies.check_room(file, element.count)
    if encoding == "ascii":
        bodies.check_lines(file, sum(element.count for element in elements))
    else:
        bodies.check_room(file, sum(each.count * each.least_bytes for each in elements))
    return header, encoding, elements


def _parse_header(lines: list[str]) -> tuple[str, list[_Element]]:
    if lines[0].lower() != "ply":
        raise ValueError('it does not start with "ply"')
    encoding, elements = "", []

    def dtype(name: str) -> np.dtype[Any]:
        if name not in _DTYPES:
            raise ValueError(f"its header has the type {name!r:.40}")
        return _DTYPES[name].newbyteorder(_ORDERS[encoding])

    for line in lines[1:-1]:
        match line.split():
            case ["format", name, _] if name in _ORDERS:
                encoding = name
            case ["element", name, count]:
                elements.append(_Element(name, int(count)))
            case ["property", "list", length, kind, name]:
                elements[-1].types[name], elements[-1].lists[name] = dtype(kind), dtype(length)
            case ["property", kind, name] if name not in elements[-1].types:
                # Writers put 0 to 255 in colours that they declare as char.
                elements[-1].types[name] = dtype(
                    "uchar" if kind == "char" and name in cols.COLORS else kind
                )
            case ["format" | "element" | "property", *_]:
                raise ValueError(f"its header has the line {line!r}")
    return encoding, elements


def _parse_text(lines: list[bytes], elements: list[_Element]) -> Iterator[tuple[str, _Body]]:
    claimed = sum(element.count for element in elements)
    if claimed != len(lines):
        raise ValueError(f"its header claims {claimed:,} rows, but it has {len(lines):,}")
    start = 0
    for element in elements:
        own, start = lines[start : start + element.count], start + element.count
        is_used = element.name in ("vertex", "face")
        yield element.name, _parse_element(own, element) if is_used else ({}, {})


def _parse_element(lines: list[bytes], element: _Element) -> _Body:
    def taker() -> Any:
        words = chain.from_iterable(map(bytes.split, lines))
        return lambda _: float(next(words, b"a missing value"))

    row = _first_row(element, taker())
    try:
        body = _split_lists(rows.parse_columns(lines, row), element)
    except ValueError:
        if not element.lists:
            raise
        body = None
    return body or _walk(element, taker())


def _read_binary(file: BinaryIO, element: _Element) -> _Body:
    start = file.tell()

    def take(dtype: np.dtype[Any]) -> Any:
        order = dtype.byteorder.replace("|", "=")
        return struct.unpack(order + dtype.char, file.read(dtype.itemsize))[0]

    row = _first_row(element, take)
    file.seek(start)
    if not element.lists or element.count * row.itemsize <= bodies.bytes_left(file):
        columns = bodies.read_columns(file, row, element.count)
        if body := _split_lists(columns, element):
            return body
    file.seek(start)
    return _walk(element, take)


def _first_row(element: _Element, take: Any) -> np.dtype[Any]:
    """Give the first row's type. In most files all lists are as long, and all rows one array."""
    first = _walk(element, take, min(element.count, 1))[1] if element.lists else {}
    layout: list[Any] = []
    for name, dtype in element.types.items():
        if name in first:
            layout += [(f"{name} length", element.lists[name]), (name, dtype, first[name][1].shape)]
        else:
            layout.append((name, dtype))
    return np.dtype(layout)


def _split_lists(columns: cols.Columns, element: _Element) -> _Body | None:
    """Part the lists from the other columns; None if any is not as long as the first row's."""
    lists = {name: (columns.pop(f"{name} length"), columns.pop(name)) for name in element.lists}
    if any((sizes != values.shape[1]).any() for sizes, values in lists.values()):
        return None
    return columns, {name: (sizes, values.ravel()) for name, (sizes, values) in lists.items()}


def _walk(element: _Element, take: Any, count: int | None = None) -> _Body:
    """Read rows a value at a time, where `take(dtype)` gives the next."""
    values: dict[str, list[Any]] = {name: [] for name in element.types}
    sizes: dict[str, list[int]] = {name: [] for name in element.lists}
    for _ in range(element.count if count is None else count):
        for name, dtype in element.types.items():
            length = 1
            if name in sizes:
                length = int(take(element.lists[name]))
                sizes[name].append(length)
            values[name] += [take(dtype) for _ in range(length)]
    columns = {n: rows.as_declared(n, np.array(values[n]), t) for n, t in element.types.items()}
    return columns, {name: (sizes[name], columns.pop(name)) for name in sizes}


def _write(file: BinaryIO, frame: Frame, mesh: Mesh | None, encoding: str) -> None:
    def properties(columns: cols.Columns) -> list[str]:
        return [f"property {_TYPE_NAMES[part.dtype.name]} {name}" for name, part in columns.items()]

    text = options.choice("encoding", encoding, ("binary", "ascii")) == "ascii"
    columns, notes = cols.from_frame(frame)
    header = ["ply", f"format {'ascii' if text else 'binary_little_endian'} 1.0"]
    header += comments.format_comments("comment ", "attribute", notes) + comments.format_info(
        "comment ", frame
    )
    layout, tables = [f"element vertex {len(frame)}", *properties(columns)], [columns]
    if mesh is not None:
        faces = cols.to_numpy(mesh.faces).astype(np.int32)
        columns, notes = cols.from_attrs(mesh.face_attrs, {}, reserved=_CORNERS)
        header += comments.format_comments("comment ", "face", notes)
        layout += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
        layout += properties(columns)
        lists = np.full(len(faces), 3, np.uint8), *faces.T
        tables.append({f"list {n}": part for n, part in enumerate(lists)} | columns)
    file.write("\n".join([*header, *layout, "end_header\n"]).encode())
    for table in tables:
        if text:
            rows.write_rows(file, list(table.values()))
        else:
            cols.write_records(file, table)
