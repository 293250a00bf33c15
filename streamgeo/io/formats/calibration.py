"""Finding and reading a depth camera's intrinsics."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, fields
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from streamgeo.core.disk import as_path, reading
from streamgeo.core.errors import FileError, InputError, MissingFileError
from streamgeo.core.intrinsics import Intrinsics

_MAX_BYTES = 65536
_FIELDS = [field.name for field in fields(Intrinsics)]

_TUM_LIST, TUM_DEPTH_UNIT = "depth.txt", 1 / 5000
# The TUM RGB-D benchmark's three cameras, as fx, fy, cx and cy. Depth is registered to colour.
_TUM_CAMERAS = {
    "1": (517.3, 516.5, 318.6, 255.3),
    "2": (520.9, 521.0, 325.1, 249.7),
    "3": (535.4, 539.2, 320.1, 247.6),
}


def as_intrinsics(
    given: Any, width: int, height: int, depth_unit: float | None, *, usual_unit: float = 0.001
) -> Intrinsics:
    """Make intrinsics from an object, a file, a mapping, a 3x3 matrix or (fx, fy, cx, cy).

    Args:
        usual_unit: The depth unit if neither `depth_unit` nor `given` states one.
    """
    values = {"width": width, "height": height, "depth_unit": usual_unit, **_values(given)}
    if isinstance(given, Intrinsics) and given.depth_unit == Intrinsics.depth_unit:
        values["depth_unit"] = usual_unit
    if depth_unit is not None:
        values["depth_unit"] = depth_unit
    return Intrinsics(**values)


def find_tum_list(folder: Path) -> Path | None:
    """Find the depth.txt that lists a folder's images by time, as in TUM RGB-D's layout."""
    folder = folder.absolute()
    listing = folder.parent / _TUM_LIST
    row = rf"(?m)^\s*[\d.]+\s+(\./)?{re.escape(folder.name)}[/\\]"
    return listing if listing.is_file() and re.search(row, _start_of(listing)) else None


def own_intrinsics(path: Path) -> Path | None:
    """Find NAME.json beside NAME.png, if it holds intrinsics."""
    beside = path.with_suffix(".json")
    return beside if beside.is_file() and b"intrinsic_matrix" in beside.read_bytes() else None


def find_intrinsics(folder: Path) -> Path:
    """Find the one file of intrinsics in a folder of depth images, or else beside the folder."""
    folder = folder.absolute()
    problems, listing = [], find_tum_list(folder)
    for place in (folder, folder.parent):
        found = {}
        for path in sorted(place.glob("*")):
            if (
                path.suffix.lower() in (".json", ".txt")
                and path != listing
                and not is_color_name(path.stem)
            ):
                try:
                    found[path] = _values(path)
                except (FileError, InputError) as error:
                    if any(word in path.stem.lower() for word in ("cam", "intrinsic")):
                        problems.append(f" {error}")
        # An image's own file, as written beside a result, does not speak for the other images.
        found = {p: v for p, v in found.items() if not p.with_suffix(".png").exists()} or found
        found = {path: v for path, v in found.items() if "depth" in path.stem.lower()} or found
        if any(values != next(iter(found.values())) for values in found.values()):
            raise InputError(
                f"{place} has different intrinsics in {', '.join(p.name for p in found)}. "
                "Choose one with intrinsics=."
            )
        if found:
            return next(iter(found))
        if problems:
            break
    if listing and not problems and _tum_camera(_start_of(listing)):
        return listing
    raise MissingFileError(
        f"Found no intrinsics for the depth images in {folder}. Put an Open3D JSON file or a 3x3 "
        "matrix as .txt in or beside that folder, or pass the option intrinsics: fx, fy, cx, cy."
        + "".join(problems[:1])
    )


def to_json(intrinsics: Intrinsics) -> bytes:
    """Encode intrinsics as Open3D's JSON, plus the fields that it lacks."""
    matrix = [intrinsics.fx, 0, 0, 0, intrinsics.fy, 0, intrinsics.cx, intrinsics.cy, 1]
    values = {n: v for n, v in asdict(intrinsics).items() if n not in ("fx", "fy", "cx", "cy")}
    return json.dumps({**values, "intrinsic_matrix": matrix}, indent=1).encode()


def is_color_name(name: str) -> bool:
    """Tell whether a file's name marks a colour image."""
    name = name.lower()
    return "depth" not in name and any(word in name for word in ("color", "colour", "rgb"))


def _start_of(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(1024)


def _tum_camera(text: str) -> tuple[float, ...] | None:
    """Look up the camera that the header of a TUM depth.txt names."""
    named = re.search(r"(?m)^# file: .*freiburg([123])", text)
    return _TUM_CAMERAS[named[1]] if named else None


def _values(given: Any) -> dict[str, Any]:
    """Extract the fields of Intrinsics that `given` states."""
    if isinstance(given, Intrinsics):
        return asdict(given)
    if isinstance(given, str | PathLike):
        with reading(given), as_path(given).open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_BYTES)
            if text.lstrip().startswith(("{", "[")):
                return _values(json.loads(text))
            if as_path(given).name == _TUM_LIST and (camera := _tum_camera(text)):
                return {"width": 640, "height": 480, **_pinhole(camera)}
            if ":" in text.partition("#")[0]:
                raise InputError(
                    "intrinsics files are Open3D's JSON or a 3x3 matrix, not YAML. Save one of "
                    "those, or pass the option intrinsics: fx, fy, cx, cy."
                )
            return _values(_text_matrix(text))
    if hasattr(given, "intrinsic_matrix"):  # Open3D's PinholeCameraIntrinsic.
        return {"width": given.width, "height": given.height, **_pinhole(given.intrinsic_matrix)}
    if not isinstance(given, Mapping):
        return _pinhole(given)
    values = {name: given[name] for name in _FIELDS if name in given}
    if scale := given.get("depth_scale"):
        # Open3D gives steps a metre, and RealSense metres a step.
        values.setdefault("depth_unit", min(scale, 1 / scale))
    matrix = given.get("intrinsic_matrix", [given.get(name) for name in ("fx", "fy", "cx", "cy")])
    return values | _pinhole(matrix)


def _text_matrix(text: str) -> list[float]:
    rows = [line.partition("#")[0].replace(";", " ") for line in text.splitlines()]
    decimal_commas = "." not in text and all(len(row.split()) in (0, 3) for row in rows)
    text = " ".join(rows).replace(", ", " ").replace(",", "." if decimal_commas else " ")
    numbers = [float(word) for word in text.split()]
    if len(numbers) not in (9, 16):
        raise ValueError(f"it holds {len(numbers)} numbers, not a 3x3 matrix")
    return numbers


def _pinhole(given: Any) -> dict[str, Any]:
    with suppress(TypeError, ValueError):
        numbers = np.array(given, dtype=np.float64).ravel()
        if len(numbers) in (9, 16):
            matrix = numbers.reshape(-1, 3 if len(numbers) == 9 else 4)[:3, :3]
            # Open3D lists it by columns, and others by rows.
            matrix = matrix.T if matrix[2, :2].any() else matrix
            if (
                matrix[2].tolist() == [0, 0, 1]
                and matrix[0, 1] == matrix[1, 0] == 0
                and matrix[0, 0] != 1  # That is a pose.
            ):
                numbers = matrix[[0, 1, 0, 1], [0, 1, 2, 2]]
        if len(numbers) == 4 and np.isfinite(numbers).all():
            return dict(zip(("fx", "fy", "cx", "cy"), numbers.tolist(), strict=True))
    raise InputError(
        "intrinsics must be an sg.Intrinsics, a file, (fx, fy, cx, cy) or the matrix "
        f"[[fx, 0, cx], [0, fy, cy], [0, 0, 1]], not {given!r:.200}."
    )
