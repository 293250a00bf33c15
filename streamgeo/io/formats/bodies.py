"""What PLY, PCD, OFF and OBJ files share: headers, binary records and polygons."""

import os
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh
from streamgeo.io.formats import columns as cols
from streamgeo.io.formats import pieces

# Words are kept in the header, and each point may have its own.
_MAX_HEADER = 2**26
_MAX_LINE = 2**16


class Outline(NamedTuple):
    """What a file's header says: a frame with none of its `total` points, and any (2, 3) bounds."""

    frame: Frame
    total: int
    bounds: NDArray[Any] | None = None


def read_header(file: BinaryIO, is_last: Callable[[str], bool]) -> list[str]:
    """Read the lines up to the one that `is_last`, stripped."""
    lines, room = list[str](), _MAX_HEADER
    while not lines or not is_last(lines[-1]):
        line = file.readline(_MAX_LINE)
        room -= max(len(line), 256)
        if not line or room < 0:
            raise ValueError("its header does not end")
        lines.append(line.decode("utf-8", "replace").removeprefix("\N{BOM}").strip())
    return lines


def bytes_left(file: BinaryIO) -> int:
    """Count the bytes after the file's position."""
    return os.fstat(file.fileno()).st_size - file.tell()


def check_room(file: BinaryIO, size: int) -> None:
    """Refuse a claim of `size` bytes that the rest of the file cannot hold."""
    if not 0 <= size <= bytes_left(file):
        raise ValueError(f"its header claims {size:,} bytes, but {bytes_left(file):,} are left")


def check_lines(file: BinaryIO, count: int) -> None:
    """Refuse a claim of `count` lines from here on, if the file stops mid-line and has fewer."""
    start = file.tell()
    file.seek(-1, os.SEEK_END)
    if file.read(1) not in b"\r\n":
        file.seek(start)
        if (found := sum(1 for _ in file)) < count:
            raise ValueError(f"its header claims {count:,} rows, but it has {found:,}")
    file.seek(start)


def read_columns(file: BinaryIO, row: np.dtype[Any], count: int) -> cols.Columns:
    """Read `count` binary records of the structured type `row`, into a column for each field."""
    check_room(file, count * row.itemsize)

    def read(rows: slice) -> cols.Columns:
        records = np.empty(rows.stop - rows.start, row)
        if file.readinto(records.view(np.uint8)) != records.nbytes:  # type: ignore[attr-defined]
            raise ValueError("it was cut short while being read")
        return cols.from_records(records)

    return cols.gathered(map(read, pieces.slices(count, "Reading")), count)


def to_mesh(
    vertices: Frame, count: int, sizes: Any, corners: Any, face_attrs: cols.Columns
) -> Mesh:
    """Make a mesh of polygons of `sizes` corners each, listed in a row, split into fans.

    Args:
        count: How many vertices the file has. The frame lacks any that are not finite.
    """
    sizes, corners = np.asarray(sizes, np.int64), cols.lossless(np.asarray(corners), np.int64)
    if corners is None:
        raise ValueError("a face has a corner that is not a whole number")
    if len(vertices) != count:
        raise ValueError("its vertices hold NaN or infinity")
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


def warn_dropped(path: Path, parts: Mapping[str, Any]) -> None:
    """Warn of those `parts` of a mesh file that are there, since a mesh does not hold them."""
    if found := [name for name, is_there in parts.items() if is_there]:
        warnings.warn(f"{path} has what a mesh does not keep: {'; '.join(found)}.", stacklevel=5)


def odd_faces(sizes: Any) -> dict[str, Any]:
    """Name the faces that are not triangles, for `warn_dropped`."""
    sizes = np.asarray(sizes)
    return {
        "polygons, which become triangles": (sizes > 3).any(),
        "faces of fewer than three corners": (sizes < 3).any(),
    }


def pick(values: NDArray[Any], starts: NDArray[Any], width: int) -> NDArray[Any]:
    """Gather (N, width) from the runs of `values` that begin at (N,) `starts`."""
    return values[starts[:, None] + np.arange(width)]
