"""Reading and writing one point cloud or mesh, in the format that the file's name ends in."""

import inspect
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from streamgeo.core import disk
from streamgeo.core import options as checks
from streamgeo.core.errors import FileError, FormatError, InputError
from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.core.mesh import Mesh
from streamgeo.core.sensor import Sensor
from streamgeo.core.text import suggestion
from streamgeo.geometry.recognition import check_sensor, is_in_sweep_order, with_sensor
from streamgeo.io.formats.bodies import Outline
from streamgeo.kernels.devices import DeviceLike, resolve_device

TEXT = (".xyz", ".xyzn", ".xyzrgb", ".pts", ".csv", ".tsv", ".txt", ".asc")

# Each ending's module in `formats`, which loads on first use, and its functions there.
CLOUDS = {
    ".ply": "ply:{}",
    ".pcd": "pcd:{}",
    ".las": "las:{}",
    ".laz": "las:{}",
    ".obj": "obj:{}",
    ".off": "off:{}",
    ".npy": "arrays:{}_npy",
    ".bin": "arrays:{}_scan",
    ".png": "depth:{}",
    ".e57": "e57:{}",
    ".ptx": "ptx:{}",
    **dict.fromkeys(TEXT, "text:{}"),
}
MESHES = {
    ".ply": "ply:{}_mesh",
    ".obj": "obj:{}_mesh",
    ".off": "off:{}_mesh",
    ".stl": "stl:{}_mesh",
}
READ_ONLY = (".e57", ".ptx")
_WITH_HEADER = (".las", ".laz", ".ply", ".pcd", *TEXT)
# The endings that have a place for a CRS, besides LAS's own.
_WITH_CRS = (".ply", ".pcd", ".obj", ".xyz", ".txt", ".asc")


def read(
    path: disk.PathLike,
    *,
    device: DeviceLike = "cpu",
    max_points: int = disk.MAX_POINTS,
    sensor: Sensor | str | None = None,
    **options: Any,
) -> Frame:
    """Read a cloud, or a mesh file's vertices, in metres. docs/files.md has each format's rules.

    Args:
        max_points: A file that claims more is refused.
        sensor: "lidar", "depth" or an `sg.Sensor`, in place of what the file shows.
        options: For text, `columns` (their names, in order) and `decimal`; for .npy and .bin,
            `columns`; for a depth PNG, `intrinsics`, `depth_unit` (metres a step) and `color`.
    """
    device, sensor = resolve_device(device), check_sensor(sensor)
    frame = _read(CLOUDS, path, max_points, options)
    if sensor is None and frame.sensor.kind == "unknown" and is_in_sweep_order(frame):
        sensor = "lidar"
    return with_sensor(frame, sensor).to(device)


def outline(path: Path) -> Outline | None:
    """Read the header of a LAS, LAZ, PLY, PCD or text file; None for any other kind."""
    if path.suffix.lower() not in _WITH_HEADER:
        return None
    with disk.reading(path):
        return handler(CLOUDS, "outline", path, {})(path)


def read_mesh(path: disk.PathLike, *, max_points: int = disk.MAX_POINTS) -> Mesh:
    """Read a PLY, OBJ, OFF or STL mesh. Vertices keep their order; polygons are triangulated."""
    return _read(MESHES, path, max_points, {})


def write(
    path: disk.PathLike, frame: Cloud, *, attrs: Collection[str] | None = None, **options: Any
) -> None:
    """Save a frame, or (N, 3) points. Whatever is at `path` stands until the new file is whole.

    Args:
        attrs: The attributes to save; by default all.
        options: For PLY, `encoding` ("binary" or "ascii"); for PCD, `encoding` (also
            "binary_compressed") and `organized`; for LAS and LAZ, `scale` (metres a step); for
            a depth PNG, `depth_unit` (the same).
    """
    path = disk.as_path(path)
    if isinstance(frame, Mesh):
        raise InputError("sg.write saves a cloud. For a mesh, call sg.write_mesh.")
    frame = as_frame(frame)
    if attrs is not None:
        names = [checks.choice("Each of attrs", name, frame.attrs) for name in checks.names(attrs)]
        frame = frame.replace(attrs={name: frame.attrs[name] for name in names})
    _write(CLOUDS, path, frame, options)


def write_mesh(path: disk.PathLike, mesh: Mesh, **options: Any) -> None:
    """Save a mesh as PLY (with `encoding` "binary" or "ascii"), OBJ, OFF or STL, atomically."""
    if not isinstance(mesh, Mesh):
        raise InputError(f"mesh must be an sg.Mesh, not {type(mesh).__name__}.")
    _write(MESHES, path, mesh, options)


def handler(
    formats: Mapping[str, str], verb: str, path: Path, options: Mapping[str, Any]
) -> Callable[..., Any]:
    """Find the function that will `verb`, "read" or "write", the file with these options."""
    suffix = path.suffix.lower()
    if suffix not in formats:
        error = FormatError if verb == "read" else InputError
        other = "sg.replay opens captures" if verb == "read" else "ops.record makes recordings"
        if suffix in MESHES:
            other = f"For a mesh, call sg.{verb}_mesh, or convert it to .ply first"
        endings = ", ".join(end for end in formats if verb != "write" or end not in READ_ONLY)
        raise error(f"Cannot {verb} {path}: its name must end in one of {endings}. {other}.")
    function, known = _load(formats[suffix].format(verb))
    for name in options.keys() - known:
        raise InputError(
            f"{name} is not an option for {path}. {suffix} files take {', '.join(known) or 'none'}."
            + suggestion(name, known)
        )
    columns = options.get("columns")
    if columns is not None and not _are_names(columns):
        raise InputError(
            f'columns must be a list of different names with "x", "y" and "z", not {columns!r}.'
        )
    return function


@cache
def _load(name: str) -> tuple[Callable[..., Any], list[str]]:
    function = resolve_name(f"streamgeo.io.formats.{name}")
    parameters = inspect.signature(function).parameters.values()
    return function, [each.name for each in parameters if each.default is not each.empty]


def _are_names(columns: Any) -> bool:
    return (
        isinstance(columns, Sequence)
        and all(isinstance(name, str) for name in columns)
        and len(set(columns)) == len(columns)
        and {"x", "y", "z"} <= {name.lower() for name in columns}
    )


def _read(
    formats: Mapping[str, str], path: disk.PathLike, max_points: int, options: dict[str, Any]
) -> Any:
    path = disk.as_path(path)
    max_points = checks.integer("max_points", max_points)
    with disk.reading(path):
        if not path.is_file():
            if not path.exists():
                raise disk.missing(path)
            raise FileError(f"{path} is not a file. sg.replay opens folders and recordings.")
    reader = handler(formats, "read", path, options)
    with disk.reading(path):
        return reader(path, max_points=max_points, **options)


def _write(
    formats: Mapping[str, str], path: disk.PathLike, shape: Frame | Mesh, options: dict[str, Any]
) -> None:
    path = disk.as_path(path)
    writer = handler(formats, "write", path, options)
    with disk.writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with disk.replacing(path) as file:
                writer(file, path, shape, **options)
        except InputError as error:
            raise InputError(f"Cannot write {path}: {error}") from error
    _warn_dropped(path.suffix.lower(), shape.info)


def _warn_dropped(suffix: str, info: Mapping[str, Any]) -> None:
    """Warn of what the source file held besides attributes, and a file of this ending does not."""
    is_las = suffix in (".las", ".laz")
    has_crs = info.get("crs_wkt") or info.get("crs_las", {}).get("records")
    keeps_crs = is_las or (info.get("crs_wkt") and suffix in _WITH_CRS)
    lost = {
        "the CRS (the points are written in metres)": has_crs and not keeps_crs,
        "the records of the LAS file": info.get("las", {}).get("records") and not is_las,
        "the grid of an organised cloud": min(info.get("height", 1), info.get("width", 1)) > 1
        and suffix not in (".pcd", ".png"),
    }
    if parts := [name for name, is_lost in lost.items() if is_lost]:
        warnings.warn(f"A {suffix} file has no place for {', or '.join(parts)}.", stacklevel=4)
