"""Lines of numbers in text: NumPy parses them, and `decimals` writes them."""

import codecs
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from streamgeo.io.formats import columns as cols
from streamgeo.io.formats import pieces

_VALUES_A_WRITE = 2**16
# Metres that a coordinate may lose to float32.
_NEGLIGIBLE = 1e-4


def lines_of(data: bytes) -> list[bytes]:
    """Split `data` into its lines that are not blank."""
    return list(filter(bytes.strip, data.removeprefix(codecs.BOM_UTF8).splitlines()))


def parse_columns(lines: Sequence[bytes], row: np.dtype[Any]) -> cols.Columns:
    """Parse a line for each record of the structured type `row`, into a column for each field."""
    return _columns([lines], row, len(lines)) if lines else cols.from_records(np.zeros(0, row))


def read_columns(file: BinaryIO, header: int, row: np.dtype[Any], count: int) -> cols.Columns:
    """Do `parse_columns` for the `count` lines that end a file, after its `header` lines."""
    lines = filter(bytes.strip, file)
    if count > pieces.ROWS:
        batches = (list(islice(lines, pieces.ROWS)) for _ in pieces.slices(count + 1, "Reading"))
        return _columns(filter(None, batches), row, count)
    if not any(lines):
        return cols.gathered([parse_columns([], row)], count)
    # NumPy is quickest when it reads the file itself.
    return _columns([Path(file.name)], row, count, skiprows=header)


def _columns(sources: Iterable[Any], row: np.dtype[Any], count: int, **where: Any) -> cols.Columns:
    types = {name: row[name].base for name in row.names or ()}
    # Writers put "255.0" among whole numbers, and more digits in a float32 than it holds.
    wide = [(name, t if t.itemsize == 8 else "f8", row[name].shape) for name, t in types.items()]

    def declared(columns: cols.Columns, *, axes: bool) -> cols.Columns:
        names = [name for name in types if (name.lower() in cols.XYZ) == axes]
        return columns | {name: as_declared(name, columns[name], types[name]) for name in names}

    tables = (np.loadtxt(one, wide, None, ndmin=1, encoding="latin-1", **where) for one in sources)
    parts = (declared(cols.from_records(table), axes=False) for table in tables)
    # One coordinate with more digits keeps all of them wide, so those are judged together.
    return declared(cols.gathered(parts, count), axes=True)


def parse_ragged(lines: Sequence[bytes], dtype: Any = float) -> tuple[NDArray[Any], NDArray[Any]]:
    """Parse lines of any lengths into each one's count of numbers, and all those in a row."""
    with suppress(ValueError):  # The lines differ in length.
        table = np.loadtxt(lines, dtype, comments=None, ndmin=2) if lines else np.zeros((0, 0))
        if len(table) == len(lines):
            return np.full(len(table), table.shape[1]), table.ravel()
    sizes = np.fromiter(map(len, map(bytes.split, lines)), np.int64, len(lines))
    return sizes, np.array(b" ".join(lines).split(), dtype)


def as_declared(name: str, values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Cast parsed values to their declared type, except coordinates that it would round."""
    if dtype.kind != "f":
        if (whole := cols.lossless(values, dtype)) is None:
            raise ValueError(f"its {name} has values that are not {dtype.name}")
        return whole
    with np.errstate(all="ignore"):
        cast = values.astype(dtype, copy=False)
        if name.lower() not in cols.XYZ or cast is values:
            return cast
        parts = pieces.slices(len(cast))
        return values if any(_is_rounded(values[rows], cast[rows]) for rows in parts) else cast


def _is_rounded(values: NDArray[Any], cast: NDArray[Any]) -> bool:
    if abs(cast).max(initial=0) * np.finfo(cast.dtype).eps / 2 < _NEGLIGIBLE:
        return False
    rounded = (errors := abs(cast - values)) > _NEGLIGIBLE
    # A float32 that was written with nine digits is within half of the last.
    digit = 10 ** (np.floor(np.log10(abs(values[rounded]))) - 8)
    return bool((errors[rounded] > 0.501 * digit).any())


def write_rows(
    file: BinaryIO, columns: Sequence[NDArray[Any]], *, delimiter: str = " ", prefix: str = ""
) -> None:
    """Write (N,) columns as N lines, with enough digits to read each value back exactly."""
    from streamgeo.io.formats import decimals  # Loads numba, which reading does not need.

    by_kind = {"f": decimals.DOUBLE, "u": decimals.UNSIGNED}
    kinds = [
        decimals.SINGLE
        if part.dtype == np.float32
        else by_kind.get(part.dtype.kind, decimals.SIGNED)
        for part in columns
    ]
    layout = np.array(kinds), np.frombuffer(prefix.encode(), np.uint8), ord(delimiter)
    step = max(min(_VALUES_A_WRITE // len(columns), len(columns[0])), 1)
    words = np.empty((step, len(columns)), np.uint64)
    text = np.empty(step * (len(prefix) + len(columns) * decimals.MAX_WIDTH), np.uint8)
    for rows in pieces.slices(len(columns[0]), "Writing"):
        for start in range(rows.start, rows.stop, step):
            piece = words[: rows.stop - start]
            for number, part in enumerate(columns):
                wide = piece.view(np.float64 if part.dtype.kind == "f" else np.int64)
                wide[:, number] = part[start : start + len(piece)]
            file.write(text[: decimals.format_table(piece, *layout, text)].data)
