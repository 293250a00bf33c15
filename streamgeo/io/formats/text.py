"""XYZ, PTS, CSV and TXT."""

import re
from collections.abc import Sequence
from contextlib import suppress
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from streamgeo.core import options
from streamgeo.core.disk import check_count
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.io.formats import columns as cols
from streamgeo.io.formats import dialects
from streamgeo.io.formats.rows import Rows, as_whole, plain_text, write_rows

# The columns after x, y, z in the formats that fix them.
_FIXED = {
    (".pts", 7): ("intensity", *cols.COLORS),
    (".xyzn", 6): cols.NORMALS,
    (".xyzrgb", 6): cols.COLORS,
}
_HELD: dict[str, dict[str, tuple[int, ...]]] = {
    ".pts": {"intensity": (), "colors": (3,)},
    ".xyzn": {"normals": (3,)},
    ".xyzrgb": {"colors": (3,)},
}
_MISSING = ("", "na", "n/a", "#n/a", "null", "none")


def read(
    path: Path, *, max_points: int, columns: Sequence[str] | None = None, decimal: str | None = None
) -> Frame:
    options.choice("decimal", decimal, (None, ".", ","))
    text = plain_text(path.read_bytes())
    if b"\0" in text:
        raise ValueError("it has zero bytes, so it is not UTF-8 text (save it as UTF-8)")
    dialect = dialects.sniff(map(_decoded, BytesIO(text)), columns)
    rows = Rows.of(text, sum(map(len, islice(BytesIO(text), dialect.first))))
    check_count(max(dialect.count or 0, len(rows) - dialects.MAX_PREAMBLE), max_points)
    names = list(columns or dialect.names or ())
    values = _parse_quickly(rows, dialect.delimiter, decimal, names or cols.XYZ)
    if values is None or (names and len(names) != len(values)):
        values = _parse_by_cell(_decoded(text).split("\n"), dialect, decimal, len(names))
    count = len(values[0])
    check_count(count, max_points)
    if dialect.count not in (None, count):
        raise ValueError(f"its count line says {dialect.count:,} points, but it has {count:,}")
    if not names and len(values) == 3:
        names = [*cols.XYZ]
    elif not names:
        numbers = [np.full(count, 0.5) if part.dtype.kind == "T" else part for part in values]
        fixed = _FIXED.get((path.suffix.lower(), len(values)))
        names = [*cols.XYZ, *fixed] if fixed else cols.name_extras(cols.stack(numbers))
    named, categories = {}, {}
    for number, (name, part) in enumerate(zip(names, values, strict=False)):
        name = name if name and name not in named else f"column_{number}"
        if name.lower() in cols.XYZ:
            if part.dtype.kind == "T":
                raise ValueError(
                    f"its {name} has {part[0]!r:.40}, not plain numbers without spaces"
                )
            part, scale = part.astype(np.float64, copy=False), dialect.scales.get(name, 1.0)
            part = part if scale == 1 else part * scale
        elif part.dtype.kind == "T":
            words, part = np.unique(part, return_inverse=True)
            categories[name] = words.tolist()
        elif not names[number] and np.isnan(part).all():
            continue
        named[name] = part
    return cols.to_frame(named, info={"categories": categories} if categories else {})


def write(file: BinaryIO, path: Path, frame: Frame) -> None:
    suffix = path.suffix.lower()
    delimiter = {".csv": ",", ".tsv": "\t"}.get(suffix, " ")
    if suffix in _HELD:
        attrs = cols.held(frame, suffix, _HELD[suffix])
        if suffix != ".pts" and not attrs:
            raise InputError(f"{suffix} needs {next(iter(_HELD[suffix]))}. Write it as .xyz.")
        if "colors" in attrs:
            colors = cols.byte_colors(attrs["colors"])
            attrs["colors"] = colors if suffix == ".pts" else colors / 255
        parts = [cols.to_numpy(frame.points), *(attrs[n] for n in _HELD[suffix] if n in attrs)]
        columns = [column for part in parts for column in np.atleast_2d(part.T)]
        header = f"{len(frame)}\n" if suffix == ".pts" or not len(frame) else ""
    else:
        named, _ = cols.from_frame(frame, narrow=False)
        columns, header = list(named.values()), delimiter.join(named) + "\n"
        if delimiter == " ":
            header = f"# {header}" if frame.attrs or not len(frame) else ""
    file.write(header.encode())
    write_rows(file, columns, delimiter=delimiter)


def _decoded(text: bytes) -> str:
    return text.decode("utf-8", "replace").replace("\N{MINUS SIGN}", "-").removesuffix("\n")


def _parse_quickly(
    rows: Rows, delimiter: str | None, decimal: str | None, names: Sequence[str]
) -> list[NDArray[Any]] | None:
    """The columns of an even table of numbers; None for anything else."""
    if not rows:
        return None
    start = int(rows.starts[0])
    # Rows start past their blanks, and here a tab would have marked an empty cell.
    if delimiter == "\t" and re.search(rb"\n *\t", b"\n" + rows.text):
        return None
    [line] = rows[:1]
    if delimiter != "," and decimal != "." and "," in line:
        if rows.text.find(b".", start) >= 0:
            return None
        rows = Rows(rows.text.replace(b",", b"."), rows.starts)
    elif decimal == ",":
        return None
    first = dialects.split(line, delimiter)
    axes = {number for number, name in enumerate(names) if name.lower() in cols.XYZ}
    whole = [n not in axes and cell.lstrip("+-").isdecimal() for n, cell in enumerate(first)]
    # A column that starts with a whole number may not go on so. Long ones must stay exact.
    long = [kind and len(cell) > 15 for kind, cell in zip(whole, first, strict=True)]
    table = rows.plain_table(len(first), delimiter or " ")
    for kinds in dict.fromkeys(map(tuple, (whole, long))):
        if table is not None:
            pairs = zip(table.T, kinds, strict=True)
            parts: list[Any] = [as_whole(part, np.int64) if kind else part for part, kind in pairs]
            if all(part is not None for part in parts):
                return parts
        row = np.dtype([("", np.int64 if kind else np.float64) for kind in kinds])
        with suppress(ValueError):
            records = np.loadtxt(rows, row, "#", delimiter, ndmin=1, quotechar='"')
            return list(cols.from_records(records).values())
    return None


def _parse_by_cell(
    lines: list[str], dialect: dialects.Dialect, decimal: str | None, width: int
) -> list[NDArray[Any]]:
    """The columns of a table with gaps, words or stray lines, or an error that names the line."""
    rows = {}
    for number, line in enumerate(lines[dialect.first :], dialect.first + 1):
        cells = dialects.split(line, dialect.delimiter)
        if not any(cells) or line.lstrip().startswith(dialects.COMMENTS):
            continue
        if dialect.count is not None and len(cells) == 1 and cells[0].isdecimal():
            dialect.count += int(cells[0])  # A PTS file may hold several scans.
            continue
        width = width or max(n + 1 for n, cell in enumerate(cells) if cell)
        if len(cells) < width or any(cells[width:]):
            raise ValueError(f"line {number}, {line!r:.80}, does not have {width} columns")
        rows[number] = cells[:width]
    if decimal is None:
        numbers = (cell for cells in rows.values() for cell in cells if dialects.is_number(cell))
        marks = {mark for cell in numbers for mark in ".," if mark in cell}
        decimal = "," if marks == {","} else "."
    return [
        _parse_column({number: cells[n] for number, cells in rows.items()}, decimal)
        for n in range(width or 3)
    ]


def _parse_column(cells: dict[int, str], decimal: str) -> NDArray[Any]:
    given = [cell for cell in cells.values() if cell.lower() not in _MISSING]
    if given and not any(map(dialects.is_number, given)):
        return np.array(list(cells.values()), np.dtypes.StringDType())
    with suppress(ValueError, OverflowError):
        return np.array(list(map(int, cells.values())), np.int64)
    values = []
    for number, cell in cells.items():
        try:
            plain = cell.replace(".", "?").replace(",", ".") if decimal == "," else cell
            values.append(np.nan if cell.lower() in _MISSING else float(plain))
        except ValueError:
            raise ValueError(
                f"line {number} has {cell!r:.40}, which is not a number with {decimal!r} for its "
                "decimal mark and no thousands separator"
            ) from None
    return np.array(values)
