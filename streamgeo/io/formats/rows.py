"""Lines of numbers in text, which stay bytes unless the compiled parser declines them."""

import codecs
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

_VALUES_A_WRITE = 2**16


@dataclass(frozen=True)
class Rows:
    """Some of the lines of `text`, each by where it starts."""

    text: bytes
    starts: NDArray[Any]

    @classmethod
    def of(cls, text: bytes, start: int = 0) -> "Rows":
        """The lines that are not blank, from byte `start` of what `plain_text` gave."""
        from streamgeo.io.formats import decimals  # Loads numba, which binary files do not need.

        letters = np.frombuffer(text, np.uint8)
        ends = np.flatnonzero(letters[start:] == ord("\n")) + start
        starts = np.concatenate([[start], ends + 1])[:-1]
        decimals.skip_blanks(letters, starts)
        return cls(text, starts[starts < ends])

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, part: slice | NDArray[Any]) -> "Rows":
        return Rows(self.text, self.starts[part])

    def __iter__(self) -> Iterator[str]:
        for start in self.starts.tolist():
            yield self.text[start : self.text.index(b"\n", start)].decode("utf-8", "replace")

    def after(self, keyword: bytes) -> "Rows":
        """What follows `keyword` and a blank, in the lines that begin so."""
        from streamgeo.io.formats import decimals

        letters, starts = np.frombuffer(self.text, np.uint8), self.starts
        for letter in keyword:
            starts = starts[letters[starts] == letter] + 1
        starts = starts[(letters[starts] == ord(" ")) | (letters[starts] == ord("\t"))]
        decimals.skip_blanks(letters, starts)
        return Rows(self.text, starts)

    def plain_table(self, width: int, delimiter: str = " ") -> NDArray[Any] | None:
        """(N, width) float64, if that many plain numbers are all that each line holds."""
        from streamgeo.io.formats import decimals

        if not 0 < len(self) * width < len(self.text):
            return None
        letters, table = np.frombuffer(self.text, np.uint8), np.empty((len(self), width))
        return table if decimals.fill(letters, self.starts, ord(delimiter), table) else None

    def table(self, dtype: Any = np.float64) -> NDArray[Any]:
        """(N, C) from one or more rows of numbers with spaces between."""
        table = self.plain_table(len(next(iter(self[:1])).split()))
        if table is not None and dtype == np.float64:
            return table
        if table is not None and (whole := as_whole(table, dtype)) is not None:
            return whole
        table = np.loadtxt(self, dtype, ndmin=2)
        if len(table) != len(self):
            raise ValueError("some of its rows have no numbers")
        return table

    def records(self, dtype: np.dtype[Any], count: int) -> NDArray[Any]:
        """`count` rows of numbers with spaces between, as a structured array."""
        if len(self) != count:
            raise ValueError(f"its header claims {count:,} rows, but it has {len(self):,}")
        records = np.empty(count, dtype)
        if count == 0:
            return records
        fields = [records[name].reshape(count, -1) for name in dtype.names or ()]
        table, at = self.plain_table(sum(field.shape[1] for field in fields)), 0
        for field in fields:
            values = None if table is None else table[:, at : at + field.shape[1]]
            if values is not None and field.dtype.kind != "f":
                values = as_whole(values, field.dtype)
            if values is None:
                return np.loadtxt(self, dtype, comments=None, ndmin=1)
            field[:], at = values, at + field.shape[1]
        return records


def as_whole(values: NDArray[Any], dtype: Any) -> NDArray[Any] | None:
    """Parsed float64 `values` as integers of `dtype`, unless any is not exactly one."""
    with np.errstate(invalid="ignore"):
        whole = values.astype(dtype)
    return (
        whole
        if (whole == values).all() and -(2**53) < values.min() <= values.max() < 2**53
        else None
    )


def plain_text(data: bytes) -> bytes:
    """`data` without a BOM, and with every line ended by a newline alone."""
    text = data.removeprefix(codecs.BOM_UTF8)
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not text[-1:].isspace():
        _check_ending(text[-4096:].decode("utf-8", "replace").splitlines()[1:][-20:])
    return text if text.endswith(b"\n") else text + b"\n"


def write_rows(
    file: BinaryIO, columns: Sequence[NDArray[Any]], *, delimiter: str = " ", prefix: str = ""
) -> None:
    """A line a row, with the digits that it takes to read each value back exactly."""
    from streamgeo.io.formats import decimals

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
    for start in range(0, len(columns[0]), step):
        piece = words[: len(columns[0]) - start]
        for number, part in enumerate(columns):
            wide = piece.view(np.float64 if part.dtype.kind == "f" else np.int64)
            wide[:, number] = part[start : start + step]
        file.write(text[: decimals.spell(piece, *layout, text)].data)


def _check_ending(lines: list[str]) -> None:
    """Refuse text that stops inside a number, where the lines before it show how long it was."""
    alike = (line for line in lines if len(line.split()) == len(lines[-1].split()))
    endings = (re.search(r"(?:[.,](\d*))?$", line.rstrip()[-30:]) for line in alike)
    *before, last = [len(match[1] or "") for match in endings if match] or [0]
    if len(before) >= 5 and last < 2 * min(before) - max(before) and min(before) > 1:
        raise ValueError("it stops in the middle of a number (if not, end its last line)")
