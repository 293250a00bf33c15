"""Recognising which kind of labels a folder of scans has."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from streamgeo.core import disk
from streamgeo.core.frame import Frame
from streamgeo.io.annotations import boxes, points
from streamgeo.io.annotations.marks import Annotations, Marks, paired
from streamgeo.io.sequences import list_files

_LABEL_IMAGE = re.compile(r"(.+?)[_.-]labels?", re.IGNORECASE)


def find_annotations(path: Path, field: str | None = None) -> Annotations | None:
    """Find the labels of the scans at `path`; None if it has none.

    Args:
        field: The attribute of the clouds that holds their points' classes.
    """
    if field is not None:
        return Annotations(partial(points.from_field, field=field), is_one_take=False)
    if not path.is_dir():
        return None
    root = path.absolute().parent if path.absolute().name in ("velodyne", "depth") else path
    with disk.reading(path):
        beside, below, kitti = map(_files, (path, root / "labels", root / "label_2"))
    for table in (file for file in beside if file.name.lower() == "boxes.csv"):
        if table not in (scans := list_files(path)):
            return boxes.from_table(table, scans)
    images = {
        name[1]: file
        for file in _by_stem(beside, ".png").values()
        if (name := _LABEL_IMAGE.fullmatch(file.stem))
    }
    for read, files in (
        (boxes.from_kitti, _by_stem(kitti, ".txt")),
        (points.from_label_file, _by_stem([*beside, *below], ".label")),
        (points.from_image, images or _by_stem(below, ".png")),
    ):
        if files:
            scans = [scan for scan in list_files(path) if scan not in images.values()]
            each = partial(_from_own_file, read, paired(scans, files))
            return Annotations(each, is_one_take=read is not boxes.from_kitti)
    return None


def _from_own_file(
    read: Callable[[Frame, Path, Path], Marks], files: dict[str, Path], frame: Frame, scan: Path
) -> Marks:
    return read(frame, scan, files[scan.stem])


def _files(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.name[0] != ".") if folder.is_dir() else []


def _by_stem(files: list[Path], suffix: str) -> dict[str, Path]:
    return {file.stem: file for file in files if file.suffix.lower() == suffix}
