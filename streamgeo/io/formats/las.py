"""LAS and LAZ. A frame's `info` carries what it takes to write the file back as it was.

`info["las"]` holds what is true wherever the points are, and `info["crs_las"]` what is true only
in the file's coordinate system: its records, units, scales and offsets.
"""

import json
import math
import re
import struct
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from io import BytesIO
from itertools import product
from pathlib import Path
from typing import Any, BinaryIO

import laspy
import numpy as np
from numpy.typing import NDArray

from streamgeo.core import options
from streamgeo.core.disk import check_count
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.sensor import Sensor
from streamgeo.io.formats import bodies, comments, crs, dimensions, laz, pieces, vlrs
from streamgeo.io.formats import columns as cols
from streamgeo.io.formats.vlrs import Record

_OWNER = "streamgeo"
# Our records: the notes of a file that we began, of one that we added to, and the words.
_OWN_NOTES, _ADDED_NOTES, _INFO = 1, 2, 3
_EXTRA_BYTES = ("LASF_Spec", 4)
_PROJECTION, _WKT, _GEO_KEYS, _GEO_DOUBLES = "LASF_Projection", 2112, 34735, 34736
_STANDARD_TIME_FLAG, _WKT_FLAG = 1, 16
_TWO_WEEKS = 14 * 86_400
_BYTES_A_READ = 2**26
_MAX_STEPS = 2**31 - 2
_FINEST_SCALE = 1e-9


def read(path: Path, *, max_points: int) -> Frame:
    """Read the points in metres, and keep the header and records in `info`."""
    with path.open("rb") as file:
        envelope = vlrs.read_envelope(file)
        with _decompressing():
            reader = laspy.LasReader(file, closefd=False, read_evlrs=False)
            check_count(reader.header.point_count, max_points)
            parts = _read_points(file, reader)
            points, columns = _to_columns(parts, reader.header.point_count, envelope.records)
    header = reader.header
    if header.are_points_compressed and len(points):
        # LAZ has no checksum, but damage sends the points that follow it far off.
        slack = max(header.maxs - header.mins) or math.inf
        for values, low, high in zip(points.T, header.mins, header.maxs, strict=True):
            if values.min() < low - slack or values.max() > high + slack:
                raise ValueError("its points lie far outside the box in its header")
    units = _units(path, envelope.records, header.scales, points)
    return _to_frame(points, columns, units, envelope, header)


def outline(path: Path) -> bodies.Outline:
    """Read the header and records alone. The bounds are those of the header's box, in metres."""
    with path.open("rb") as file:
        envelope = vlrs.read_envelope(file)
        header = laspy.LasHeader.read_from(file, read_evlrs=False)
        with _decompressing():
            _checked_chunks(file, header)
    nothing = laspy.ScaleAwarePointRecord.zeros(0, header=header)
    corners = np.array(list(product(*zip(header.mins, header.maxs, strict=True))))
    units = _units(path, envelope.records, header.scales, corners)
    frame = _to_frame(*_to_columns([nothing], 0, envelope.records), units, envelope, header)
    bounds = np.sort(units.to_metres(corners), axis=0)[[0, -1]]
    return bodies.Outline(frame, header.point_count, bounds)


def _notes(records: list[Record]) -> tuple[bool, list[str]]:
    """Tell whether we began the file, and give our notes on its attributes."""
    is_ours = any(each.key == (_OWNER, _OWN_NOTES) for each in records)
    data = _data(records, _OWNER, _OWN_NOTES if is_ours else _ADDED_NOTES)
    return is_ours, data.decode().splitlines()


def _to_columns(
    parts: Iterable[Any], count: int, records: list[Record]
) -> tuple[NDArray[Any], cols.Columns]:
    """Unpack laspy's records into (count, 3) coordinates and the other dimensions."""
    (is_ours, notes), used = _notes(records), set[str]()

    def unpacked(record: Any) -> cols.Columns:
        layout = record.point_format
        names = [name for name in layout.dimension_names if name not in ("X", "Y", "Z")]
        # Every LAS point has the standard fields. Of ours, keep those that were given a value.
        given = {*layout.extra_dimension_names, *cols.COLORS}
        bits = _any_bits(record) if is_ours else record
        columns = {"X": np.empty((len(record), 3))}
        for axis, name in enumerate("XYZ"):
            scaled = record.array[name] * record.scales[axis]
            np.add(scaled, record.offsets[axis], out=columns["X"][:, axis])
        for name in names:
            if (
                not is_ours
                or name in given
                or (blank := np.asarray(bits[name])).any()
                or any(f'"{name}"' in note for note in notes)
            ):
                used.add(name)
                columns[name] = np.asarray(record[name])
            else:
                columns[name] = np.broadcast_to(blank, len(record))
        return columns

    columns = cols.gathered(map(unpacked, parts), count)
    return columns["X"], {name: values for name, values in columns.items() if name in used}


def _to_frame(
    points: NDArray[Any],
    columns: cols.Columns,
    units: crs.Units,
    envelope: vlrs.Envelope,
    header: Any,
) -> Frame:
    """Make the frame, converting its (N, 3) `points` to metres in place."""
    records = envelope.records
    is_ours, notes = _notes(records)
    attrs, sources = cols.to_attrs(columns, notes)
    noted = {json.loads(note)["name"] for note in notes}
    brightest = max(
        (columns[name].max(initial=0) for name in cols.COLORS if name in columns), default=0
    )
    info = comments.find_info(_data(records, _OWNER, _INFO).decode().splitlines())
    info["las"] = {
        "header": vlrs.pack(envelope.header),
        "padding": vlrs.pack(envelope.padding),
        "records": _packed(records, of_crs=False),
        "left_out": envelope.left_out,
        "point_format": header.point_format.id,
        "extra_bytes": header.point_format.num_extra_bytes,
        "is_described": bool(header.vlrs.get("ExtraBytesVlr")),
        "dimensions": {name: parts for name, parts in sources.items() if name not in noted},
        "color_step": 1 if 0 < brightest < 256 else 257,
    }
    info["crs_las"] = {
        "records": _packed(records, of_crs=True),
        "grid": [header.scales.tolist(), header.offsets.tolist()],
        "units": asdict(units) | {"sizes": list(units.sizes)},
    }
    if units.wkt:
        info["crs_wkt"] = units.wkt
    for rows in pieces.slices(len(points)):
        points[rows] = units.to_metres(points[rows])
    if info["crs_las"]["records"] or not (is_ours or _is_around_sensor(points)):
        info.setdefault("survey", True)
    frame = cols.adopt(points, attrs, info=info)
    # About the Earth's centre, up is away from it.
    is_geocentric = re.match(r"GEOCCS|GEODCRS.*CS\[Cartesian", units.wkt or "") and points[:1].any()
    return frame.replace(sensor=Sensor(up=points[0])) if is_geocentric else frame


def write(file: BinaryIO, path: Path, frame: Frame, *, scale: float | None = None) -> None:
    """Write the LAS that the frame was read from, as far as that still holds, or else LAS 1.4."""
    source, system = frame.info.get("las") or _new_source(), frame.info.get("crs_las")
    header, wkt = bytearray(vlrs.unpack(source["header"])), frame.info.get("crs_wkt")
    if system and system["units"]["wkt"] != wkt:  # The user has given another CRS.
        system = None
    units = crs.Units(**system["units"]) if system else crs.Units()
    records = [
        Record(vlrs.unpack(head), vlrs.unpack(data))
        for _, head, data in sorted([*source["records"], *(system["records"] if system else ())])
    ]
    if wkt and not system:
        crs.warn_if_not_metres(wkt)
        records.append(Record.of(_PROJECTION, _WKT, "OGC WKT", f"{wkt}\0".encode()))
        header[6] |= _WKT_FLAG if header[25] >= 4 else 0
    # Other formats lose the flag of standard time. Times of the week cannot be so far out.
    if "las" not in frame.info and "gps_time" in frame.attrs:
        times = cols.to_numpy(frame.attrs["gps_time"])
        header[6] |= _STANDARD_TIME_FLAG * bool(((times < 0) | (times > _TWO_WEEKS)).any())
    described = _data(records, *_EXTRA_BYTES) if source["is_described"] else b""
    layout, pack, extra, notes = dimensions.packer(frame, source, described)
    if layout.id >= 2:  # Colours came with LAS 1.2.
        header[25] = max(header[25], 2)
    if extra != described:
        _put(records, _EXTRA_BYTES, "Extra Bytes Record", extra)
    if "las" not in frame.info or any(each.key == (_OWNER, _OWN_NOTES) for each in records):
        _put(records, (_OWNER, _OWN_NOTES), "Attribute types", "\n".join(notes).encode() or b"\n")
    else:
        _put(records, (_OWNER, _ADDED_NOTES), "Attribute types", "\n".join(notes).encode())
    # A file with a source says for itself whether it is a survey.
    kept = (
        ["categories"] if system and not _data(records, _OWNER, _INFO) else ["categories", "survey"]
    )
    _put(
        records,
        (_OWNER, _INFO),
        "Words",
        "\n".join(comments.format_info("", frame, kept)).encode(),
    )
    points = cols.to_numpy(frame.points)

    def coordinates(rows: slice) -> NDArray[Any]:
        return units.from_metres(points[rows].astype(np.float64))

    def packed(rows: slice) -> Any:
        record = pack(rows)
        for name, values, step, offset in zip("XYZ", coordinates(rows).T, *grid, strict=True):
            record[name] = ((values - offset) / step).round().astype("i4")
        return record

    parts = map(coordinates, pieces.slices(len(points))) if len(points) else ()
    ends = [[end(axis) for axis in part.T] for part in parts for end in (np.min, np.max)]
    grid = _grid(np.reshape(ends, (-1, 3)), scale, units, system["grid"] if system else None)
    if source["left_out"]:
        warnings.warn(
            f"The new file lacks the records {', '.join(source['left_out'])}: a COPC index fits "
            f"only its own file, and at most {vlrs.MAX_KEPT >> 20} MiB of records are kept.",
            stacklevel=4,
        )
    envelope = vlrs.Envelope(bytes(header), records, vlrs.unpack(source["padding"]), [])
    body = map(packed, pieces.slices(len(points), "Writing"))
    vlrs.write_file(file, envelope, layout, body, grid, path.suffix.lower() == ".laz")


def _new_source() -> Mapping[str, Any]:
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.global_encoding.wkt = True
    header.write_to(encoded := BytesIO())
    return {
        "header": vlrs.pack(encoded.getvalue()),
        "padding": vlrs.pack(b""),
        "records": [],
        "left_out": [],
        "point_format": 6,
        "extra_bytes": 0,
        "is_described": False,
        "dimensions": {},
    }


def _packed(records: list[Record], of_crs: bool) -> list[list[Any]]:
    """Spell the records of the CRS, or the others, for JSON: each one's place, head and data."""
    return [
        [place, vlrs.pack(each.head), vlrs.pack(each.data)]
        for place, each in enumerate(records)
        if (each.key[0] == _PROJECTION or each.key == ("liblas", _WKT)) == of_crs
    ]


def _data(records: list[Record], owner: str, number: int) -> bytes:
    """Give the data of a record, or nothing. Ours may go on in more of the same ID."""
    found = [each.data for each in records if each.key == (owner, number)]
    return b"".join(found if owner == _OWNER else found[:1]).removeprefix(b"\n" * (owner == _OWNER))


def _put(records: list[Record], key: tuple[str, int], description: str, data: bytes) -> None:
    """Replace the records of `key` with as many as `data` takes."""
    place = next((n for n, each in enumerate(records) if each.key == key), len(records))
    if key == _EXTRA_BYTES and len(data) > vlrs.MAX_SHORT:
        raise InputError("LAS holds up to 341 extra values a point. Choose fewer with attrs=.")
    pieces = [data[at : at + vlrs.MAX_SHORT] for at in range(0, len(data), vlrs.MAX_SHORT)]
    records[:] = [each for each in records if each.key != key]
    records[place:place] = [Record.of(*key, description, piece) for piece in pieces]


def _units(path: Path, records: list[Record], scales: Any, points: NDArray[Any]) -> crs.Units:
    text = _data(records, _PROJECTION, _WKT) or _data(records, "liblas", _WKT)
    wkt = text.partition(b"\0")[0].decode("utf-8", "replace").strip()
    directory, doubles = (_data(records, _PROJECTION, n) for n in (_GEO_KEYS, _GEO_DOUBLES))
    keys = {
        key: struct.unpack_from("<d", doubles, 8 * value)[0] if place else value
        for key, place, _, value in struct.iter_unpack(
            "<4H", directory[8 : len(directory) // 8 * 8]
        )
        if not place or (place == _GEO_DOUBLES and 8 * value + 8 <= len(doubles))
    }
    if wkt or keys:
        return crs.units_of(path, wkt, keys, points)
    # Only degrees are given steps that are so much finer than those of height.
    if 500 * max(scales[:2]) < scales[2] < 1 and (abs(points[:, :2]) <= (360, 90)).all():
        message = f"{path} has no CRS, but its steps are those of degrees. Taking it for WGS 84."
        warnings.warn(message, stacklevel=5)
        return crs.units_of(path, "", crs.GEOGRAPHIC_KEYS, points)
    return crs.Units()


def _is_around_sensor(points: NDArray[Any]) -> bool:
    """Tell whether (N, 3) points may be a scan from the origin: near it, and with ground below."""
    sample = points[:: len(points) // 1000 + 1]
    if len(sample) == 0:
        return True
    return bool(
        np.linalg.norm(sample, axis=1).min() < 50 and np.quantile(sample[:, 2], 0.02) < -0.25
    )


def _checked_chunks(file: BinaryIO, header: Any) -> int:
    """Check that the file has room for its points, and count its compressed chunks."""
    file.seek(header.offset_to_point_data)
    if not header.are_points_compressed:
        bodies.check_room(file, header.point_count * header.point_format.size)
        return 0
    return laz.checked_chunks(file, header) if header.point_count else 0


def _read_points(file: BinaryIO, reader: Any) -> Iterator[Any]:
    """Read laspy's records, in pieces, so that memory grows with the points that are there."""
    header = reader.header
    # With threads, lazrs sets aside a whole chunk, however few points there are.
    if _checked_chunks(file, header) == 1:
        reader.laz_backend = laspy.LazBackend.Lazrs
    file.seek(header.offset_to_point_data)
    step = _BYTES_A_READ // header.point_format.size
    for rows in pieces.slices(header.point_count, "Reading"):
        for start in range(rows.start, max(rows.stop, 1), step):
            yield reader.read_points(min(step, rows.stop - start))


@contextmanager
def _decompressing() -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        if type(error).__name__ == "PanicException":  # lazrs, which is in Rust.
            raise ValueError(f"it does not decompress ({error})") from error
        raise


def _any_bits(record: Any) -> Any:
    """Reduce all points of `record` to one by bitwise OR."""
    size = record.array.itemsize
    data = record.array.view(np.uint8)
    # Long rows first, since NumPy is slow along short ones.
    body, tail = np.split(data, [len(data) - len(data) % (64 * size)])
    rest = np.concatenate([np.bitwise_or.reduce(body.reshape(-1, 64 * size)), tail])
    bits = np.bitwise_or.reduce(rest.reshape(-1, size))
    return laspy.PackedPointRecord(bits.view(record.array.dtype), record.point_format)


def _grid(points: NDArray[Any], scale: float | None, units: crs.Units, old: Any) -> NDArray[Any]:
    """Choose (2, 3) scales and offsets: the `old`, or else the finest that span `points`."""
    low, high = (points.min(axis=0), points.max(axis=0)) if len(points) else np.zeros((2, 3))
    if old and scale is None:
        steps = (np.array([low, high]) - old[1]) / old[0]
        if not len(points) or (abs(steps + 0.5) < 2**31).all():
            return np.array(old)
        message = "The points have left the range of their LAS file's offsets, so these change."
        warnings.warn(message, stacklevel=5)
    offsets = ((low + high) / 2).round()
    least = np.maximum(np.maximum(high - offsets, offsets - low) / _MAX_STEPS, _FINEST_SCALE)
    if scale is None:
        return np.array([np.full(3, 10.0 ** math.ceil(math.log10(least.max()))), offsets])
    if options.positive("scale", scale) < (finest := (least * units.sizes).max()):
        raise InputError(f"scale must be at least {finest:.2g} for points this far apart.")
    return np.array([np.divide(scale, units.sizes), offsets])
