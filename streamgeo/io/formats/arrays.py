"""Bare arrays: NumPy's .npy, and the .bin scans of KITTI and nuScenes."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from streamgeo.core.disk import check_count
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.sensor import Sensor
from streamgeo.io.formats import bodies
from streamgeo.io.formats import columns as cols

_KITTI = (*cols.XYZ, "intensity")
_NUSCENES = (*_KITTI, "ring")
_MAX_RANGE = 10_000.0
_LIDAR = Sensor(kind="lidar")


def mapped(path: Path) -> NDArray[Any]:
    """Memory-map a .npy file, which checks its header against its size and refuses pickles."""
    with path.open("rb") as file:
        # NumPy sets aside as much as a header of the longer kind says that it takes.
        if np.lib.format.read_magic(file) > (1, 0):
            bodies.check_room(file, int.from_bytes(file.read(4), "little"))
    return np.lib.format.open_memmap(path, mode="r")


def read_npy(path: Path, *, max_points: int, columns: Sequence[str] | None = None) -> Frame:
    """Read an (N, 3 or more) or (H, W, 3) array, or a structured one with fields x, y and z."""
    array = mapped(path)
    rows = array.shape if array.dtype.names else array.shape[:-1]
    check_count(math.prod(rows), max_points)
    grid: dict[str, Any] = {"height": rows[0], "width": rows[1]} if len(rows) == 2 else {}
    if array.dtype.names:
        fields = cols.from_records(np.asarray(array).reshape(-1))
        axes = [name for axis in cols.XYZ for name in (axis, axis.upper()) if name in fields]
        axes = [*cols.XYZ] if fields.keys() >= {*cols.XYZ} else axes
        points, words = cols.stack([fields.pop(axis) for axis in axes] or [array]), {}
        for name, values in fields.items():
            if values.dtype.kind in "SU":
                fields[name], words[name] = cols.to_categories(values.astype(str))
            elif name.lower() in ("label", "labels"):
                fields[name] = cols.comparable(values)
        return cols.adopt(points, fields, info=grid | ({"categories": words} if words else {}))
    if array.ndim not in (2, 3) or array.shape[-1] < 3 or (array.ndim == 2 and _on_its_side(array)):
        raise InputError(f"it has shape {array.shape}. Save one row of x, y, z a point: (N, 3).")
    table = np.asarray(array).reshape(-1, array.shape[-1])
    return cols.to_frame(_named(table, columns or cols.name_extras(table)), info=grid)


def write_npy(file: BinaryIO, path: Path, frame: Frame) -> None:
    """Write (N, 3) points, or a structured array if there are attributes."""
    points = cols.to_numpy(frame.points)
    attrs = {name: cols.to_numpy(values) for name, values in frame.attrs.items()}
    attrs |= {n: np.array(words, str)[attrs[n]] for n, words in cols.categories_of(frame).items()}
    if attrs.keys() & {*cols.XYZ, ""}:
        raise InputError("In .npy no attribute can be named x, y, z or nothing. Rename it.")
    fields = {**dict(zip(cols.XYZ, points.T, strict=True)), **attrs}
    np.save(file, cols.to_records(fields) if attrs else points, allow_pickle=False)


def read_scan(path: Path, *, max_points: int, columns: Sequence[str] | None = None) -> Frame:
    """Read rows of float32: KITTI's four or nuScenes' five, unless `columns` names others."""
    size = path.stat().st_size
    layouts = [columns] if columns else [_NUSCENES] if _is_nuscenes(path) else [_KITTI, _NUSCENES]
    fitting = [names for names in layouts if size and size % (4 * len(names)) == 0]
    if not fitting:
        lengths = " or ".join(str(4 * len(names)) for names in layouts)
        raise ValueError(f"its {size:,} bytes are not one or more rows of {lengths} bytes")
    check_count(size // (4 * len(fitting[0])), max_points)
    values = np.fromfile(path, "<f4")
    # A KITTI scan that was cut short may divide into fives, and a nuScenes scan into fours.
    for names in fitting:
        table = values.reshape(-1, len(names))
        if columns or _is_plausible(table):
            frame = cols.to_frame(_named(table, names), sensor=_LIDAR)
            x, y, z = frame.points.numpy().T
            returned = (x != 0) | (y != 0) | (z != 0)
            frame = frame if returned.all() else frame.select(returned)
            if names is _NUSCENES:
                frame = frame.with_attrs(ring=frame.attrs["ring"].short())
            return frame
    raise ValueError(
        "its values are implausible for a KITTI or nuScenes scan. For other rows of float32, "
        'name them, as in columns=["x", "y", "z"]'
    )


def write_scan(file: BinaryIO, path: Path, frame: Frame) -> None:
    """Write KITTI's rows, or nuScenes' if the name ends in .pcd.bin."""
    extras = (_NUSCENES if _is_nuscenes(path) else _KITTI)[3:]
    attrs = cols.held(frame.attrs, "A .bin scan", dict.fromkeys(extras, ()))
    # An empty file would look cut short, so an empty frame is one beam with no return.
    table = np.zeros((max(len(frame), 1), 3 + len(extras)), "<f4")
    table[: len(frame), :3] = cols.to_numpy(frame.points)
    for name, values in attrs.items():
        table[: len(frame), 3 + extras.index(name)] = values
    if not _is_plausible(table):
        raise InputError(
            f"A .bin scan holds float32 points within {_MAX_RANGE:,.0f} m of the sensor, and "
            "intensities from 0 to 65535. Write this frame as PLY, PCD or LAS."
        )
    cols.check_float32(cols.to_numpy(frame.points), "A .bin scan")
    file.write(table.data)


def _named(table: NDArray[Any], names: Sequence[str]) -> cols.Columns:
    if len(names) != table.shape[1]:
        raise InputError(f"columns has {len(names)} names, but it has {table.shape[1]} columns.")
    return dict(zip(names, table.T, strict=True))


def _on_its_side(array: NDArray[Any]) -> bool:
    return array.shape[0] in (3, 4) and array.shape[1] > 16


def _is_nuscenes(path: Path) -> bool:
    return path.name.lower().endswith(".pcd.bin")


def _is_plausible(table: NDArray[Any]) -> bool:
    """Tell whether (N, 4 or 5) values could be a scan, and not other bytes read as float32."""
    if not np.isfinite(table).all():
        table = table[np.isfinite(table).all(axis=1)]
    reach = np.abs(table)
    ring = table[:, 4:]
    return bool(
        # Whole numbers and text read as float32 are mostly tiny or huge.
        np.count_nonzero((reach > 0) & (reach < 1e-30)) <= table.size // 100
        and (reach.max(initial=0) <= _MAX_RANGE or reach[:, :3].max() <= _MAX_RANGE)
        and 0 <= table[:, 3].min(initial=0) <= table[:, 3].max(initial=0) <= 65535
        and ((ring == ring.round()) & (ring >= 0) & (ring < 1024)).all()
    )
