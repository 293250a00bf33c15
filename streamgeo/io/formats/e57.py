"""ASTM E57, through pye57's binding of libE57Format. Its lengths are always metres."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from streamgeo.core.disk import check_count
from streamgeo.core.extras import import_extra
from streamgeo.core.frame import Frame
from streamgeo.io.formats import columns as cols
from streamgeo.io.formats import stations

_CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
_COLORS = ("colorRed", "colorGreen", "colorBlue")
_NORMALS = ("nor:normalX", "nor:normalY", "nor:normalZ")

write = stations.refuse_to_write


def read(path: Path, *, max_points: int, scan: int | None = None) -> Frame:
    """Read every scan, or only number `scan`, into the file's registered coordinates."""
    pye57 = import_extra("pye57", extra="e57")
    try:
        with pye57.E57(str(path)) as file:
            headers = [file.get_header(n) for n in stations.chosen(scan, file.scan_count)]
            check_count(sum(header.point_count for header in headers), max_points)
            scans = [_scan(header, _fields(pye57.libe57, file, header)) for header in headers]
            crs = _value(file.root, "coordinateMetadata", default="")
    except pye57.libe57.E57Exception as error:
        # The lines after the first are for the library's own developers.
        raise ValueError(str(error).strip().partition("\n")[0]) from error
    return stations.to_frame(scans, **({"coordinate_metadata": crs} if crs else {}))


def _fields(libe57: Any, file: Any, header: Any) -> cols.Columns:
    """Read each numeric field, (N,). pye57's own reader takes few, and only 8-bit colours."""
    prototype, count = libe57.StructureNode(header.points.prototype()), header.point_count
    numeric = (libe57.FloatNode, libe57.IntegerNode, libe57.ScaledIntegerNode)
    nodes = {name: prototype[name] for name in header.point_fields}
    fields = {name: np.empty(count) for name in nodes if isinstance(nodes[name], numeric)}
    if count:
        buffers = libe57.VectorSourceDestBuffer()
        for name, values in fields.items():
            buffers.append(
                libe57.SourceDestBuffer(file.image_file, name, values, count, True, True)
            )
        reader = header.points.reader(buffers)
        try:
            if (found := reader.read()) != count:
                raise ValueError(f"a scan claims {count:,} points, and has {found:,}")
        finally:
            reader.close()
    for name in fields:
        if name in _COLORS:
            fields[name] = _color_channel(fields[name], header.node, name, nodes[name])
        elif isinstance(nodes[name], libe57.IntegerNode):
            ends = (nodes[name].minimum(), nodes[name].maximum())
            fits = [
                t
                for t in ("u1", "i4", "i8")
                if np.iinfo(t).min <= ends[0] <= ends[1] <= np.iinfo(t).max
            ]
            fields[name] = fields[name].astype(fits[0])
    return fields


def _color_channel(values: NDArray[Any], scan: Any, name: str, node: Any) -> NDArray[np.uint16]:
    """Stretch a channel from the scan's colour limits, or else the field's own, to 16 bits."""
    low = _value(scan, "colorLimits", f"{name}Minimum", default=node.minimum())
    high = _value(scan, "colorLimits", f"{name}Maximum", default=node.maximum())
    if not 0 < high - low < 2**16:  # The field is unbounded, so only its values tell.
        low, high = 0, next((top for top in (1, 255) if values.max(initial=0) <= top), 65535)
    return (
        np.nan_to_num((values - low) * (65535 / (high - low))).round().clip(0, 65535).astype("u2")
    )


def _scan(header: Any, fields: cols.Columns) -> stations.Scan:
    def take(names: tuple[str, ...]) -> NDArray[Any] | None:
        has_all = fields.keys() >= set(names)
        return cols.stack([fields.pop(name) for name in names]) if has_all else None

    points, polar = take(_CARTESIAN), take(_SPHERICAL)
    states = {
        system: fields.pop(f"{system}InvalidState", 0) for system in ("cartesian", "spherical")
    }
    state = states["spherical" if points is None else "cartesian"]
    if points is None:
        if polar is None:
            raise ValueError(f"a scan has no coordinates among its fields {header.point_fields}")
        distance, azimuth, elevation = polar.T
        level = distance * np.cos(elevation)
        points = cols.stack(
            [level * np.cos(azimuth), level * np.sin(azimuth), distance * np.sin(elevation)]
        )
    points = points.astype(np.float64, copy=False)
    # 1 is a direction without a range, and 2 is nothing at all.
    points[np.broadcast_to(state != 0, len(points))] = np.nan
    attrs = {}
    if (colors := take(_COLORS)) is not None:
        attrs["colors"] = colors
    if (normals := take(_NORMALS)) is not None:
        attrs["normals"] = normals.astype(np.float32)
    if "intensity" in fields:
        attrs["intensity"] = fields.pop("intensity").astype(np.float32)
    pixels, grid = None, (1, 1)
    if (cells := take(("rowIndex", "columnIndex"))) is not None and len(cells):
        rows, columns = (cells.astype(np.int64) - min(0, int(cells.min()))).T
        grid = int(rows.max()) + 1, int(columns.max()) + 1
        pixels = rows * grid[1] + columns
    for name, values in fields.items():
        attrs[re.sub(r"(?<=[a-z])(?=[A-Z])|:", "_", name).lower()] = values
    return stations.Scan(points, attrs, _pose(header.node), pixels, grid)


def _pose(scan: Any) -> NDArray[Any]:
    """Read the (4, 4) pose. By name, since writers differ on the order of a quaternion's parts."""
    pose = np.eye(4)
    turn = [_value(scan, "pose", "rotation", part, default=0) for part in "xyzw"]
    if any(turn):
        pose[:3, :3] = Rotation.from_quat(turn).as_matrix()
    pose[:3, 3] = [_value(scan, "pose", "translation", axis, default=0) for axis in "xyz"]
    return pose


def _value(node: Any, *names: str, default: Any) -> Any:
    """Read the value at the path `names` under `node`."""
    for name in names:
        if not node.isDefined(name):
            return default
        node = node[name]
    return node.scaledValue() if hasattr(node, "scaledValue") else node.value()
