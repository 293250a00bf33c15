"""XYZ, PTS, CSV and TXT."""

import json
import re
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from io import BytesIO
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from streamgeo.core import options
from streamgeo.core.disk import check_count
from streamgeo.core.errors import FormatError, InputError
from streamgeo.core.frame import Frame
from streamgeo.core.progress import progress_bar
from streamgeo.io.formats import columns as cols
from streamgeo.io.formats import comments, dialects, pieces
from streamgeo.io.formats.bodies import Outline
from streamgeo.io.formats.rows import write_rows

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
_MEASURES = {*cols.XYZ, *cols.NORMALS, *cols.COLORS, "intensity"}
# A line that may hold no point: a comment, a count, or nothing but separators.
_NON_DATA_LINE = re.compile(r'\n[ \t]*+((?:#|//).*|\d++[ \t]*|[ \t,;|"]*)(?=\n)')
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
# A comma that cannot be a thousands separator.
_DECIMAL_COMMA = re.compile(r",(?!\d{3}\b)|\b(0|\d{4,}),")
# float64 holds every whole number below this.
_EXACT_LIMIT = 2**53
# In letters, and bytes.
_BLOCK, _LARGE_FILE = 2**20, 2**26


def read(
    path: Path, *, max_points: int, columns: Sequence[str] | None = None, decimal: str | None = None
) -> Frame:
    """Read a table of points in metres, and warn of rows that lack a coordinate."""
    options.choice("decimal", decimal, (None, ".", ","))
    try:
        frame = _read(path, max_points, columns, decimal)
    except InputError:
        raise
    except ValueError as error:
        # Text has too little structure to tell damage from a layout that is not known.
        cause = (
            "it is not UTF-8 text. Save it as UTF-8" if isinstance(error, UnicodeError) else error
        )
        raise FormatError(f"Cannot read {path}: {cause}.") from error
    if dropped := frame.info.get("dropped_rows"):
        message = f"{path}: dropped {dropped:,} of its rows, for a coordinate that is missing."
        warnings.warn(message, stacklevel=4)
    return frame


def outline(path: Path) -> Outline:
    """Name the attributes by the first rows, and count all the rows without parsing them."""
    dialect = dialects.sniff(_head(path), None)
    rows = filter(None, _cleaned(path, dialect))
    first = [dialects.split(row.rstrip(",;|\t "), dialect.delimiter) for row in islice(rows, 1000)]
    sample = [
        np.array([cell.replace(",", ".") if _is_plain(cell) else 0.5 for cell in column], float)
        for column in zip(*first, strict=False)
    ]
    names = _names(path, dialect, sample)
    frame = cols.to_frame(dict.fromkeys(names, np.zeros(0)))
    return Outline(frame, len(first) + sum(1 for _ in rows))


def _is_plain(cell: str) -> bool:
    return dialects.is_number(cell) and cell.count(",") + cell.count(".") < 2


def _head(path: Path) -> list[str]:
    with path.open(encoding="utf-8-sig") as file:
        return _normalised("".join(islice(file, dialects.MAX_PREAMBLE + 9))).split("\n")


def _names(path: Path, dialect: dialects.Dialect, values: list[NDArray[Any]]) -> list[str]:
    """Give each of the (N,) columns `values` a name of its own: the header's, or a guess."""
    names = dialect.names or [*cols.XYZ]
    if not dialect.names and values[3:]:
        sample = [part[:: max(1, len(part) // 1000)] for part in values]
        numbers = [np.full(len(part), 0.5) if part.dtype == object else part for part in sample]
        fixed = _FIXED.get((path.suffix.lower(), len(values)))
        names = [*cols.XYZ, *fixed] if fixed else cols.name_extras(cols.stack(numbers))
    return [
        name if name and name not in names[:number] else f"column_{number}"
        for number, name in enumerate(names[: len(values) or None])
    ]


def _blocks(path: Path, skipped: int = 0) -> Iterator[str]:
    """Decode the file after its first `skipped` lines, in blocks of whole lines."""
    size = path.stat().st_size
    bar = progress_bar("Reading", size) if size > _LARGE_FILE else nullcontext(lambda **_: None)
    with path.open(encoding="utf-8-sig") as file, bar as update:
        deque(islice(file, skipped), maxlen=0)
        while block := file.read(_BLOCK) + file.readline():
            yield _normalised(block.removesuffix("\n"))
            update(advance=len(block))


def _lines(blocks: Iterable[str]) -> Iterator[str]:
    return chain.from_iterable(block.split("\n") for block in blocks)


def _normalised(text: str) -> str:
    if "\0" in text:
        raise UnicodeError
    return text.replace("\N{MINUS SIGN}", "-")


def _read(path: Path, max_points: int, columns: Sequence[str] | None, decimal: str | None) -> Frame:
    lines = _head(path)
    dialect = dialects.sniff(lines, columns)
    scales = dialect.scales()
    check_count(dialect.count or 0, max_points)
    if dialect.first < len(lines):
        cells = _parse(path, lines[dialect.first], dialect, decimal)
    else:
        cells = [np.zeros(0)] * max(len(dialect.names), 3)
    check_count(count := len(cells[0]), max_points)
    if dialect.count not in (None, count):
        raise ValueError(f"its count line says {dialect.count:,} points, but it has {count:,}")
    values = _to_values(cells, dialect, decimal, path)
    for column, scale in zip(dialect.axes, scales, strict=True):
        values[column] = values[column].astype(np.float64, copy=False)
        if scale != 1:
            values[column] *= scale
    named, words = {}, {}
    for name, part in zip(_names(path, dialect, values), values, strict=False):
        if part.dtype == object:
            part, words[name] = cols.to_categories(part)
        named[name] = part
    frame = cols.to_frame(named, info=comments.find_info(lines[: dialect.first]))
    renamed = {column: name for name, (column, _) in frame.info.get("file_columns", {}).items()}
    categories = {renamed.get(name, name): each for name, each in words.items()}
    found = {"categories": categories, "dropped_rows": count - len(frame)}
    return frame.with_info(**{name: value for name, value in found.items() if value})


def _cleaned(path: Path, dialect: dialects.Dialect) -> Iterator[str]:
    """Blank the lines that hold no point, and strip trailing comments from the others.

    The counts that it passes are added to the dialect's.
    """

    def emptied(match: re.Match[str]) -> str:
        if match[1].strip().isdecimal():
            if dialect.count is None:
                return match[0]
            dialect.count += int(match[1])  # A PTS file may hold several scans.
        return match[0] if dialects.is_row(match[1], dialect) else "\n"

    def cleaned(block: str) -> str:
        text = _NON_DATA_LINE.sub(emptied, f"\n{block}\n")[1:-1]
        text = re.sub(r'(?m)(?<=\d)[ \t]+# [^"\n]*$', "", text) if "# " in text else text
        # NumPy knows a quote only at the very start of a cell.
        return re.sub(r'([,;|\t]) +"', r'\1"', text) if dialect.delimiter and ' "' in text else text

    return _lines(map(cleaned, _blocks(path, dialect.first)))


def _load(
    source: Path | Iterable[str], first: list[str], is_float: list[bool], dialect: dialects.Dialect
) -> NDArray[Any] | None:
    """Parse (N,) records like the `first`; None if a row does not fit, or would be rounded."""
    row = [("", np.float64 if each else object) for each in is_float]
    skipped = dialect.first if isinstance(source, Path) else 0
    try:
        table = np.loadtxt(
            source,
            row,
            None,
            dialect.delimiter,
            skiprows=skipped,
            ndmin=1,
            encoding="utf-8-sig",
            quotechar='"',
        )
    except ValueError as error:
        if isinstance(error, UnicodeError):
            raise
        return None
    wholes = (table[f"f{n}"] for n, cell in enumerate(first) if is_float[n] and _is_whole(cell))
    parts = (whole[rows] for whole in wholes for rows in pieces.slices(len(table)))
    return None if any((abs(part) >= _EXACT_LIMIT).any() for part in parts) else table


def _parse(
    path: Path, first_line: str, dialect: dialects.Dialect, decimal: str | None
) -> list[NDArray[Any]]:
    """Split the rows into (N,) columns: numbers where NumPy can parse them, and else strings."""
    first = dialects.split(first_line, dialect.delimiter)
    is_numeric = all(map(dialects.is_number, first))
    has_commas = decimal == "," or "," in "".join(first)
    # Most files are nothing but numbers, and need no cleaning.
    table, body, stated = None, partial(_blocks, path, dialect.first), dialect.count
    if is_numeric and not has_commas:
        # NumPy is quickest when it reads the file itself, but then no progress can be shown.
        source = path if path.stat().st_size <= _LARGE_FILE else _lines(body())
        table = _load(source, first, [True] * len(first), dialect)
    may_swap = table is None and is_numeric and decimal != "." and dialect.delimiter != ","
    if (
        may_swap
        and not any("." in block for block in body())
        and (decimal or any(map(_DECIMAL_COMMA.search, body())))
    ):
        swapped = _lines(block.replace(",", ".") for block in body())
        table = _load(swapped, first, [True] * len(first), dialect)

    def lines() -> Iterator[str]:
        dialect.count = stated
        return _cleaned(path, dialect)

    if table is None:
        first = dialects.split(next(lines()), dialect.delimiter)
        plain = [decimal != "," and "," not in cell and dialects.is_number(cell) for cell in first]
        table = _load(lines(), first, plain, dialect)
    if table is None and (table := _load(lines(), first, [False] * len(first), dialect)) is None:
        for number, line in enumerate(lines(), dialect.first + 1):
            if line and len(dialects.split(line, dialect.delimiter)) != len(first):
                raise ValueError(f"line {number}, {line!r:.80}, does not have {len(first)} columns")
        raise ValueError("its quotes do not pair up")
    cells = list(cols.from_records(table).values())
    for number, part in enumerate(cells):
        if part.dtype == object:
            cells[number] = np.array([cell.strip() for cell in part], object)
        elif _is_whole(first[number]):
            cells[number] = _as_whole(part)
    # A separator at the end of each row makes a column of nothing.
    width = max((n + 1 for n, name in enumerate(dialect.names) if name), default=3)
    while len(cells) > width and cells[-1].dtype == object and not any(cells[-1]):
        cells.pop()
    if dialect.names and not width <= len(cells) <= len(dialect.names):
        raise ValueError(
            f"line {dialect.first + 1} does not have the {width} columns of its header"
        )
    return cells


def _as_whole(values: NDArray[Any]) -> NDArray[Any]:
    """Turn (N,) float64 `values` into int64, in their own memory, unless any has a fraction."""
    cuts, whole = pieces.slices(len(values)), values.view(np.int64)
    if any((values[rows] != values[rows].round()).any() for rows in cuts):
        return values
    for rows in cuts:
        whole[rows] = values[rows].astype(np.int64)
    return whole


def _is_whole(cell: str) -> bool:
    return cell.lstrip("+-").isdecimal()


def _to_values(
    cells: list[NDArray[Any]], dialect: dialects.Dialect, decimal: str | None, path: Path
) -> list[NDArray[Any]]:
    """Turn the columns of strings into numbers, except those that hold words."""
    names = dict(enumerate(dialect.names or cols.XYZ))
    numeric = {}
    for number, part in enumerate(cells):
        if part.dtype == object:
            different = dict.fromkeys(part)
            given = [cell for cell in different if cell.lower() not in dialects.MISSING]
            is_words = not all(map(dialects.is_number, given)) if given else any(different)
            if not is_words or names.get(number, "").lower() in _MEASURES:
                numeric[number] = given
    commas = [cell for given in numeric.values() for cell in given if "," in cell]
    if decimal is None and commas and all(map(_THOUSANDS.fullmatch, commas)):
        raise InputError(
            f"{commas[0]!r} may have a decimal comma or a thousands separator. For the first pass "
            'decimal=",", and for the second save it without thousands separators.'
        )
    mark = decimal or ("," if commas else ".")
    values = list(cells)
    for number, given in numeric.items():
        with suppress(ValueError, OverflowError):
            values[number] = cells[number].astype(np.int64)
            continue
        parsed = {}
        for cell in given:
            try:
                parsed[cell] = float(
                    cell.replace(".", "?").replace(",", ".") if mark == "," else cell
                )
            except ValueError:
                rows = enumerate(_lines(_blocks(path, dialect.first)), dialect.first + 1)
                line = next((n for n, row in rows if cell in row), "?")
                raise ValueError(
                    f"line {line} has {cell!r:.40}, which is not a number with {mark!r} for its "
                    "decimal mark and no thousands separator"
                ) from None
        values[number] = np.array([parsed.get(cell, np.nan) for cell in cells[number]])
    return values


def write(file: BinaryIO, path: Path, frame: Frame) -> None:
    """Write a line for each point, in the layout that the suffix implies."""
    suffix = path.suffix.lower()
    delimiter = {".csv": ",", ".tsv": "\t"}.get(suffix, " ")
    if suffix in _HELD:
        attrs = cols.held(frame.attrs, suffix, _HELD[suffix])
        if suffix != ".pts" and not attrs:
            raise InputError(f"{suffix} needs {next(iter(_HELD[suffix]))}. Write it as .xyz.")
        if "colors" in attrs:
            scaled = cols.byte_colors if suffix == ".pts" else cols.unit_colors
            attrs["colors"] = scaled(attrs["colors"])
        parts = [cols.to_numpy(frame.points), *(attrs[n] for n in _HELD[suffix] if n in attrs)]
        columns = [column for part in parts for column in np.atleast_2d(part.T)]
        header = f"{len(frame)}\n" if suffix == ".pts" or not len(frame) else ""
        file.write(header.encode())
        return write_rows(file, columns)
    named, notes = cols.from_frame(frame, narrow=False)
    owners = {note["column"]: note["name"] for note in map(json.loads, notes)}
    # A name keeps its spelling, unless it would be read as something else.
    names = [
        _quoted(owners[name]) if _is_own(owners.get(name, ""), frame) else name for name in named
    ]
    if delimiter != " ":
        file.write(f"{delimiter.join(names)}\n".encode())
    else:
        lines = comments.format_info("# ", frame, ["crs_wkt", "survey"])
        lines += [f"# {' '.join(names)}"] if frame.attrs or not len(frame) else []
        file.write("".join(f"{line}\n" for line in lines).encode())
    categories = cols.categories_of(frame)
    if not categories:
        return write_rows(file, list(named.values()), delimiter=delimiter)
    # Between blanks, NumPy passes over an empty pair of quotes.
    empty = " " * (delimiter == " ")
    quoted = {
        name: np.array([_quoted(word or empty).encode() for word in words], object)
        for name in named
        if (words := categories.get(owners.get(name, "")))
    }
    for rows in pieces.slices(len(frame), "Writing"):
        spelled: list[Any] = []
        for name, values in named.items():
            if name in quoted:
                spelled.append(quoted[name][values[rows]])
            else:
                write_rows(digits := BytesIO(), [values[rows]])
                spelled.append(digits.getvalue().split())
        file.writelines(delimiter.encode().join(row) + b"\n" for row in zip(*spelled, strict=True))


def _is_own(name: str, frame: Frame) -> bool:
    """Tell whether an attribute's name can head its column, though it is not a plain one."""
    is_plain = re.fullmatch(r"[A-Za-z0-9_]*", name) or name in frame.info.get("file_columns", {})
    return not is_plain and name.isprintable() and name == name.strip()


def _quoted(word: str) -> str:
    needs_quotes = re.search(r'[\s,;|"]', word)
    return '"' + word.replace('"', '""') + '"' if needs_quotes else word
