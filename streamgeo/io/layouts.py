"""Recognising the data set that a folder of frames is part of."""

from pathlib import Path
from typing import Protocol

from streamgeo.core.frame import Frame
from streamgeo.io.formats.calibration import find_tum_list


class Layout(Protocol):
    """What is known beside a folder's frames.

    Attributes:
        files: Those that it takes times and poses from.
    """

    files: tuple[Path, ...]

    def describe(self, frame: Frame, file: Path) -> Frame:
        """Give the frame that was read from `file` its time and pose, where they are known."""


class _Bare:
    files: tuple[Path, ...] = ()

    def describe(self, frame: Frame, file: Path) -> Frame:
        return frame


def find_layout(folder: Path) -> Layout:
    """Recognise a folder of KITTI or TUM RGB-D. Of any other, nothing is known."""
    folder = folder.absolute()
    listing = find_tum_list(folder)
    is_raw = folder.parts[-2:] == ("velodyne_points", "data")
    if not (listing or is_raw or folder.name == "velodyne"):
        return _Bare()
    from streamgeo.io import data_sets  # Poses load scipy, which a plain file is spared.

    if listing:
        return data_sets.Tum(listing)
    return (data_sets.kitti_raw if is_raw else data_sets.kitti_odometry)(folder.parent)
