"""Leica's PTX: for each scan a header of ten lines, and then a line for each cell of its grid."""

from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from streamgeo.core import options
from streamgeo.core.disk import check_count
from streamgeo.core.frame import Frame
from streamgeo.io.formats import stations

write = stations.refuse_to_write


def read(path: Path, *, max_points: int, scan: int | None = None) -> Frame:
    """Read every scan, or only number `scan`, into the file's registered coordinates."""
    scans, count, total = [], 0, 0
    with path.open(encoding="utf-8-sig") as file:
        lines = filter(str.strip, file)
        while header := [line.split() for line in islice(lines, 10)]:
            if [len(words) for words in header] != [1, 1, 3, 3, 3, 3, 4, 4, 4, 4]:
                raise ValueError(f"scan {count} does not start with a PTX header")
            width, height = (options.integer("Its size", int(n), least=0) for [n] in header[:2])
            cells = islice(lines, width * height)
            if scan in (None, count):
                check_count(total := total + width * height, max_points)
                # The matrix acts on row vectors. The four lines before it only repeat it.
                pose = options.affine("its transform", np.array(header[6:], np.float64).T)
                scans.append(_scan(cells, pose, height, width))
            deque(cells, maxlen=0)  # Passes over a scan that was not asked for.
            count += 1
    if not count:
        raise ValueError("it is empty")
    stations.chosen(scan, count)  # Refuses a number that the file lacks.
    return stations.to_frame(scans)


def _scan(lines: Iterator[str], pose: np.ndarray, height: int, width: int) -> stations.Scan:
    """Parse lines of x, y, z, intensity and perhaps a colour, which run up each column in turn."""
    first = next(lines, None)
    table = np.loadtxt(chain([first], lines), ndmin=2) if first else np.empty((0, 4))
    if len(table) != height * width or table.shape[1] not in (3, 4, 7):
        raise ValueError(
            f"a scan of {width} by {height} has {len(table):,} lines of {table.shape[1]} numbers"
        )
    points, attrs = table[:, :3], {}
    points[~points.any(axis=1)] = np.nan
    if table.shape[1] > 3:
        attrs["intensity"] = table[:, 3].astype(np.float32)
    if table.shape[1] > 4:
        attrs["colors"] = np.nan_to_num(table[:, 4:]).clip(0, 255).astype(np.uint8)
    pixels = np.arange(len(table)).reshape(height, width).T.ravel()
    return stations.Scan(points, attrs, pose, pixels, (height, width))
