"""The times and poses that KITTI and TUM RGB-D keep beside their frames."""

import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from streamgeo.core import disk
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.tensors import Array
from streamgeo.geometry.trajectory import Trajectory
from streamgeo.io.trajectories import camera_mount, read_text, read_trajectory, to_nanoseconds
from streamgeo.motion.poses import with_pose

# Motion capture that is silent for this many of its usual steps has lost sight of the camera.
_LONGEST_GAP = 25


def kitti_odometry(root: Path) -> "Kitti":
    """Find the files of the sequence in the folder `root`."""
    name = f"{root.name}.txt"
    places = root / "poses.txt", root / name, root.parent.parent / "poses" / name
    # Without the calibration they are a camera's poses, and of no use for the scans.
    usable = (path for path in places if path.is_file() and camera_mount(path) is not None)
    return Kitti(root / "times.txt", to_nanoseconds, next(usable, None))


def kitti_raw(root: Path) -> "Kitti":
    """Find the times in a drive's folder `velodyne_points`."""
    return Kitti(root / "timestamps.txt", _date_to_nanoseconds, None)


def _date_to_nanoseconds(date: str) -> int:
    return int(np.datetime64(date, "ns").astype(np.int64))


class Kitti:
    """Scans that are named by their line in the files of times and poses."""

    def __init__(self, times: Path, parse: Callable[[str], int], poses: Path | None) -> None:
        self._parse = parse
        self._times_path, self._poses_path = times if times.is_file() else None, poses
        self.files = tuple(filter(None, (self._times_path, poses)))

    @cached_property
    def _times(self) -> list[int | None]:
        assert self._times_path
        with disk.reading(self._times_path):
            # A scan that was never taken has an empty line.
            lines = map(str.strip, read_text(self._times_path).rstrip().splitlines())
            return [self._parse(line) if line else None for line in lines]

    @cached_property
    def _poses(self) -> Array:
        assert self._poses_path
        return read_trajectory(self._poses_path).poses

    def describe(self, frame: Frame, file: Path) -> Frame:
        if not re.fullmatch("[0-9]{1,10}", file.stem):
            return frame
        if self._times_path and (time := _line(self._times, self._times_path, file)) is not None:
            frame = frame.replace(timestamp_ns=time, clock="kitti")
        if self._poses_path:
            frame = with_pose(frame, _line(self._poses, self._poses_path, file))
        return frame


def _line(values: Any, path: Path, scan: Path) -> Any:
    if int(scan.stem) >= len(values):
        raise InputError(
            f"{path} has {len(values):,} lines, and so none for {scan.name}. Put the whole file "
            "there, or move it away."
        )
    return values[int(scan.stem)]


class Tum:
    """Depth images with their times in depth.txt, and any poses in groundtruth.txt."""

    def __init__(self, listing: Path) -> None:
        truth = listing.with_name("groundtruth.txt")
        self.files: tuple[Path, ...] = (listing, truth) if truth.is_file() else (listing,)

    @cached_property
    def _times(self) -> dict[str, int]:
        with disk.reading(self.files[0]):
            lines = re.findall(r"(?m)^\s*([\d.]+)\s+\S*?([^\s/\\]+)\s*$", read_text(self.files[0]))
            return {name: to_nanoseconds(seconds) for seconds, name in lines}

    @cached_property
    def _truth(self) -> tuple[Array, float, Trajectory] | None:
        """The poses' times, the longest gap that is bridged, and the trajectory."""
        poses, times = read_trajectory(self.files[1]) if len(self.files) > 1 else (None, None)
        if poses is None or times is None or len(times) < 2:
            return None
        return times, _LONGEST_GAP * np.median(np.diff(times)), Trajectory(times, poses)

    def describe(self, frame: Frame, file: Path) -> Frame:
        time = self._times.get(file.name)
        if time is None:
            return frame
        frame = frame.replace(timestamp_ns=time, clock="unix")
        if self._truth is not None:
            times, longest, pose_at = self._truth
            before, after = times.searchsorted(time, "right") - 1, times.searchsorted(time)
            if before >= 0 and after < len(times) and times[after] - times[before] <= longest:
                return with_pose(frame, pose_at(time))
        return frame
