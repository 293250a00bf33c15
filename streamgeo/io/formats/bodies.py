"""What PLY, PCD, OFF, OBJ and text files share: headers, rows of numbers, and polygons."""

import os
import re
from collections.abc import Callable, Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from streamgeo.core.errors import InputError
from streamgeo.core.mesh import Mesh
from streamgeo.io.formats import columns as cols

_MAX_HEADER = 2**20
_ROWS_A_WRITE = 65536
# Fewer rows than this are not worth loading numba for.
_LARGE = 20_000


def read_header(file: BinaryIO, is_last: Callable[[str], bool]) -> list[str]:
    """The lines up to the one that `is_last`, stripped."""
    lines: list[str] = []
    while not lines or not is_last(lines[-1]):
        line = file.readline(_MAX_HEADER)
        if not line or file.tell() > _MAX_HEADER:
            raise ValueError("its header does not end")
        lines.append(line.decode("utf-8-sig", "replace").strip())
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


def read_lines(file: BinaryIO) -> list[str]:
    """The rest of a text file, without blank lines."""
    text = file.read().decode("utf-8-sig", "replace")
    check_ending(text)
    return filled_lines(text)


def filled_lines(text: str) -> list[str]:
    return list(filter(str.strip, text.split("\n")))


def check_ending(text: str) -> None:
    """Refuse text that stops inside a number, where the lines before it show how long it was."""
    if text[-1:].isspace():
        return
    endings = (re.search(r"(?:[.,](\d*))?$", line.rstrip()[-30:]) for line in _tail(text))
    *before, last = [len(match[1] or "") for match in endings if match] or [0]
    if len(before) >= 5 and last < 2 * min(before) - max(before) and min(before) > 1:
        raise ValueError("it stops in the middle of a number (if not, end its last line)")


def parse_records(lines: Sequence[str], dtype: np.dtype[Any], count: int) -> NDArray[Any]:
    """`count` rows of numbers with spaces between."""
    if len(lines) != count:
        raise ValueError(f"its header claims {count:,} rows, but it has {len(lines):,}")
    records = np.empty(count, dtype)
    fields = [
        part[:, None] if part.ndim == 1 else part
        for part in map(records.__getitem__, dtype.names or ())
    ]
    columns = [column for field in fields for column in field.T]
    table = _parse_large(lines, len(columns))
    if table is not None:
        with np.errstate(invalid="ignore"):
            for column, values in zip(columns, table.T, strict=True):
                column[:] = values
        pairs = zip(columns, table.T, strict=True)
        if all(part.dtype.kind == "f" or np.array_equal(part, values) for part, values in pairs):
            return records
    return np.loadtxt(lines, dtype, comments=None, ndmin=1) if count else records


def parse_table(lines: Sequence[str], dtype: Any = np.float64) -> NDArray[Any]:
    """(N, C) from one or more rows of numbers with spaces between."""
    table = _parse_large(lines, len(lines[0].split()))
    if table is not None and (dtype == np.float64 or (table == table.round()).all()):
        return table.astype(dtype, copy=False)
    return np.loadtxt(lines, dtype, ndmin=2)


def write_rows(
    file: BinaryIO, columns: Sequence[NDArray[Any]], *, delimiter: str = " ", prefix: str = ""
) -> None:
    """A line a row, with the digits that it takes to read each value back exactly."""
    specs = {"float32": "%.9g", "float16": "%r", "float64": "%r"}
    line = prefix + delimiter.join(specs.get(part.dtype.name, "%d") for part in columns) + "\n"
    for start in range(0, len(columns[0]), _ROWS_A_WRITE):
        rows = zip(*(part[start : start + _ROWS_A_WRITE].tolist() for part in columns), strict=True)
        file.write("".join(map(line.__mod__, rows)).encode())


def to_mesh(vertices: NDArray[Any], sizes: Any, corners: Any) -> Mesh:
    """The mesh of polygons of `sizes` corners each, listed in a row, split into fans."""
    sizes, corners = np.asarray(sizes, np.int64), np.asarray(corners, np.int64)
    if sizes.sum() != len(corners):
        raise ValueError("a face has fewer corners than it claims")
    if (sizes != 3).any():
        triangles = np.maximum(sizes - 2, 0)
        first = np.repeat(sizes.cumsum() - sizes, triangles)
        turn = np.arange(len(first)) - np.repeat(triangles.cumsum() - triangles, triangles)
        corners = corners[cols.stack([first, first + turn + 1, first + turn + 2])]
    try:
        return Mesh(vertices, corners.reshape(-1, 3))
    except InputError as error:
        raise ValueError(str(error)) from error


def parse_polygons(lines: Sequence[str], skip: int = 0) -> tuple[Any, Any]:
    """Sizes and corners from lines that give, after `skip` values, a count and so many corners."""
    try:
        table = parse_table(lines, np.int64)[:, skip:] if lines else np.zeros((0, 1))
        if (table[:, 0] == table[:1, 0]).all():
            return table[:, 0], table[:, 1 : 1 + int(table[:1, 0].sum())].ravel()
    except ValueError:
        pass  # The polygons differ in size, or have colours.
    rows = [line.split()[skip:] for line in lines]
    sizes = [int(row[0]) for row in rows]
    return sizes, [int(c) for row, size in zip(rows, sizes, strict=True) for c in row[1 : 1 + size]]


def _parse_large(lines: Sequence[str], width: int) -> NDArray[Any] | None:
    if len(lines) < _LARGE:
        return None
    from streamgeo.io.formats import decimals

    text = np.frombuffer("\n".join([*lines, ""]).encode(), np.uint8)
    if len(lines) * width > len(text):
        return None
    table = np.empty((len(lines), width))
    return table if decimals.fill(text, table) else None


def _tail(text: str) -> list[str]:
    """The last lines that are laid out as the very last is."""
    lines = text[-4096:].splitlines()[1:][-20:]
    return [line for line in lines if len(line.split()) == len(lines[-1].split())]
