"""Working out how a text file of points is laid out: separator, header, units, count and titles."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from streamgeo.core.errors import InputError

MAX_PREAMBLE = 1000
COMMENTS = ("#", "//")
_SHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?")
MISSING = {"", "na", "n/a", "null", "none", *_SHEET_ERRORS}

_DELIMITERS = (";", "\t", "|", ",", None)
_NUMBER = re.compile(r"[-+]?((\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
_UNITS = {
    "m|met(er|re)s?": 1.0,
    "km|kilomet(er|re)s?": 1000.0,
    "dm|decimet(er|re)s?": 0.1,
    "cm|centimet(er|re)s?": 0.01,
    "mm|millimet(er|re)s?": 0.001,
    "[u\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}]m|micromet(er|re)s?|microns?": 1e-6,
    "(i|intl|international)?(ft|foot|feet)": 0.3048,
    "(us|s|survey|ussurvey)(ft|foot|feet)|(ft|foot|feet)us": 1200 / 3937,
    "in|inch(es)?": 0.0254,
    "yd|yards?": 0.9144,
}
_ANGLE = re.compile(
    r"(?i)(?<![a-z])(lat(itude)?|lon(g|gitude)?|lng|deg(rees?)?|azimuth)(?![a-z])|°"
)
# What tools call the coordinates, without separators or letter case. The first that fits counts.
_AXES = (
    ("{}", "xyz"),
    ("(pos|position|points?|pt|p|coords?|coordinates?|cartesian|field|location|vertex){}", "xyz"),
    ("{}(1|pos|position|coord|coordinate)", "xyz"),
    ("(points?|pointsmxyz|xyz|coordinates){}", "012"),
    ("{}", ("east(ing)?|e", "north(ing)?|n", "z|elev(ation)?|height|alt(itude)?|up|h|u")),
    ("{}(map|world|global|local|lidar|sensor|utm|ecef)|(map|world|global|local|utm|ecef){}", "xyz"),
)


@dataclass
class Dialect:
    """The layout of a text file of points.

    Attributes:
        first: The number, from 0, of the first line of points.
        delimiter: None for runs of spaces.
        names: The header's, with the coordinates called x, y and z.
        units: What the header gives for each column, by its number.
        count: What a line above the points says that they number.
    """

    first: int = 0
    delimiter: str | None = None
    names: list[str] = field(default_factory=list)
    units: dict[int, str] = field(default_factory=dict)
    count: int | None = None

    @property
    def axes(self) -> list[int]:
        """The numbers of the columns of x, y and z."""
        return [self.names.index(axis) for axis in "xyz"] if self.names else [0, 1, 2]

    def scales(self) -> list[float]:
        """Give the metres in a unit of x, of y and of z."""
        units = [self.units.get(column, "") for column in self.axes]
        scales = [_metres(unit or "m") or 0.0 for unit in units]
        if not all(scales):
            raise InputError(
                f"its coordinates are in {units[scales.index(0)]!r:.40}, which is not a known unit "
                "of length. Give them in m, km, cm, mm, ft, ftUS or in, and say so in the header."
            )
        if not all(units) and scales != [1, 1, 1]:
            raise InputError(f"its header gives x, y and z the units {units}. Give each its own.")
        return scales


def split(line: str, delimiter: str | None) -> list[str]:
    """Split a line into stripped cells, honouring quotes."""
    line = line.strip().replace("\t", " ") if delimiter is None else line
    cells = next(csv.reader([line], delimiter=delimiter or " ", skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number, with either decimal mark."""
    return _NUMBER.fullmatch(cell) is not None


def sniff(lines: Sequence[str], columns: Sequence[str] | None) -> Dialect:
    """Read the lines above the points. `columns` names the columns in place of any header."""
    given = [n.lower() if n.lower() in ("x", "y", "z") else n for n in columns or ()]
    dialect, title, unit, has_header = Dialect(names=given), "", "", False
    stated_delimiter = None
    for number, line in enumerate(lines[:MAX_PREAMBLE]):
        if line.startswith("# streamgeo info "):  # A CRS names axes too.
            continue
        # Blanks are tried last, so "1,5 2,5 3,5" is three numbers and "1, 2, 3" is as well.
        delimiter = max(_DELIMITERS, key=lambda d: _score(split(line, d), d))
        if stated_delimiter and len(split(line, stated_delimiter)) > max(dialect.axes):
            delimiter = stated_delimiter
        cells = split(line, delimiter)
        dialect.first, dialect.delimiter, numbers = number, delimiter, sum(map(is_number, cells))
        if not dialect.names and cells[:4] == ["", "0", "1", "2"]:  # From pandas, with its index.
            dialect.names = ["index", *"xyz", *(f"column_{n}" for n in cells[4:])]
        elif is_row(line, dialect) or (has_header and numbers > 2 and not _is_comment(line)):
            if not has_header:
                _check_unnamed(title if not given else "", lines[number : number + 9], delimiter)
            dialect.units = dict.fromkeys(dialect.axes, unit) | dialect.units
            return dialect
        elif header := _parse_header(line):
            dialect.names, dialect.units, has_header = given or header[0], header[1], True
            stated_delimiter = header[2]
        elif stated := re.fullmatch(r"(?i)\W*units?\s*[:=]\s*(\w[\w .-]*?)\W*", line):
            unit = stated[1]
        elif has_header and (units := _parse_units(line, dialect)):
            dialect.units = units
        elif re.fullmatch(r"\s*\d+[\s,;]*", line):
            dialect.count = int(line.strip(" \t,;"))
        elif _is_comment(line) or not re.search(r"\w", line):
            title = line if _ANGLE.search(line) else title
        elif (numbers >= 2 and (has_header or is_number(cells[0]))) or (
            numbers and len(cells) == len(dialect.names)
        ):
            raise ValueError(f"line {number + 1}, {line!r:.80}, is not a row of x, y, z")
        else:
            title = line
    if len(lines) > MAX_PREAMBLE or not (has_header or dialect.count == 0):
        raise ValueError("it has no rows that start with x, y, z. For other layouts, pass columns=")
    dialect.first = len(lines)
    return dialect


def is_row(line: str, dialect: Dialect) -> bool:
    """Tell whether a line has a number, or the mark of a missing one, for each coordinate."""
    cells = split(line, dialect.delimiter)
    if len(cells) <= max(dialect.axes) or (_is_comment(line) and 0 in dialect.axes):
        return False
    if _is_comment(line) and cells[0] in COMMENTS and not dialect.delimiter:
        return False
    places = [cells[column] for column in dialect.axes]
    return any(places) and all(is_number(cell) or cell.lower() in MISSING for cell in places)


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith(COMMENTS) and not line.lstrip().lower().startswith(
        _SHEET_ERRORS
    )


def _score(cells: list[str], delimiter: str | None) -> int:
    # Between blanks a cell such as "1,2," or "1.5,2.5" is a piece of a comma-separated row.
    numbers = sum(is_number(cell) and not (delimiter is None and cell[-1] == ",") for cell in cells)
    return min(numbers + sum(cell.lower() in MISSING for cell in cells), 3)


def _metres(unit: str) -> float | None:
    plain = re.sub(r"[\W_]", "", unit.lower())
    return next((size for names, size in _UNITS.items() if re.fullmatch(names, plain)), None)


def _header_cells(line: str, delimiter: str | None) -> list[str]:
    line = re.sub(r"(?i)^\s*(#+|//|%)\s*((columns|fields):?\s)?", "", line)
    if delimiter is None:  # "x (US ft)" is one name.
        line = re.sub(r" ?[(\[][^()\[\]\"]*[)\]]", lambda m: m[0].replace(" ", "_"), line)
    return [cell.strip("'").removeprefix("//") for cell in split(line, delimiter)]


def _name_and_unit(cell: str) -> tuple[str, str]:
    if parts := re.fullmatch(r"(.+?)[(\[](?!\d[)\]])([^(\[]+)[)\]]", cell[:80]):
        return parts[1], parts[2].strip()
    parts = re.fullmatch(r"(.+?)(?: in |[ _/]+)((?:us[ _]?)?\w+)", cell[:80], re.IGNORECASE)
    if parts and (_metres(parts[2]) or _ANGLE.fullmatch(parts[2])):
        return parts[1], parts[2]
    return cell, ""


def _parse_header(line: str) -> tuple[list[str], dict[int, str], str | None] | None:
    """Give the names, units and separator of a line that names the three coordinates."""
    for delimiter in _DELIMITERS:
        names = _header_cells(line, delimiter)
        parts = [_name_and_unit(name) for name in names]
        plain = [re.sub(r"[\W_]", "", name.lower()) for name, _ in parts]
        found: dict[str, int] = {}
        for pattern, letters in _AXES:
            for axis, letter in zip("xyz", letters, strict=True):
                spelling = pattern.replace("{}", f"(?:{letter})")
                for column in (n for n, name in enumerate(plain) if re.fullmatch(spelling, name)):
                    found.setdefault(axis, column)
        if len(set(found.values())) == 3:
            for axis, column in found.items():
                names[column] = axis
            return (
                names,
                {column: unit for column, (_, unit) in enumerate(parts) if unit},
                delimiter,
            )
    return None


def _parse_units(line: str, dialect: Dialect) -> dict[int, str]:
    """Give each column's unit, if the line is a row of them."""
    for delimiter in _DELIMITERS:
        units = dict(enumerate(cell.strip("()[] ") for cell in _header_cells(line, delimiter)))
        places = [units.get(column, "") for column in dialect.axes]
        # A comment may be any words, and so counts only if they are units.
        is_unit = _metres if _is_comment(line) else re.compile(r"[^\d]*[^\W\d][^\d]*|°").fullmatch
        if len(units) <= len(dialect.names) and all(map(is_unit, places)):
            return units
    return {}


def _check_unnamed(title: str, rows: Sequence[str], delimiter: str | None) -> None:
    """Refuse rows whose first three columns may not be x, y and z in metres."""
    first, *rest = (split(row, delimiter) for row in rows if row.strip())
    names = _header_cells(title, delimiter)
    if len(names) == len(first) and all(names[1:]):
        if _ANGLE.search(title):
            raise InputError(
                f"its header {title!r:.80} gives degrees, which are not lengths. Convert them to "
                "x, y and z in metres, or save them as LAS with their CRS."
            )
        is_unclear = any(_name_and_unit(name)[1] for name in names)
        if is_unclear or (delimiter and len(first) > 3):
            raise InputError(
                f"its header {title!r:.80} has no x, y and z. Name the columns in order, as "
                'in columns=["id", "x", "y", "z"].'
            )
    fractions = [not cell.lstrip("-").isdecimal() for row in rest for cell in row[:3]]
    has_fractions = bool(fractions) and sum(fractions) > 0.8 * len(fractions)
    counted = [str(number) for number in range(len(first) + 1)]
    if (first == counted[:-1] and rest and (delimiter or has_fractions)) or (
        first == counted[1:] and has_fractions and len(rest) > 2
    ):
        raise InputError(
            f"its first row, {rows[0]!r:.80}, may be a point or the numbers of the columns. Put a "
            "header such as x,y,z above it if it is a point, and in its place if not."
        )
