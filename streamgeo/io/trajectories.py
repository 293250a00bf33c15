"""Files of poses, in the formats of the KITTI and TUM benchmarks."""

import math
import re
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from streamgeo.core import disk, options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.tensors import Array
from streamgeo.geometry.trajectory import as_rigid, from_quaternions
from streamgeo.io.formats import dialects
from streamgeo.io.lines import LineWriter
from streamgeo.motion.poses import required_pose
from streamgeo.motion.rigid import nearest_rigid
from streamgeo.motion.velocity import FrameClock

FORMATS = ("tum", "kitti")
# Ten hours of poses at 100 a second.
MAX_BYTES = 2**29

_FORMS = "12 numbers, as in KITTI's 3x4 rows, or 8, as in TUM's: timestamp tx ty tz qx qy qz qw"
_DECIMAL = re.compile(r"(?<![\w:/.-])-?\d+(?:\.\d+)?")
_KITTI_NAME = re.compile(r"poses|\d\d")


class Poses(NamedTuple):
    """(T, 4, 4) `poses`, and their (T,) rising int64 `times_ns` if the file has times."""

    poses: Array
    times_ns: Array | None


def read_trajectory(path: disk.PathLike) -> Poses:
    """Read a KITTI or TUM file of poses.

    KITTI's own are a camera's. They are converted to the LiDAR's if `camera_mount` finds how.
    """
    path = disk.as_path(path)
    with disk.reading(path):
        header, rows = _table(path)
        numbers = np.array(rows, np.float64)
        if numbers.shape[1] == 8:
            return _timed(header, [row[0] for row in rows], numbers[:, 1:])
        poses, mount = as_rigid(numbers), camera_mount(path)
    return Poses(poses if mount is None else np.linalg.solve(mount, poses @ mount), None)


def camera_mount(path: Path) -> Array | None:
    """Read KITTI's (4, 4) `Tr`, from LiDAR to camera, for a file that lies where KITTI's poses do.

    That is poses.txt or NN.txt beside calib.txt, or poses/NN.txt beside sequences/NN/calib.txt.
    """
    folder = path.absolute().parent
    places = folder / "calib.txt", folder.parent / "sequences" / path.stem / "calib.txt"
    for calibration in filter(Path.is_file, places) if _KITTI_NAME.fullmatch(path.stem) else ():
        with disk.reading(calibration):
            if found := re.search(r"(?m)^Tr:(.*)", read_text(calibration)):
                return as_rigid(np.array([found[1].split()], np.float64))[0]
    return None


def read_text(path: Path) -> str:
    """Read a file of times or poses."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"it is over {MAX_BYTES >> 20} MB. Split it, or thin it.")
    return path.read_text(encoding="utf-8-sig").replace("\N{MINUS SIGN}", "-")


def to_nanoseconds(seconds: str) -> int:
    """Convert a number of seconds exactly, which a float cannot for a date."""
    if not abs(float(seconds)) < 9e9:
        raise InputError(f"its time {seconds:.30} is not in seconds. Convert the times to seconds.")
    return round(Decimal(seconds) * 10**9)


def _table(path: Path) -> tuple[str, list[list[str]]]:
    """Read the last line with words above the numbers, and the rows of numbers."""
    rows: list[list[str]] = []
    header, delimiter = "", None
    try:
        lines = read_text(path).splitlines()
    except UnicodeDecodeError as error:
        raise InputError(
            f"it is not a file of poses. Give a ROS bag, or UTF-8 text whose lines hold {_FORMS}."
        ) from error
    for number, line in enumerate(lines, start=1):
        is_comment = line.lstrip(' "').startswith(dialects.COMMENTS)
        if not rows and not is_comment:
            delimiter = max((";", "\t", "|", None, ","), key=lambda d: len(_numbers(line, d)))
        cells = [] if is_comment else _numbers(line, delimiter)
        widths = (len(rows[0]),) if rows else (8, 12, 16)
        # A first row with a spoilt cell must not pass for a title.
        if not rows and len(cells) < 2 and (is_comment or len(_DECIMAL.findall(line)) < 7):
            header = line if re.search(r"\w", line) else header
        elif len(cells) in widths and all(map(math.isfinite, map(float, cells))):
            rows.append(cells)
        elif re.search(r"\w", line) and not is_comment:
            wanted = f"{len(rows[0])} numbers, as the rows above do" if rows else _FORMS
            raise InputError(f"line {number}, {line!r:.60}, should hold {wanted}.")
    if not rows:
        raise InputError(f"it has no poses. Each line should hold {_FORMS}.")
    return header, rows


def _numbers(line: str, delimiter: str | None) -> list[str]:
    """Split a line into numbers with decimal points; none if it holds anything else."""
    text = line.partition("#")[0].replace('"', "").strip().rstrip(delimiter)
    cells = [cell.strip().replace(",", ".") for cell in text.split(delimiter)]
    try:
        np.array(cells, np.float64)
    except ValueError:
        return []
    return cells


def _timed(header: str, seconds: list[str], rows: Array) -> Poses:
    names = re.findall(r"(?i)q\w*?([wxyz])\b", header)
    if sorted(name.lower() for name in names) == list("wxyz"):
        order = [3 + "".join(names).lower().index(axis) for axis in "xyzw"]
        rows = rows[:, [0, 1, 2, *order]]
    times = np.array([to_nanoseconds(time) for time in seconds])
    if (back := np.flatnonzero(np.diff(times) < 0)).size:
        raise InputError(f"its time goes back at {seconds[back[0] + 1]}. Sort it, or split it.")
    # Motion capture repeats a time now and then.
    times, firsts = np.unique(times, return_index=True)
    return Poses(from_quaternions(rows[firsts]), times)


class TrajectoryWriter(LineWriter):
    """Writes the sensor's pose at each frame as a line of a TUM or KITTI file.

    Args:
        format: "tum" or "kitti". By default KITTI's if the file's name has "kitti" in it, or is
            one that KITTI uses, such as poses.txt or 01.txt.
    """

    def __init__(
        self, path: disk.PathLike, *, format: str | None = None, overwrite: bool = False
    ) -> None:
        super().__init__(path, overwrite=overwrite)
        name = self.path.name.lower()
        is_kitti = "kitti" in name or _KITTI_NAME.fullmatch(name.removesuffix(".txt"))
        default = "kitti" if is_kitti and not name.endswith(".tum") else "tum"
        self.format = options.choice("format", format or default, FORMATS)
        self._mount = camera_mount(self.path)
        self._clock = FrameClock()
        self._time_ns: int | None = None

    def write(self, frame: Frame) -> None:
        """Append the frame's line. One without a timestamp is timed by its `sequence`."""
        pose = nearest_rigid(required_pose(frame, "A trajectory") @ frame.sensor.pose)
        if self.format == "kitti":
            if self._mount is not None:
                pose = self._mount @ pose @ np.linalg.inv(self._mount)
            words = [*map(repr, pose[:3].ravel().tolist())]
        else:
            step_ns = round(self._clock.advance(frame) * 1e9)
            counted = 0 if self._time_ns is None else self._time_ns + step_ns
            self._time_ns = counted if frame.timestamp_ns is None else frame.timestamp_ns
            turn = Rotation.from_matrix(pose[:3, :3]).as_quat(canonical=True)
            words = [f"{Decimal(self._time_ns).scaleb(-9):.9f}"]
            words += map(repr, [*pose[:3, 3].tolist(), *turn.tolist()])
        self.append(lambda: " ".join(words) + "\n")
