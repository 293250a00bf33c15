"""LAS and LAZ, through laspy."""

import math
import struct
from pathlib import Path
from typing import Any, BinaryIO

import laspy
import numpy as np
from laspy.vlrs.known import WktCoordinateSystemVlr
from numpy.typing import NDArray

from streamgeo.core import options
from streamgeo.core.disk import check_count
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.io.formats import bodies, laz
from streamgeo.io.formats import columns as cols

_OWNER = "streamgeo"
_BYTES_A_READ = 2**26
_MAX_STEPS = 2**31 - 2
_FINEST_SCALE = 1e-9
_VLR_HEADER = 54


def read(path: Path, *, max_points: int) -> Frame:
    with path.open("rb") as file:
        _check_offsets(file)
        header, record = _read_points(file, max_points)
    names = [name for name in header.point_format.dimension_names if name not in ("X", "Y", "Z")]
    axes = [np.asarray(record[axis]) for axis in cols.XYZ]
    if header.are_points_compressed and len(record):
        # LAZ has no checksum, but damage sends the points that follow it far astray.
        slack = max(header.maxs - header.mins) or math.inf
        for values, low, high in zip(axes, header.mins, header.maxs, strict=True):
            if values.min() < low - slack or values.max() > high + slack:
                raise ValueError("its points lie far outside the box in its header")
    info, notes = {}, []
    for vlr in header.vlrs:
        if isinstance(vlr, WktCoordinateSystemVlr):
            info["crs_wkt"] = vlr.string
        elif vlr.user_id == _OWNER:
            # Every LAS point has the standard fields; keep those that were given a value.
            notes = vlr.record_data.decode().splitlines()
            given = {*header.point_format.extra_dimension_names, *cols.COLORS}
            used = _any_bits(record)
            names = [
                name
                for name in names
                if name in given
                or np.asarray(used[name]).any()
                or any(f'"{name}"' in note for note in notes)
            ]
    columns = {name: np.asarray(record[name]) for name in names}
    return cols.to_frame(dict(zip(cols.XYZ, axes, strict=True)) | columns, notes, info=info)


def write(file: BinaryIO, path: Path, frame: Frame, *, scale: float | None = None) -> None:
    """LAS 1.4. Attributes go in the standard fields that hold them exactly, or in extra bytes."""
    standard = {dim.name: dim for dim in laspy.PointFormat(7).dimensions}
    fitting = {
        name
        for name, values in frame.attrs.items()
        if name in standard.keys() - {"X", "Y", "Z"}
        and _fits(cols.to_numpy(values), standard[name])
    }
    reserved = {*standard.keys() - fitting, "bit_fields", "classification_flags"}
    columns, notes = cols.from_frame(frame, reserved=reserved)
    points = cols.stack([columns.pop(axis) for axis in cols.XYZ]).astype(np.float64)
    header = laspy.LasHeader(version="1.4", point_format=7 if "red" in columns else 6)
    header.offsets, header.scales = _grid(points, scale)
    header.add_extra_dims(
        [laspy.ExtraBytesParams(n, v.dtype) for n, v in columns.items() if n not in standard]
    )
    header.vlrs.append(laspy.VLR(_OWNER, 1, "Attribute types", "\n".join(notes).encode()))
    if "crs_wkt" in frame.info:
        header.vlrs.append(WktCoordinateSystemVlr(frame.info["crs_wkt"]))
    header.global_encoding.wkt = True
    data = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(points), header=header))
    data.X, data.Y, data.Z = ((points - header.offsets) / header.scales).round().astype("i4").T
    for name, values in columns.items():
        if name in cols.COLORS:
            values = values.astype(np.uint16) * 257
        data[name] = values.astype(standard[name].dtype or np.uint8) if name in standard else values
    data.write(file, do_compress=path.suffix.lower() == ".laz")


def _check_offsets(file: BinaryIO) -> None:
    """laspy takes these counts on trust."""
    start = file.read(104)
    if not start.startswith(b"LASF") or len(start) < 104:
        raise ValueError("it does not start with a LAS header")
    offset, records = struct.unpack_from("<II", start, 96)
    file.seek(0)
    bodies.check_room(file, max(offset, records * _VLR_HEADER))


def _read_points(file: BinaryIO, max_points: int) -> tuple[Any, Any]:
    try:
        reader = laspy.LasReader(file, closefd=False, read_evlrs=False)
        header = reader.header
        check_count(header.point_count, max_points)
        if not header.are_points_compressed:
            bodies.check_room(file, header.point_count * header.point_format.size)
        elif header.point_count:
            # With threads, lazrs sets aside a whole chunk, however few points there are.
            if laz.checked_chunks(file, header) == 1:
                reader.laz_backend = laspy.LazBackend.Lazrs
            file.seek(header.offset_to_point_data)
        # In pieces, so that memory grows with the points that are there, not those claimed.
        step = _BYTES_A_READ // header.point_format.size
        pieces = [piece.array for piece in reader.chunk_iterator(step)]
    except BaseException as error:
        if type(error).__name__ == "PanicException":  # lazrs, which is in Rust.
            raise ValueError(f"it does not decompress ({error})") from error
        raise
    array = pieces[0] if len(pieces) == 1 else np.concatenate(pieces or [np.zeros(0)])
    if len(array) != header.point_count:
        raise ValueError(f"its header claims {header.point_count:,} points, not {len(array):,}")
    array = array if pieces else np.zeros(0, header.point_format.dtype())
    layout = header.point_format, header.scales, header.offsets
    return header, laspy.ScaleAwarePointRecord(array, *layout)


def _any_bits(record: Any) -> Any:
    """A record of one point, with every bit set that is set in any point of `record`."""
    size = record.array.itemsize
    data = record.array.view(np.uint8)
    # Long rows first, since NumPy is slow along short ones.
    body, tail = np.split(data, [len(data) - len(data) % (64 * size)])
    rest = np.concatenate([np.bitwise_or.reduce(body.reshape(-1, 64 * size)), tail])
    bits = np.bitwise_or.reduce(rest.reshape(-1, size))
    return laspy.PackedPointRecord(bits.view(record.array.dtype), record.point_format)


def _fits(values: NDArray[Any], dimension: Any) -> bool:
    if values.ndim != 1 or values.dtype.kind == "c":
        return False
    cast = cols.lossless(values, dimension.dtype or np.uint8)
    return cast is not None and cast.max(initial=0) <= dimension.max


def _grid(points: NDArray[Any], scale: float | None) -> tuple[NDArray[Any], NDArray[Any]]:
    """Offsets, and scales: by default the finest power of ten at which int32 spans the points."""
    low, high = (points.min(axis=0), points.max(axis=0)) if len(points) else np.zeros((2, 3))
    offsets = ((low + high) / 2).round()
    least = max(np.maximum(high - offsets, offsets - low).max() / _MAX_STEPS, _FINEST_SCALE)
    if scale is None:
        scale = 10.0 ** math.ceil(math.log10(least))
    elif options.positive("scale", scale) < least:
        raise InputError(f"scale must be at least {least:.2g} for points this far apart.")
    return offsets, np.full(3, scale)
