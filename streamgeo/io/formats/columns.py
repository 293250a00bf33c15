"""Between a frame and the flat, named columns that point-cloud files hold."""

import json
import math
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.tensors import MAX_COORDINATE, finite_indices
from streamgeo.io.formats import pieces

Columns = dict[str, NDArray[Any]]
Info = Mapping[str, Any]

XYZ = ("x", "y", "z")
NORMALS = ("nx", "ny", "nz")
COLORS = ("red", "green", "blue")

# torch can neither compare nor add these.
_WIDER = {"uint16": np.int32, "uint32": np.int64, "uint64": np.int64}
_TRIPLES = {
    "normals": (NORMALS, ("normal_x", "normal_y", "normal_z"), ("normalx", "normaly", "normalz")),
    "colors": (COLORS, ("r", "g", "b"), ("diffuse_red", "diffuse_green", "diffuse_blue")),
}
_SPELLINGS = {
    "intensity": ("intensity", "scalar_intensity"),
    "labels": ("labels", "label"),
    "ring": ("ring",),
    "time": ("time",),
}
_PLAIN_TYPES = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "float32", "float64")
_EMPTY = Frame(torch.empty(0, 3))


def to_frame(
    columns: Columns, notes: Iterable[str] = (), info: Info | None = None, **fields: Any
) -> Frame:
    """Make a frame of (N,) or (N, C) `columns`, restoring the attributes that `notes` describe."""
    rest, info = dict(columns), dict(info or {})
    axes = [rest.pop(name) for name in _find(rest, XYZ)]
    if not axes:
        raise ValueError(f"it has no x, y and z among its fields {list(columns)}")
    attrs, sources = to_attrs(rest, notes)
    # What each column was called and stored as, where writing it back needs to be told.
    stored = {
        name: [parts[0], rest[parts[0]].dtype.name]
        for name, parts in sources.items()
        if len(parts) == 1
        and (
            (name in _SPELLINGS and name != parts[0])
            or (rest[parts[0]].dtype.name in _WIDER and attrs[name].dtype.kind == "i")
        )
    }
    if stored:
        info["file_columns"] = stored
    return adopt(stack(axes), attrs, info=info, **fields)


def to_attrs(columns: Columns, notes: Iterable[str] = ()) -> tuple[Columns, dict[str, list[str]]]:
    """Group `columns` into attributes, and list the columns that each was made of."""
    rest = dict(columns)
    exact = list(filter(None, (_restore(rest, **json.loads(note)) for note in notes)))
    sources = {}
    singles = {name: [[each] for each in spellings] for name, spellings in _SPELLINGS.items()}
    for name, spellings in {**_TRIPLES, **singles}.items():
        if found := next(filter(None, (_find(rest, each) for each in spellings)), None):
            sources[name] = found
            rest = {column: values for column, values in rest.items() if column not in found}
    for name in [name.removesuffix("__0") for name in rest if name.endswith("__0")]:
        width = next(n for n in range(len(rest) + 1) if f"{name}__{n}" not in rest)
        sources[name] = [f"{name}__{n}" for n in range(width)]
    grouped = {column for found in sources.values() for column in found}
    sources |= {name: [name] for name in rest if name not in grouped}
    attrs = {}
    for name, found in sources.items():
        values = stack([columns[each] for each in found]) if found[1:] else columns[found[0]]
        attrs[name] = as_colors(values) if name == "colors" else comparable(values)
    for name, found, values in exact:
        attrs[name], sources[name] = values, found
    return attrs, sources


def comparable(values: NDArray[Any]) -> NDArray[Any]:
    """Widen unsigned values that torch cannot compare to a signed type, if one holds them."""
    if values.dtype.name not in _WIDER or (values.itemsize == 8 and values.max(initial=0) >> 63):
        return values
    return values.astype(_WIDER[values.dtype.name])


def to_categories(words: NDArray[Any]) -> tuple[NDArray[Any], list[str]]:
    """Number (N,) words by their place among the different ones, and list those."""
    different = sorted(set(listed := words.tolist()))
    places = {word: place for place, word in enumerate(different)}
    return np.fromiter(map(places.get, listed), np.int64, len(listed)), different


def categories_of(frame: Frame) -> dict[str, list[str]]:
    """Find the attributes that still count into `info["categories"]`, and give their words."""
    found = {}
    for name, words in frame.info.get("categories", {}).items():
        codes = to_numpy(frame.attrs[name]) if name in frame.attrs else np.zeros(())
        if (
            codes.ndim == 1
            and codes.dtype.kind in "iu"
            and ((codes >= 0) & (codes < len(words))).all()
        ):
            found[name] = list(words)
    return found


def adopt(points: NDArray[Any], attrs: Columns, **fields: Any) -> Frame:
    """Make a frame that owns a reader's (N, 3) `points` and `attrs`, without copying them."""
    if points.ndim != 2 or points.shape[1] != 3 or points.dtype.kind not in "iuf":
        raise ValueError(f"its coordinates are {points.dtype} of shape {points.shape}")
    if "normals" in attrs and attrs["normals"].shape != points.shape:
        raise ValueError("its field normals does not have three values a point")
    wide = points.dtype.itemsize > (4 if points.dtype.kind == "f" else 2)
    points = _own(points.astype(np.float64 if wide else np.float32, copy=False))
    index = np.arange(len(points))
    if len(points) and not -MAX_COORDINATE <= points.min() <= points.max() <= MAX_COORDINATE:
        finite = np.isfinite(points)
        index = np.flatnonzero(finite[:, 0] & finite[:, 1] & finite[:, 2])
        points = points.take(index, axis=0)
        attrs = {name: values.take(index, axis=0) for name, values in attrs.items()}
        try:
            finite_indices("it", torch.from_numpy(points))
        except InputError as error:
            raise ValueError(str(error)) from error
    return _EMPTY.replace(
        points=torch.from_numpy(points),
        index=torch.from_numpy(index),
        attrs={name: torch.from_numpy(_own(values)) for name, values in attrs.items()},
        **fields,
    )


def stack(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Stack C (N,) columns into (N, C), in native byte order; not anew if they already are."""
    if (table := _table_of(parts)) is not None:
        return table
    result = np.empty((len(parts[0]), len(parts)), np.result_type(*parts).newbyteorder("="))
    for number, part in enumerate(parts):
        result[:, number] = part
    return result


def gathered(parts: Iterable[Columns], count: int) -> Columns:
    """Join the pieces of a file of `count` rows, so that `to_frame` need not copy them again."""
    triples = [XYZ, *(names for spellings in _TRIPLES.values() for names in spellings)]
    return pieces.gathered(
        parts, count, lambda piece: filter(None, (_find(piece, names) for names in triples))
    )


def as_colors(values: NDArray[Any]) -> NDArray[Any]:
    """Convert a file's colours to uint8 where that loses nothing. Floats up to 1 are kept."""
    if values.dtype == np.uint8 or (values.dtype.kind == "f" and values.max(initial=0) <= 1):
        return values
    small = lossless(values, np.uint8)
    if small is None and values.dtype == np.uint16 and not (values % 257).any():
        small = (values // 257).astype(np.uint8)
    return values if small is None else small


def byte_colors(colors: NDArray[Any]) -> NDArray[np.uint8]:
    """Scale colours to 0 to 255: floats run to 1 unless some are larger, and uint16 to 65535."""
    if colors.dtype == np.uint8:
        return colors
    scale = 255 / _full_color(colors)
    return pieces.mapped(
        lambda part: np.nan_to_num(part * scale).round().clip(0, 255).astype(np.uint8), colors
    )


def unit_colors(colors: NDArray[Any]) -> NDArray[Any]:
    """Scale any colours to run from 0 to 1, without rounding them."""
    return colors / _full_color(colors)


def lossless(values: NDArray[Any], dtype: Any) -> NDArray[Any] | None:
    """Cast `values` to `dtype`; None if that would change any."""
    with np.errstate(invalid="ignore", over="ignore"):
        cast = values.astype(dtype)
        is_same = values.dtype == cast.dtype or all(
            np.array_equal(cast[rows].astype(values.dtype), values[rows], equal_nan=True)
            and np.array_equal(cast[rows] < 0, values[rows] < 0)
            for rows in pieces.slices(len(values))
        )
        return cast if is_same else None


def name_extras(table: NDArray[Any]) -> list[str]:
    """Guess names for the (N, C) columns of a file that gives none. The first are x, y, z."""
    names = [*XYZ, *(f"column_{number}" for number in range(3, table.shape[1]))]
    sample = table[:: max(1, len(table) // 1000)].astype(np.float64)
    sample = sample[np.isfinite(sample).all(axis=1)]
    for first in range(3, len(names) - 2):
        lengths = np.linalg.norm(sample[:, first : first + 3], axis=1)
        if lengths.any() and ((abs(lengths - 1) < 0.01) | (lengths == 0)).all():
            names[first : first + 3] = NORMALS
            break
    is_byte = ((sample == sample.round()) & (sample >= 0) & (sample <= 255)).all(axis=0)
    marks = "".join(
        "b" if byte and name.startswith("column") else "-"
        for byte, name in zip(is_byte, names, strict=True)
    )
    # Four bytes in a row could be intensity and colour, or colour and alpha.
    if run := re.search(r"(?<!b)bbbb?(?!b)", marks):
        if len(run[0]) == 3:
            names[run.start() : run.end()] = COLORS
        elif (sample[:, run.end() - 1] == 255).all():
            names[run.start() : run.end()] = (*COLORS, "alpha")
    if names[3:] == ["column_3"] or names[3:7] == ["column_3", *COLORS]:
        names[3] = "intensity"
    return names


def from_frame(frame: Frame, **options: Any) -> tuple[Columns, list[str]]:
    """Flatten a frame to x, y, z and the columns and notes of `from_attrs`."""
    columns, notes = from_attrs(frame.attrs, frame.info, **options)
    return dict(zip(XYZ, to_numpy(frame.points).T, strict=True)) | columns, notes


def from_attrs(
    attrs: Mapping[str, Tensor],
    info: Info,
    *,
    normals: Sequence[str] = NORMALS,
    reserved: Iterable[str] = (),
    narrow: bool = True,
) -> tuple[Columns, list[str]]:
    """Flatten attributes to (N,) columns with plain names, and notes by which to undo that.

    Args:
        info: Its "file_columns" gives the names and types that they were read from.
        normals: What the format calls their three columns.
        reserved: Names that the format gives a meaning, which no attribute's column may take.
        narrow: Use only the types that PLY has: no 64-bit integers, bool or float16.
    """
    columns: Columns = {}
    spelled = (name for triples in _TRIPLES.values() for triple in triples for name in triple)
    taken = {*XYZ, *spelled, *reserved, "_"}
    notes = []
    for name, tensor in attrs.items():
        values = to_numpy(tensor)
        if name == "colors" and values.shape[1:] in ((3,), (4,)):
            # Other programs get the bytes that they expect, and anything finer is kept beside them.
            columns |= zip(COLORS, byte_colors(values[:, :3]).T, strict=True)
            if values.dtype == np.uint8 and values.shape[1] == 3:
                continue
        if name == "normals" and values.dtype.name in ("float32", "float64"):
            columns |= zip(normals, values.T, strict=True)
            continue
        flat = values.reshape(len(values), math.prod(values.shape[1:]))
        stored, raw = _narrowed(flat) if narrow or flat.dtype.kind == "c" else (flat, False)
        base, dtype = info.get("file_columns", {}).get(name, (name, ""))
        if dtype in ("uint16", "uint32") and flat.dtype.kind == "i":
            unsigned = lossless(flat, dtype)
            stored, raw = (stored, raw) if unsigned is None else (unsigned, False)
        base = re.sub(r"_+", "_", re.sub(r"[^A-Za-z0-9]", "_", base))[:24].strip("_") or "attr"
        while base.lower() in taken:
            base = f"{base[:20]}_{len(taken)}"
            taken.add(f"#{len(taken)}")
        taken.add(base.lower())
        columns |= zip(_column_names(base, stored.shape[1]), stored.T, strict=True)
        note = {"name": name, "column": base, "width": stored.shape[1], "raw": raw}
        notes.append(json.dumps({**note, "dtype": values.dtype.name, "shape": values.shape[1:]}))
    return columns, notes


def check_float32(points: NDArray[Any], form: str) -> None:
    """Refuse (N, 3) points that float32 would round by a thousandth of their extent, or by 1 mm."""
    if len(points) == 0:
        return
    error, extent = abs(points.astype(np.float32) - points).max(), np.ptp(points, axis=0).max()
    # Over a kilometre, float32 loses a millimetre wherever the points lie.
    if error > min(max(extent / 1e3, 1e-6), max(extent / 1e6, 1e-3)):
        raise InputError(
            f"{form} holds float32, which would move these points by up to {error:.2g} m. Write "
            "them as PLY, or first move them near the origin."
        )


def write_records(file: BinaryIO, columns: Columns) -> None:
    """Write the columns as little-endian records."""
    parts = list(columns.values())
    if (table := _table_of(parts)) is not None and np.little_endian:
        file.write(table.ravel().view(np.uint8).data)
        return
    for rows in pieces.slices(len(parts[0]), "Writing"):
        records = to_records({name: values[rows] for name, values in columns.items()})
        file.write(records.view(np.uint8).data)


def to_records(columns: Columns) -> NDArray[Any]:
    """Interleave the columns as (N,) little-endian records."""
    layout = [
        (name, part.dtype.newbyteorder("<"), part.shape[1:]) for name, part in columns.items()
    ]
    records = np.empty(len(next(iter(columns.values()))), layout)
    for name, values in columns.items():
        records[name] = values
    return records


def from_records(records: NDArray[Any]) -> Columns:
    """Split (N,) records into columns, without copying."""
    return {name: records[name] for name in records.dtype.names or ()}


def to_numpy(values: Tensor) -> NDArray[Any]:
    """Convert a tensor on any device to an array; bfloat16 becomes float32."""
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)


def held(attrs: Mapping[str, Tensor], form: str, shapes: Mapping[str, tuple[int, ...]]) -> Columns:
    """Pick the attributes that a format of fixed fields has room for, and warn of the rest."""
    kept = {n: to_numpy(v) for n, v in attrs.items() if shapes.get(n) == v.shape[1:]}
    if lost := [name for name in attrs if name not in kept]:
        warnings.warn(
            f"{form} has no place for the attributes {lost}. PLY keeps them all; for a cloud, "
            f"attrs={list(kept)} leaves them out without this warning.",
            stacklevel=5,
        )
    return kept


def _find(columns: Columns, names: Sequence[str]) -> list[str]:
    """Spell `names` as `columns` does, if all are there in any letter case."""
    spelled = {name.lower(): name for name in reversed(columns)}
    if not all(name in spelled for name in names):
        return []
    return [name if name in columns else spelled[name] for name in names]


def _table_of(parts: Sequence[NDArray[Any]]) -> NDArray[Any] | None:
    """View C (N,) `parts` as (N, C), if they lie in memory as the columns of such a table."""
    table, shape = parts[0].base, (len(parts[0]), len(parts))
    if not isinstance(table, np.ndarray) or not table.flags.c_contiguous:
        return None
    if table.dtype.hasobject or not 0 < table.nbytes == math.prod(shape) * parts[0].itemsize:
        return None
    table = table.reshape(-1).view(parts[0].dtype).reshape(shape)
    pairs = zip(parts, table.T, strict=True)
    is_same = all(part.__array_interface__ == own.__array_interface__ for part, own in pairs)
    return table if is_same and table.dtype.isnative else None


def _full_color(colors: NDArray[Any]) -> int:
    top = np.nanmax(colors, initial=0)
    return 1 if colors.dtype.kind in "fb" and top < 1.5 else 255 if top < 256 else 65535


def _own(values: NDArray[Any]) -> NDArray[Any]:
    return np.require(values, values.dtype.newbyteorder("="), ["C", "A", "W"])


def _column_names(base: str, width: int) -> list[str]:
    return [base] if width == 1 else [f"{base}__{number}" for number in range(width)]


def _narrowed(flat: NDArray[Any]) -> tuple[NDArray[Any], bool]:
    """Cast (N, C) values to a type that every format has, and say if they are now raw bits."""
    if flat.dtype.name in _PLAIN_TYPES:
        return flat, False
    choices = {"b": ["uint8"], "f": ["float32"], "c": []}.get(flat.dtype.kind, ["int32", "float64"])
    for dtype in choices:
        if (cast := lossless(flat, dtype)) is not None:
            return cast, False
    return np.ascontiguousarray(flat).view(np.uint32), True


def _restore(
    columns: Columns, *, name: str, column: str, width: int, raw: bool, dtype: str, shape: list[int]
) -> tuple[str, list[str], NDArray[Any]] | None:
    """Take out the attribute of one note, unless another program has removed its columns."""
    if not 0 < width <= len(columns) or not columns.keys() >= {*_column_names(column, width)}:
        return None
    flat = stack([columns.pop(part) for part in _column_names(column, width)])
    values = flat.view(dtype) if raw else lossless(flat, dtype) if flat.dtype != dtype else flat
    values = (flat if values is None else values).reshape(len(flat), *shape)
    return name, _column_names(column, width), values
