"""A class for each point: SemanticKITTI's .label files, a field of the cloud, or a label image."""

from pathlib import Path

import numpy as np
from PIL import Image

from streamgeo.core import disk
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.tensors import Array
from streamgeo.io.annotations.marks import NOTHING, Marks
from streamgeo.io.formats.columns import categories_of


def from_label_file(frame: Frame, scan: Path, path: Path) -> Marks:
    """Read a uint32 for each of the scan's rows: the class in its lower half, then the instance."""
    index = frame.index.numpy()
    with disk.reading(path):
        size = path.stat().st_size
        # The frame lacks the rows that are not finite.
        rows = int(index.max(initial=-1)) + 1
        if scan.suffix.lower() == ".bin" and size * 4 == scan.stat().st_size:
            rows = max(rows, size // 4)
        if size != 4 * rows:
            raise InputError(
                f"it has {size / 4:,.10g} labels, but {scan.name} has {rows:,} points. Give the "
                "labels that were made for that scan."
            )
        values = np.fromfile(path, "<u4")[index].astype(np.int64)
    return _marks(values & 0xFFFF, np.where(values >> 16, values, 0))


def from_field(frame: Frame, scan: Path, field: str) -> Marks:
    """Take the classes from the attribute `field`."""
    spellings = {name.lower(): name for name in frame.attrs}
    # The readers call a field `label` labels.
    name = spellings.get(field.lower()) or spellings.get(f"{field.lower()}s")
    if name is None:
        raise InputError(f"{scan} has no field {field!r}. It has {list(frame.attrs) or 'none'}.")
    values = frame.attrs[name].numpy()
    if (words := categories_of(frame).get(name)) is not None:
        return Marks(words, values.astype(np.int64), np.zeros(len(frame), np.int64))
    if values.ndim != 1 or (np.nan_to_num(values) % 1).any():
        raise InputError(f"The field {field!r} of {scan} is not a whole number for each point.")
    return _marks(np.nan_to_num(values).astype(np.int64), np.zeros(len(frame), np.int64))


def from_image(frame: Frame, scan: Path, path: Path) -> Marks:
    """Read a PNG with a class for each pixel of the depth image."""
    # Not imageio, which turns a palette's numbers into their colours.
    with disk.reading(path), Image.open(path) as image:
        if len(image.getbands()) != 1:
            raise InputError("it is a colour image. Save the classes as one channel or a palette.")
        if (image.height, image.width) != frame.grid:
            grid = "no pixels" if frame.grid is None else "{1} x {0}".format(*frame.grid)
            raise InputError(
                f"it has {image.width} x {image.height} pixels, but {scan.name} has {grid}. Give "
                "labels that are aligned with the depth image."
            )
        values = np.asarray(image).ravel()[frame.index.numpy()]
    return _marks(values.astype(np.int64), np.zeros(len(frame), np.int64))


def _marks(values: Array, instances: Array) -> Marks:
    """Name each class by its number. 0 and below are no label."""
    numbers, classes = np.unique(values, return_inverse=True)
    return Marks(list(map(str, numbers)), np.where(values > 0, classes, NOTHING), instances)
