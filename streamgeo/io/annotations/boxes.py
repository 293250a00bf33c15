"""Labelled boxes: KITTI's label_2 with its calibration, or a table in the scans' coordinates."""

import csv
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamgeo.core import disk
from streamgeo.core.errors import InputError, MissingFileError
from streamgeo.core.frame import Frame
from streamgeo.core.tensors import Array
from streamgeo.io.annotations.marks import IGNORED, NOTHING, Annotations, Marks
from streamgeo.io.trajectories import read_text

# Metres by which points stick out of the boxes that people draw.
_MARGIN = 0.15
_NUMBERS = ("x", "y", "z", "length", "width", "height", "yaw")
# So many boxes leave no quarter of the circle empty by chance.
_MANY = 30
# Some boxes follow their things out of the camera's view, where the others are not labelled.
_FRINGE = 0.1


class _Box(NamedTuple):
    kind: str
    center: Array
    size: Array
    rotation: Array


def from_kitti(frame: Frame, scan: Path, path: Path) -> Marks:
    """Read a label_2 file. What its camera does not see, and DontCare, are ignored."""
    to_camera, projection = _calibration(path.parent.with_name("calib") / path.name)
    points = frame.points.double().numpy() @ to_camera[:, :3].T + to_camera[:, 3]
    u, v, depth = (points @ projection[:, :3].T + projection[:, 3]).T
    u, v = np.array([u, v]) / depth.clip(1e-6)
    # The files do not give the image's width. The principal point is about in its middle.
    is_labelled = (depth > 0) & (u >= 0) & (u <= 2 * projection[0, 2])
    boxes = []
    with disk.reading(path):
        for number, line in enumerate(map(str.split, read_text(path).splitlines()), start=1):
            if not line:
                continue
            if len(line) not in (15, 16):
                raise InputError(f"line {number} has {len(line)} values, and KITTI's have 15.")
            left, top, right, bottom, height, width, length, x, y, z, turn = map(float, line[4:15])
            if line[0].lower() == "dontcare":
                is_labelled &= (u < left) | (u > right) | (v < top) | (v > bottom)
                continue
            # The place is the middle of the base, and y points down.
            cos, sin = math.cos(turn), math.sin(turn)
            rotation = np.array([[cos, sin, 0], [0, 0, -1], [-sin, cos, 0]])
            center, size = np.array([[x, y - height / 2, z], [length, width, height]])
            boxes.append(_Box(line[0], center, size, rotation))
    return _marks(points, boxes, is_labelled)


def _calibration(path: Path) -> tuple[Array, Array]:
    """Read the (3, 4) matrices from the LiDAR to the rectified camera, and from that to pixels."""
    if not path.is_file():
        raise MissingFileError(
            f"The calibration {path} is missing, and KITTI's boxes are in a camera's coordinates. "
            "Put the folder calib beside label_2."
        )
    with disk.reading(path):
        lines = dict(re.findall(r"(?m)^\s*(\w+):(.*)", read_text(path)))
        for name in (name for name in ("R0_rect", "Tr_velo_to_cam", "P2") if name not in lines):
            raise InputError(f"the calibration has no {name}. Give that of KITTI's object set.")
        rectify, mount, projection = (
            np.array(lines[name].split(), float).reshape(3, columns)
            for name, columns in (("R0_rect", 3), ("Tr_velo_to_cam", 4), ("P2", 4))
        )
    return rectify @ mount, projection


def from_table(path: Path, scans: Sequence[Path]) -> Annotations:
    """Read a CSV file of upright boxes, whose `scan` is a file's name, number or position."""
    names = [_plain(scan.stem) for scan in scans]
    places = dict(zip(names, scans, strict=True))
    if not all(name.isdecimal() for name in names):
        places = {str(place): scan for place, scan in enumerate(scans)} | places
    boxes: dict[Path, list[_Box]] = defaultdict(list)
    tracks: dict[str, set[Path]] = defaultdict(set)
    with disk.reading(path):
        for number, row in _rows(path):
            scan = places.get(_plain(row["scan"])) or places.get(_plain(Path(row["scan"]).stem))
            if scan is None:
                raise InputError(
                    f"line {number} labels scan {row['scan']}, which is not among the "
                    f"{len(scans):,} scans beside it. Give the boxes that were made for them."
                )
            values = np.array([_number(row[name], number) for name in _NUMBERS])
            cos, sin = math.cos(values[6]), math.sin(values[6])
            rotation = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
            boxes[scan].append(_Box(row["kind"], values[:3], values[3:6], rotation))
            tracks[row.get("track", "")].add(scan)
    centers = np.array([box.center for some in boxes.values() for box in some]).reshape(-1, 3)

    def read(frame: Frame, scan: Path) -> Marks:
        points = frame.points.double().numpy()
        return _marks(points, boxes.get(scan, []), _labelled_region(points, centers))

    is_tracked = any(track and len(seen) > 1 for track, seen in tracks.items())
    return Annotations(read, is_one_take=is_tracked)


def _rows(path: Path) -> list[tuple[int, dict[str, str]]]:
    """List the rows under the header, with their line numbers."""
    lines, needed = read_text(path).splitlines(), {"scan", "kind", *_NUMBERS}
    for start, line in enumerate(lines):
        for delimiter in ",;\t" if "yaw" in line.lower() else "":
            header, *rows = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
            header = [name.strip().lower() for name in header]
            if needed <= set(header):
                return [
                    (
                        number,
                        dict(zip(header, map(str.strip, row + [""] * len(header)), strict=False)),
                    )
                    for number, row in enumerate(rows, start=start + 2)
                    if "".join(row).strip()
                ]
    raise InputError(f"it needs a header with the columns scan, kind, {', '.join(_NUMBERS)}.")


def _number(cell: str, line: int) -> float:
    if not re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d\d?)?", cell):
        raise InputError(f"line {line} has {cell!r:.40} where a box needs a number.")
    return float(cell.replace(",", "."))


def _plain(name: str) -> str:
    return (name.lstrip("0") or "0") if name.isdecimal() else name


def _labelled_region(points: Array, centers: Array) -> Array:
    """Mask the (N, 3) points in the sector and range where most (M, 3) `centers` of boxes lie."""
    if len(centers) < _MANY:
        return np.ones(len(points), bool)
    is_near = np.hypot(*points.T[:2]) <= np.quantile(np.hypot(*centers.T[:2]), 1 - _FRINGE)
    bearings = np.sort(np.arctan2(centers[:, 1], centers[:, 0]))
    gaps = np.diff(bearings, append=bearings[0] + math.tau)
    if gaps.max() < math.pi / 2:
        return is_near
    start = bearings[gaps.argmax()] + gaps.max() / 2
    first, last = np.quantile((bearings - start) % math.tau, [_FRINGE, 1 - _FRINGE])
    turns = (np.arctan2(points[:, 1], points[:, 0]) - start) % math.tau
    return is_near & (turns >= first) & (turns <= last)


def _marks(points: Array, boxes: Sequence[_Box], is_labelled: Array) -> Marks:
    instances, nearest = np.zeros(len(points), np.int64), np.full(len(points), _MARGIN)
    for number, box in enumerate(boxes, start=1):
        reach = np.linalg.norm(box.size / 2 + _MARGIN)
        near = np.flatnonzero(abs(points[:, 0] - box.center[0]) <= reach)
        outside = (abs((points[near] - box.center) @ box.rotation) - box.size / 2).max(axis=1)
        is_best = outside < nearest[near]
        instances[near[is_best]], nearest[near[is_best]] = number, outside[is_best]
    classes = np.where(instances > 0, instances - 1, np.where(is_labelled, NOTHING, IGNORED))
    return Marks([box.kind for box in boxes], classes, instances)
