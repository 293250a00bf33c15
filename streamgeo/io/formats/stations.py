"""Joining the scans that a terrestrial scanner took from several stations, as in E57 and PTX."""

from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.sensor import Sensor
from streamgeo.io.formats import columns as cols


class Scan(NamedTuple):
    """The records of one scan, in the scanner's own coordinates.

    Attributes:
        points: (N, 3) float64, NaN where there is no return.
        pose: (4, 4) from those coordinates to the file's.
        pixels: (N,) row * width + column, if the scan has a grid.
        grid: Its height and width.
    """

    points: NDArray[Any]
    attrs: cols.Columns
    pose: NDArray[Any]
    pixels: NDArray[Any] | None = None
    grid: tuple[int, int] = (1, 1)


def chosen(scan: int | None, count: int) -> range:
    """List the numbers of the scans that the option `scan` asks for, among `count`."""
    if scan is None:
        return range(count)
    scan = options.integer("scan", scan, least=0, most=count - 1)
    return range(scan, scan + 1)


def to_frame(scans: Sequence[Scan], **info: Any) -> Frame:
    """Make one frame of the scans, in the file's coordinates.

    One scan keeps its scanner and its grid. Several get the attribute `scan`, each scanner's
    place in `info["viewpoints"]`, and zeros for an attribute that only others have.
    """
    if not scans:
        return cols.adopt(np.empty((0, 3)), {}, info=info)
    points = np.concatenate([s.points @ s.pose[:3, :3].T + s.pose[:3, 3] for s in scans])
    examples = {name: values for scan in scans for name, values in scan.attrs.items()}
    attrs = {
        name: np.concatenate([_attribute(scan, name, example) for scan in scans])
        for name, example in examples.items()
    }
    if "colors" in attrs:
        attrs["colors"] = cols.as_colors(attrs["colors"])
    first = scans[0]
    if len(scans) > 1:
        sizes = [len(scan.points) for scan in scans]
        attrs["scan"] = np.repeat(np.arange(len(scans), dtype=np.int32), sizes)
        info["viewpoints"] = [scan.pose[:3, 3].tolist() for scan in scans]
    # Without a grid, the points may have been merged or moved since they were scanned.
    has_grid = len(scans) == 1 and first.pixels is not None
    if has_grid:
        info["height"], info["width"] = first.grid
    sensor = Sensor(kind="lidar" if has_grid else "unknown", pose=first.pose, up=(0, 0, 1))
    frame = cols.adopt(points, attrs, sensor=sensor, info=info)
    if has_grid:
        return frame.replace(index=frame.index.new_tensor(first.pixels)[frame.index])
    return frame


def refuse_to_write(*_: object) -> NoReturn:
    """Raise the error for a format that is only read."""
    raise InputError("E57 and PTX are only read. Write LAS, LAZ, PLY or PCD instead.")


def _attribute(scan: Scan, name: str, example: NDArray[Any]) -> NDArray[Any]:
    if name not in scan.attrs:
        return np.zeros((len(scan.points), *example.shape[1:]), example.dtype)
    values = scan.attrs[name]
    return (values @ scan.pose[:3, :3].T).astype(values.dtype) if name == "normals" else values
