"""PCL's PCD, in its three encodings."""

import struct
import warnings
from pathlib import Path
from typing import Any, BinaryIO

import lzf
import numpy as np

from streamgeo.core import options
from streamgeo.core.disk import check_count
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.sensor import Sensor
from streamgeo.geometry.recognition import recognize_sensor
from streamgeo.io.formats import bodies, comments, rows
from streamgeo.io.formats import columns as cols

_ENCODINGS = ("binary", "binary_compressed", "ascii")
_NO_VIEWPOINT = [0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0]
# LZF's longest match is 264 bytes, and takes 3.
_MAX_LZF_RATIO = 88


def read(path: Path, *, max_points: int) -> Frame:
    """Read the points, with any viewpoint and grid."""
    with path.open("rb") as file:
        lines, header, count = _read_header(file)
        check_count(count, max_points)
        encoding = header["DATA"][0].lower()
        columns = _read_body(file, len(lines), encoding, _row_type(header), count)
    return _to_frame(columns, lines, header)


def outline(path: Path) -> bodies.Outline:
    """Read the header alone."""
    with path.open("rb") as file:
        lines, header, count = _read_header(file)
        row = _row_type(header)
        _check_body(file, header["DATA"][0].lower(), row, count)
    columns = cols.from_records(np.zeros(0, row))
    return bodies.Outline(_to_frame(columns, lines, header), count)


def _read_header(file: BinaryIO) -> tuple[list[str], dict[str, list[str]], int]:
    """Read the header's lines, its values by key, and the number of points."""
    lines = bodies.read_header(file, lambda line: line.upper().startswith("DATA"))
    header = {words[0].upper(): words[1:] for words in map(str.split, lines) if words}
    height, width = _size(header)
    if (count := int(header.get("POINTS", [width * height])[0])) != width * height:
        raise ValueError(f"it claims {count:,} points in {height:,} rows of {width:,}")
    return lines, header, count


def _size(header: dict[str, list[str]]) -> tuple[int, int]:
    return int(header.get("HEIGHT", [1])[0]), int(header["WIDTH"][0])


def _to_frame(columns: cols.Columns, lines: list[str], header: dict[str, list[str]]) -> Frame:
    height, width = _size(header)
    columns = {name: values for name, values in columns.items() if not name.startswith("_ ")}
    _unpack_colors(columns)
    info = comments.find_info(lines) | ({"height": height, "width": width} if height > 1 else {})
    fields: dict[str, Any] = {}
    viewpoint = [float(word) for word in header.get("VIEWPOINT", _NO_VIEWPOINT)]
    if viewpoint != _NO_VIEWPOINT and any(viewpoint[3:]):
        from scipy.spatial.transform import Rotation

        pose = np.eye(4)
        pose[:3, :3] = Rotation.from_quat([*viewpoint[4:], viewpoint[3]]).as_matrix()
        pose[:3, 3] = viewpoint[:3]
        fields["sensor"] = Sensor(pose=pose, up=(0, 0, 1))
    frame = cols.to_frame(columns, comments.find(lines, "attribute"), info, **fields)
    return frame.replace(sensor=recognize_sensor(frame)) if min(height, width) > 1 else frame


def write(
    file: BinaryIO,
    path: Path,
    frame: Frame,
    *,
    encoding: str | None = None,
    organized: bool | None = None,
) -> None:
    """Write the points and all attributes; with `organized`, on their image grid."""
    normals = ("normal_x", "normal_y", "normal_z")
    columns, notes = cols.from_frame(frame, normals=normals, reserved=("rgb", "rgba"))
    if encoding is None:
        # From a binary PCD, Open3D's legacy reader takes float64 for zeros without a word.
        wide = any(columns[name].itemsize == 8 for name in ("x", "normal_x") if name in columns)
        encoding = "ascii" if wide else "binary"
    options.choice("encoding", encoding, _ENCODINGS)
    if "red" in columns:
        packed = np.zeros(len(frame), np.uint32)
        for name in cols.COLORS:
            packed <<= 8
            packed |= columns.pop(name)
        # As PCL does: a float's bits in binary, but a whole number in text.
        columns["rgb"] = packed if encoding == "ascii" else packed.view(np.float32)
    has_grid = organized is None and frame.info.get("height", 1) > 1 and "width" in frame.info
    grid = _grid(frame) if organized or has_grid else None
    if grid is None and organized:
        raise InputError(
            "organized needs a pixel of its own for each point, and the image's size from the "
            'intrinsics or from frame.info["height"] and ["width"].'
        )
    if grid is None and has_grid:
        warnings.warn(
            "The PCD is not organised, since its points no longer have a pixel each. "
            "organized=False writes it so without this warning.",
            stacklevel=4,
        )
    height, width = grid or (1, len(frame))
    if grid:
        for name, values in columns.items():
            columns[name] = np.full(height * width, np.nan if name in cols.XYZ else 0, values.dtype)
            columns[name][cols.to_numpy(frame.index)] = values
    header = {
        "VERSION": [0.7],
        "FIELDS": list(columns),
        "SIZE": [part.itemsize for part in columns.values()],
        "TYPE": [part.dtype.kind.upper() for part in columns.values()],
        "COUNT": [1] * len(columns),
        "WIDTH": [width],
        "HEIGHT": [height],
        "VIEWPOINT": _viewpoint(frame.sensor),
        "POINTS": [width * height],
        "DATA": [encoding],
    }
    lines = comments.format_comments("# ", "attribute", notes) + comments.format_info("# ", frame)
    lines += [" ".join(map(str, [key, *values])) for key, values in header.items()]  # type: ignore[misc]
    file.write("\n".join([*lines, ""]).encode())
    if encoding == "ascii":
        rows.write_rows(file, list(columns.values()))
    elif encoding == "binary":
        cols.write_records(file, columns)
    else:
        plain = b"".join(part.tobytes() for part in columns.values())
        if len(plain) >= 2**31:
            raise InputError('binary_compressed holds under 2 GiB. Pass encoding="binary".')
        body = lzf.compress(plain, len(plain) + len(plain) // 16 + 64) if plain else b""
        file.writelines([struct.pack("<II", len(body), len(plain)), body])


def _row_type(header: dict[str, list[str]]) -> np.dtype[Any]:
    names = header["FIELDS"]
    if not {*map(str.upper, header["TYPE"])} <= {*"IUF"} or not {*header["SIZE"]} <= {*"1248"}:
        raise ValueError("its TYPE or SIZE is not that of a number")
    counts = map(int, header.get("COUNT", ["1"] * len(names)))
    fields = zip(names, header["TYPE"], header["SIZE"], counts, strict=True)
    # "_" is padding, and may come more than once.
    return np.dtype(
        [
            (f"_ {n}" if name == "_" else name, f"<{kind.lower()}{size}", (count,) * (count != 1))
            for n, (name, kind, size, count) in enumerate(fields)
        ]
    )


def _check_body(file: BinaryIO, encoding: str, row: np.dtype[Any], count: int) -> int:
    """Check that the file has room for its points; give their bytes if they are compressed."""
    if encoding not in _ENCODINGS:
        raise ValueError(f"its DATA is {encoding!r}")
    if encoding == "ascii":
        bodies.check_room(file, count * row.itemsize // 8)
        bodies.check_lines(file, count)
        return 0
    if encoding == "binary" or count == 0:
        bodies.check_room(file, count * row.itemsize)
        return 0
    packed, size = struct.unpack("<II", file.read(8))
    bodies.check_room(file, packed)
    if size != count * row.itemsize or size > packed * _MAX_LZF_RATIO:
        raise ValueError(f"its {packed:,} compressed bytes are not {count:,} points")
    return packed


def _read_body(
    file: BinaryIO, header: int, encoding: str, row: np.dtype[Any], count: int
) -> cols.Columns:
    packed, size = _check_body(file, encoding, row, count), count * row.itemsize
    if encoding == "ascii":
        return rows.read_columns(file, header, row, count)
    if not packed:
        return bodies.read_columns(file, row, count)
    plain = lzf.decompress(file.read(packed), size)
    if plain is None or len(plain) != size:
        raise ValueError("its points do not decompress")
    # Here each field is stored whole, one after another.
    return {
        name: np.frombuffer(plain, dtype, count, offset * count)
        for name, (dtype, offset, *_) in (row.fields or {}).items()
    }


def _unpack_colors(columns: cols.Columns) -> None:
    for name in list(columns):
        if name.lower() in ("rgb", "rgba") and columns[name].itemsize == 4:
            packed = np.ascontiguousarray(columns.pop(name))
            blue, green, red, alpha = packed.view(np.uint8).reshape(-1, 4).T
            columns |= {"red": red, "green": green, "blue": blue}
            if name.lower() == "rgba":
                columns["alpha"] = alpha


def _grid(frame: Frame) -> tuple[int, int] | None:
    """Give the height and width that `frame.index` counts in, if each point has its own pixel."""
    camera = frame.sensor.intrinsics
    size = vars(camera) if camera else frame.info
    height, width = size.get("height", 0), size.get("width", 0)
    index = cols.to_numpy(frame.index)
    inside = index.min(initial=0) >= 0 and index.max(initial=0) < height * width
    return (height, width) if inside and np.bincount(index).max(initial=0) <= 1 else None


def _viewpoint(sensor: Sensor) -> list[float]:
    turn = _NO_VIEWPOINT[3:]
    if not np.array_equal(sensor.pose[:3, :3], np.eye(3)) and np.linalg.det(sensor.pose) > 0:
        from scipy.spatial.transform import Rotation

        turn = np.roll(Rotation.from_matrix(sensor.pose[:3, :3]).as_quat(), 1).tolist()
    return [*sensor.viewpoint.tolist(), *turn]
