"""What PLY, PCD, OFF and OBJ files share: headers, binary records and polygons."""

import os
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh
from streamgeo.io.formats import columns as cols
from streamgeo.io.formats.rows import Rows

_MAX_HEADER = 2**20


def read_header(file: BinaryIO, is_last: Callable[[str], bool]) -> list[str]:
    """The lines up to the one that `is_last`, stripped."""
    lines, room = list[str](), _MAX_HEADER
    while not lines or not is_last(lines[-1]):
        line = file.readline(_MAX_HEADER)
        room -= len(line)
        if not line or room < 0:
            raise ValueError("its header does not end")
        lines.append(line.decode("utf-8", "replace").removeprefix("\N{BOM}").strip())
    return lines


def bytes_left(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size - file.tell()


def check_room(file: BinaryIO, size: int) -> None:
    if not 0 <= size <= bytes_left(file):
        raise ValueError(f"its header claims {size:,} bytes, but {bytes_left(file):,} are left")


def read_records(file: BinaryIO, dtype: np.dtype[Any], count: int) -> NDArray[Any]:
    check_room(file, count * dtype.itemsize)
    records = np.empty(count, dtype)
    if file.readinto(records.view(np.uint8)) != records.nbytes:  # type: ignore[attr-defined]
        raise ValueError("it was cut short while being read")
    return records


def to_mesh(vertices: Frame, sizes: Any, corners: Any, face_attrs: cols.Columns) -> Mesh:
    """Make a mesh of polygons of `sizes` corners each, listed in a row, split into fans."""
    sizes, corners = np.asarray(sizes, np.int64), np.asarray(corners, np.int64)
    if sizes.sum() != len(corners):
        raise ValueError("a face has fewer corners than it claims")
    if (sizes != 3).any():
        triangles = np.maximum(sizes - 2, 0)
        first = np.repeat(sizes.cumsum() - sizes, triangles)
        turn = np.arange(len(first)) - np.repeat(triangles.cumsum() - triangles, triangles)
        corners = corners[cols.stack([first, first + turn + 1, first + turn + 2])]
        face_attrs = {name: values.repeat(triangles, 0) for name, values in face_attrs.items()}
    try:
        parts = vertices.points, corners.reshape(-1, 3), vertices.attrs
        return Mesh(*parts, face_attrs=face_attrs, info=vertices.info)
    except InputError as error:
        raise ValueError(str(error)) from error


def parse_polygons(lines: Rows, skip: int = 0) -> tuple[Any, Any]:
    """Sizes and corners from lines that give, after `skip` values, a count and so many corners."""
    try:
        table = lines.table(np.int64)[:, skip:] if lines else np.zeros((0, 1))
        if (table[:, 0] == table[:1, 0]).all():
            return table[:, 0], table[:, 1 : 1 + int(table[:1, 0].sum())].ravel()
    except ValueError:
        pass  # The polygons differ in size, or have colours.
    rows = [line.split()[skip:] for line in lines]
    sizes = [int(row[0]) for row in rows]
    return sizes, [int(c) for row, size in zip(rows, sizes, strict=True) for c in row[1 : 1 + size]]
