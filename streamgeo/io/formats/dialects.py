"""Working out how a text file of points is laid out: separator, header, count and titles."""

import csv
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from streamgeo.core.errors import InputError

MAX_PREAMBLE = 1000
COMMENTS = ("#", "//")
# Metres in each unit that a header may give.
UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "km": 1000.0, "ft": 0.3048, "in": 0.0254}

_LONGEST_AXIS = 64
_DELIMITERS = (";", "\t", "|", ",", None)
_NUMBER = re.compile(r"[-+]?((\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
_AXIS = re.compile(r"(?:(?:pos|position|point|coord)[_ .:]?)?([xyz]|easting|northing|elevation)")
_UNIT = re.compile(r"(.+?)(?:\s*[(\[]\s*(\w+)\s*[)\]]|[_/](m|cm|mm|km|ft))?")


@dataclass
class Dialect:
    """
    Attributes:
        first: The number, from 0, of the first line of points.
        delimiter: None for runs of spaces.
        names: The header's, with the coordinates called x, y and z.
        scales: Metres a unit, for the coordinates whose header gives one.
        count: What a line above the points says that they number.
    """

    first: int
    delimiter: str | None
    names: list[str] | None
    scales: dict[str, float]
    count: int | None


def split(line: str, delimiter: str | None) -> list[str]:
    line = line.strip().replace("\t", " ") if delimiter is None else line
    cells = next(csv.reader([line], delimiter=delimiter or " ", skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def sniff(lines: Iterable[str], columns: Sequence[str] | None) -> Dialect:
    dialect = Dialect(0, None, None, {}, None)
    title = ""
    for number, line in enumerate(islice(lines, MAX_PREAMBLE)):
        dialect.first = number + 1
        # Blanks are tried last, so "1,5 2,5 3,5" is three numbers and "1, 2, 3" is as well.
        delimiter = max(_DELIMITERS, key=lambda d: min(_score(split(line, d), d), 3))
        cells = [cell for cell in split(line, delimiter) if cell]
        numeric = [is_number(cell) for cell in cells]
        named = dialect.names or columns
        if line.lstrip().startswith(COMMENTS) or not any(numeric):
            if not _take_header(dialect, line) and cells and not line.startswith(COMMENTS):
                title = line
        elif numeric[:3] == [True] * 3 or (named and sum(numeric) >= 3):
            dialect.first, dialect.delimiter = number, delimiter
            width = len(split(line, delimiter))
            if not named and width > 3 and delimiter and _is_header(title, delimiter, width):
                raise InputError(
                    f"its header {title!r:.80} has no x, y and z. Name the columns in order, as "
                    'in columns=["id", "x", "y", "z"].'
                )
            return dialect
        elif len(cells) == 1 and cells[0].isdecimal():
            dialect.count = int(cells[0])
        elif dialect.names or (numeric[0] and sum(numeric) >= 2):
            raise ValueError(f"line {number + 1}, {line!r:.80}, is not a row of x, y, z")
    if dialect.first == MAX_PREAMBLE or not (dialect.names or dialect.count == 0):
        raise ValueError(
            "it has no rows that start with x, y, z (for other layouts, pass columns=; text must "
            "be UTF-8)"
        )
    return dialect


def _score(cells: list[str], delimiter: str | None) -> int:
    # Between blanks a cell such as "1,2," or "1.5,2.5" is a piece of a comma-separated row.
    return sum(is_number(cell) and not (delimiter is None and cell[-1] == ",") for cell in cells)


def _is_header(line: str, delimiter: str, width: int) -> bool:
    return sum(map(bool, split(line, delimiter))) == width


def _take_header(dialect: Dialect, line: str) -> bool:
    """If `line` names the three coordinates, note its names and units."""
    line = re.sub(r"(?i)^\s*(#+|//|%)\s*((columns|fields):?\s)?", "", line)
    for delimiter in _DELIMITERS:
        names, scales = [], {}
        joined = line if delimiter else re.sub(r"(?<!\s)\s+(?=[(\[])", "", line)
        for cell in split(joined, delimiter):
            cell = cell.strip("'").removeprefix("//")
            parts = len(cell) <= _LONGEST_AXIS and _UNIT.fullmatch(cell.lower())
            if parts and (axis := _AXIS.fullmatch(parts[1])):
                name = {"easting": "x", "northing": "y", "elevation": "z"}.get(axis[1], axis[1])
                # Beside a z, "elevation" is a beam's angle.
                if name not in names and not (axis[1] == "elevation" and _has_z(line)):
                    cell, unit = name, parts[2] or parts[3] or "m"
                    scales[name] = UNITS.get(unit, 1.0)
            names.append(cell)
        if len(scales) == 3:
            dialect.names, dialect.scales = names, scales
            return True
    return False


def _has_z(line: str) -> bool:
    return re.search(r"(?i)\bz\b", line) is not None
