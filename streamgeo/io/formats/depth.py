"""16-bit depth PNGs, with their colour images."""

import re
import struct
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import imageio.v3 as imageio
import numpy as np
from numpy.typing import NDArray

from streamgeo.core.disk import PathLike, as_path, check_count, reading, replacing
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.geometry.depth import from_depth, project, to_depth
from streamgeo.io.formats import calibration
from streamgeo.io.formats import columns as cols

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_MAX_DEFLATE_RATIO = 1032
_MAX_STEPS = 65534


def read(
    path: Path,
    *,
    max_points: int,
    intrinsics: Any = None,
    depth_unit: float | None = None,
    color: PathLike | bool = True,
) -> Frame:
    """Back-project a depth PNG, whose steps are `depth_unit` metres."""
    data = path.read_bytes()
    width, height, bits, color_type = _checked_header(data, max_points)
    if (bits, color_type) != (16, 0):
        raise InputError("it is not a depth image. Those are PNGs of one 16-bit channel.")
    if intrinsics is None:
        intrinsics = calibration.own_intrinsics(path) or calibration.find_intrinsics(path.parent)
    usual_unit = calibration.TUM_DEPTH_UNIT if calibration.find_tum_list(path.parent) else 0.001
    camera = calibration.as_intrinsics(intrinsics, width, height, depth_unit, usual_unit=usual_unit)
    depth = imageio.imread(data, plugin="pillow").astype(np.uint16, copy=False)
    colors = None
    if not isinstance(color, bool):
        colors = _read_color(as_path(color), max_points)
    elif color and (beside := find_color(path)):
        colors = _read_color(beside, max_points)
        # An image of another size was not aligned with the depth.
        colors = colors if colors.shape[:2] == depth.shape else None
    return from_depth(depth, camera, {} if colors is None else {"colors": colors})


def write(file: BinaryIO, path: Path, frame: Frame, *, depth_unit: float | None = None) -> None:
    """Write `to_depth(frame)`, with NAME.json and any NAME_color.png beside it.

    Args:
        depth_unit: Metres a step; by default the camera's.
    """
    metres, camera = cols.to_numpy(to_depth(frame)), frame.sensor.intrinsics
    assert camera is not None
    camera = camera if depth_unit is None else replace(camera, depth_unit=depth_unit)
    if frame.depth is not None and camera == frame.sensor.intrinsics:
        steps = frame.depth.numpy()
    else:
        steps = _as_steps(metres, camera.depth_unit, is_chosen=depth_unit is not None)
    imageio.imwrite(file, steps, plugin="pillow", extension=".png")
    with replacing(path.with_suffix(".json")) as beside:
        beside.write(calibration.to_json(camera))
    # The image implies its normals, so leaving them out loses nothing.
    attrs = {name: values for name, values in frame.attrs.items() if name != "normals"}
    for colors in cols.held(attrs, "A depth PNG", {"colors": (3,)}).values():
        pixels, depths = map(cols.to_numpy, project(frame))
        shown = (pixels >= 0) & (depths == metres.ravel()[pixels])
        image = np.zeros((*steps.shape, 3), np.uint8)
        image.reshape(-1, 3)[pixels[shown]] = cols.byte_colors(colors)[shown]
        with replacing(path.with_stem(f"{path.stem}_color")) as beside:
            imageio.imwrite(beside, image, plugin="pillow", extension=".png")


def _as_steps(metres: NDArray[Any], depth_unit: float, *, is_chosen: bool) -> NDArray[Any]:
    """Round (H, W) metres to uint16 steps, such that no point becomes a no-return."""
    steps = np.rint(metres / np.float32(depth_unit))
    # Denoising may nudge a point past the end of its own camera's range.
    if steps.max() > _MAX_STEPS * (1 if is_chosen else 1.05):
        raise InputError(
            f"its depth reaches {metres.max():.4g} m, but steps of {depth_unit:g} m end at "
            f"{_MAX_STEPS * depth_unit:.4g} m. Choose a larger depth unit, or crop the frame."
        )
    return np.where(metres > 0, steps.clip(1, _MAX_STEPS), 0).astype(np.uint16)


def _checked_header(data: bytes, max_points: int) -> tuple[int, ...]:
    """Verify checksums, which Pillow skips, and return width, height, bits and colour type."""
    if not data.startswith(_SIGNATURE):
        raise ValueError("it does not start as a PNG does")
    position, kind = len(_SIGNATURE), b""
    while kind != b"IEND":
        end = position + 8 + int.from_bytes(data[position : position + 4])
        kind = data[position + 4 : position + 8]
        if zlib.crc32(data[position + 4 : end]).to_bytes(4) != data[end : end + 4]:
            raise ValueError("it is cut short, or fails its checksum")
        position = end + 4
    header = struct.unpack_from(">IIBB", data, 16)
    pixels = header[0] * header[1]
    if pixels * header[2] > 8 * _MAX_DEFLATE_RATIO * len(data):
        raise ValueError(f"it claims {pixels:,} pixels, more than it can hold")
    check_count(pixels, max_points)
    return header


def find_color(path: Path) -> Path | None:
    """Find the image whose name or folder says color or rgb where this one's says depth."""
    folder = path.absolute().parent
    for word in ("color", "rgb", "colour", "image"):
        other = folder.with_name(re.sub("(?i)depth", word, folder.name)) if folder.name else folder
        stem = re.sub("(?i)depth", word, path.stem)
        for place, name in ((other, stem), (folder, f"{path.stem}_{word}")):
            if (place, name) != (folder, path.stem):
                for suffix in (".png", ".jpg", ".jpeg"):
                    if (found := place / (name + suffix)).is_file():
                        return found
    return None


def _read_color(path: Path, max_points: int) -> NDArray[Any]:
    with reading(path):
        data = path.read_bytes()
        if data.startswith(_SIGNATURE):
            _checked_header(data, max_points)
        return imageio.imread(data, plugin="pillow", mode="RGB")
