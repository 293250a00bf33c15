"""PLY, in ASCII and both byte orders."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from streamgeo.core import options
from streamgeo.core.disk import check_count
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh
from streamgeo.io.formats import bodies
from streamgeo.io.formats import columns as cols
from streamgeo.io.formats.rows import Rows, plain_text, write_rows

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


# An element's plain properties, and the sizes and joined values of each list.
_Body = tuple[cols.Columns, dict[str, tuple[Any, Any]]]


def read(path: Path, *, max_points: int) -> Frame:
    vertices, _, notes = _read(path, max_points)
    return cols.to_frame(vertices, notes)


def read_mesh(path: Path, *, max_points: int) -> Mesh:
    vertices, polygons, notes = _read(path, max_points)
    frame = cols.to_frame(vertices, notes)
    if len(frame) != len(next(iter(vertices.values()))):
        raise ValueError("its vertices hold NaN or infinity")
    return bodies.to_mesh(frame, *polygons, {})


def write(file: BinaryIO, path: Path, frame: Frame, *, encoding: str = "binary") -> None:
    columns, notes = cols.from_frame(frame)
    _write(file, columns, notes, None, encoding)


def write_mesh(file: BinaryIO, path: Path, mesh: Mesh, *, encoding: str = "binary") -> None:
    columns, notes = cols.from_frame(mesh.to_frame())
    _write(file, columns, notes, cols.to_numpy(mesh.faces).astype(np.int32), encoding)


def _read(path: Path, max_points: int) -> tuple[cols.Columns, tuple[Any, Any], list[str]]:
    """The vertices' columns, the faces' sizes and corners, and the notes."""
    with path.open("rb") as file:
        header = bodies.read_header(file, "end_header".__eq__)
        encoding, elements = _parse_header(header)
        for element in elements:
            bodies.check_room(file, element.count)
            if element.name == "vertex":
                check_count(element.count, max_points)
        if encoding == "ascii":
            found = dict(_parse_text(Rows.of(plain_text(file.read())), elements))
        else:
            found = {element.name: _read_binary(file, element) for element in elements}
            if file.read(16).strip():
                raise ValueError("it holds more than its header says")
    if "vertex" not in found:
        raise ValueError("it has no vertex element")
    lists = found.get("face", ({}, {}))[1]
    polygons: tuple[Any, Any] = next((lists[name] for name in _CORNERS if name in lists), ([], []))
    start = f"comment {cols.NOTE}"
    notes = [line.removeprefix(start) for line in header if line.startswith(start)]
    return found["vertex"][0], polygons, notes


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


def _parse_text(lines: Rows, elements: list[_Element]) -> Iterator[tuple[str, _Body]]:
    claimed = sum(element.count for element in elements)
    if claimed != len(lines):
        raise ValueError(f"its header claims {claimed:,} rows, but it has {len(lines):,}")
    start = 0
    for element in elements:
        rows, start = lines[start : start + element.count], start + element.count
        names, lists = list(element.types), list(element.lists)
        if element.name == "vertex" and not lists:
            records = rows.records(np.dtype([*element.types.items()]), len(rows))
            yield element.name, (cols.from_records(records), {})
        elif element.name == "face" and lists and lists[0] in _CORNERS:
            yield element.name, ({}, {lists[0]: bodies.parse_polygons(rows, names.index(lists[0]))})
        elif element.name in ("vertex", "face"):
            words = iter(" ".join(rows).split())
            yield element.name, _walk(element, lambda _, w=words: float(next(w)))


def _read_binary(file: BinaryIO, element: _Element) -> _Body:
    start = file.tell()

    def take(dtype: np.dtype[Any]) -> Any:
        order = dtype.byteorder.replace("|", "=")
        return struct.unpack(order + dtype.char, file.read(dtype.itemsize))[0]

    # Most files' lists are all as long as the first row's, and then the rows are one array.
    first = _walk(element, take, min(element.count, 1))[1] if element.lists else {}
    file.seek(start)
    lengths = {name: int(sum(sizes)) for name, (sizes, _) in first.items()}
    layout: list[Any] = []
    for name, dtype in element.types.items():
        if name in lengths:
            layout += [(f"{name} length", element.lists[name]), (name, dtype, (lengths[name],))]
        else:
            layout.append((name, dtype))
    row = np.dtype(layout)
    if not lengths or element.count * row.itemsize <= bodies.bytes_left(file):
        columns = cols.from_records(bodies.read_records(file, row, element.count))
        lists = {n: (columns.pop(f"{n} length"), columns.pop(n).ravel()) for n in lengths}
        if all((lists[name][0] == length).all() for name, length in lengths.items()):
            return columns, lists
    file.seek(start)
    return _walk(element, take)


def _walk(element: _Element, take: Any, count: int | None = None) -> _Body:
    """Rows a value at a time, where `take(dtype)` gives the next."""
    values: dict[str, list[Any]] = {name: [] for name in element.types}
    sizes: dict[str, list[int]] = {name: [] for name in element.lists}
    for _ in range(element.count if count is None else count):
        for name, dtype in element.types.items():
            length = 1
            if name in sizes:
                length = int(take(element.lists[name]))
                sizes[name].append(length)
            values[name] += [take(dtype) for _ in range(length)]
    columns = {name: np.array(values[name], dtype) for name, dtype in element.types.items()}
    return columns, {name: (sizes[name], columns.pop(name)) for name in sizes}


def _write(
    file: BinaryIO,
    columns: cols.Columns,
    notes: list[str],
    faces: NDArray[Any] | None,
    encoding: str,
) -> None:
    text = options.choice("encoding", encoding, ("binary", "ascii")) == "ascii"
    header = ["ply", f"format {'ascii' if text else 'binary_little_endian'} 1.0"]
    header += [f"comment {cols.NOTE}{note}" for note in notes]
    header.append(f"element vertex {len(columns['x'])}")
    header += [f"property {_TYPE_NAMES[part.dtype.name]} {name}" for name, part in columns.items()]
    tables = [columns]
    if faces is not None:
        header += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
        tables.append(dict(zip("nabc", [np.full(len(faces), 3, np.uint8), *faces.T], strict=True)))
    file.write("\n".join([*header, "end_header\n"]).encode())
    for table in tables:
        if text:
            write_rows(file, list(table.values()))
        else:
            file.write(cols.to_records(table).view(np.uint8).data)
