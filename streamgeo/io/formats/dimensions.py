"""Putting a frame's attributes into the dimensions of LAS points."""

from collections.abc import Callable, Mapping
from typing import Any

import laspy
import numpy as np
import torch
from laspy.vlrs.known import ExtraBytesStruct, ExtraBytesVlr
from numpy.typing import NDArray
from torch import Tensor

from streamgeo.core.frame import Frame
from streamgeo.io.formats import columns as cols
from streamgeo.io.formats import pieces

# The point format that is each one with colours.
_WITH_COLORS = {0: 2, 1: 3, 4: 5, 6: 7, 9: 10}
_DESCRIPTION_SIZE = 192
_UNREGISTERED = "ExtraBytes"


def packer(
    frame: Frame, source: Mapping[str, Any], described: bytes
) -> tuple[Any, Callable[[slice], Any], bytes, list[str]]:
    """Choose the dimensions of LAS points for a frame's attributes.

    An attribute goes back into the dimensions that it was read from. Others go into the standard
    dimension of their name if that holds them exactly, and otherwise into extra bytes.

    Args:
        source: The frame's `info["las"]`.
        described: The data of the extra bytes record that it was read with.
    Returns:
        The point format; a function that makes laspy's record of some rows, with X, Y and Z left
        at zero; the data of the extra bytes record; and the notes on the attributes.
    """
    old = _point_format(source["point_format"], described, source["extra_bytes"])
    rest = dict(frame.attrs)

    def restored(name: str, rows: slice) -> cols.Columns | None:
        parts, values = source["dimensions"][name], cols.to_numpy(frame.attrs[name][rows])
        if parts == [*cols.COLORS] and values.dtype == np.uint8:
            values = values.astype(np.uint16) * source["color_step"]
        return _place(values, [old.dimension_by_name(n) for n in parts])

    cuts = pieces.slices(len(frame))
    kept = [n for n in source["dimensions"] if n in rest and all(restored(n, c) for c in cuts)]
    columns = dict.fromkeys(part for name in kept for part in source["dimensions"][name])
    rest = {name: values for name, values in rest.items() if name not in kept}
    number = _WITH_COLORS.get(old.id, old.id) if "colors" in rest else old.id
    standard = {each.name: each for each in laspy.PointFormat(number).dimensions}
    fitting = {
        name
        for name in (rest.keys() & standard.keys()) - {"X", "Y", "Z", *columns}
        if _place(cols.to_numpy(rest[name]), [standard[name]]) is not None
    }
    packed = laspy.PointFormat(number).dtype().names
    reserved = {name.lower() for name in (*standard, *packed, *columns)} - fitting
    deep = _deep_colors(rest.get("colors"))
    rest = {name: values for name, values in rest.items() if not (deep and name == "colors")}
    added, notes = cols.from_attrs(rest, {}, reserved=reserved)
    new = {name: values for name, values in added.items() if name not in standard}
    known = _descriptions(old, described)
    extra = b"".join(
        _describe(name, new[name].dtype, known.get(name, b"")) if name in new else known[name]
        for name in known | new
        if name in columns or name in new
    )
    layout = _point_format(number, extra)
    if _UNREGISTERED in columns.keys() - known.keys():  # Bytes that no record describes come last.
        layout.dimensions.append(old.dimension_by_name(_UNREGISTERED))

    def pack(rows: slice) -> Any:
        points = laspy.PackedPointRecord.zeros(rows.stop - rows.start, layout)
        placed = {n: part for name in kept for n, part in (restored(name, rows) or {}).items()}
        for name, values in added.items():
            is_color = name in cols.COLORS
            placed[name] = values[rows].astype(np.uint16) * 257 if is_color else values[rows]
        placed |= {name: values[rows] for name, values in deep.items()}
        for name, values in placed.items():
            if name in (points.array.dtype.names or ()):
                points.array[name] = values
            else:
                points[name] = values.astype(np.uint8)
        return points

    return layout, pack, extra, notes


def _deep_colors(colors: Tensor | None) -> cols.Columns:
    """Give the columns of (N, 3) colours that need LAS's 16 bits and fit them; of others, none."""
    if colors is None or colors.dtype != torch.uint16 or colors.shape[1:] != (3,):
        return {}
    values = cols.as_colors(cols.to_numpy(colors))
    return dict(zip(cols.COLORS, values.T, strict=True)) if values.dtype == np.uint16 else {}


def _point_format(number: int, described: bytes, extra_bytes: int = 0) -> Any:
    layout, record = laspy.PointFormat(number), ExtraBytesVlr()
    record.parse_record_data(described)
    for dimension in record.type_of_extra_dims():
        layout.add_extra_dimension(dimension)
    if (rest := extra_bytes - layout.num_extra_bytes) > 0:
        layout.add_extra_dimension(
            laspy.ExtraBytesParams(_UNREGISTERED, np.dtype(("u1", (rest,) * (rest > 1))))
        )
    return layout


def _descriptions(layout: Any, described: bytes) -> dict[str, bytes]:
    """Split an extra bytes record by dimension."""
    starts = range(0, len(described), _DESCRIPTION_SIZE)
    pieces = (described[start : start + _DESCRIPTION_SIZE] for start in starts)
    return dict(zip(layout.extra_dimension_names, pieces, strict=False))


def _describe(name: str, dtype: np.dtype[Any], old: bytes) -> bytes:
    """Describe a dimension of plain values, in the `old` words if those do."""
    known = old and ExtraBytesStruct.from_buffer_copy(old)
    if known and known.dtype() == dtype and known.scale is None and known.offset is None:
        return old
    kind = laspy.extradims.get_id_for_extra_dim_type(dtype)
    return bytes([0, 0, kind, 0]) + name.encode().ljust(188, b"\0")


def _place(values: NDArray[Any], dimensions: list[Any]) -> cols.Columns | None:
    """Give the raw values of the `dimensions` that an attribute fills; None if it does not fit."""
    width = sum(dimension.num_elements for dimension in dimensions)
    if values.dtype.kind == "c" or values.shape[1:] != ((width,) if width > 1 else ()):
        return None
    placed = {}
    for dimension, part in zip(dimensions, values.T if dimensions[1:] else [values], strict=True):
        dtype = np.dtype(dimension.dtype or np.uint8).base
        if dimension.scales is not None:
            part = (part - dimension.offsets) / dimension.scales
            part = part.astype(dtype) if dtype.kind == "f" else part.round()
        cast = cols.lossless(part, dtype)
        if cast is None or (dimension.dtype is None and cast.max(initial=0) > dimension.max):
            return None
        placed[dimension.name] = cast
    return placed
