"""What every kind of annotation gives for a scan."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.tensors import Array

# In place of a class: looked at and left without a label, and not looked at.
NOTHING, IGNORED = -1, -2


class Marks(NamedTuple):
    """The labels of a scan's N points.

    Attributes:
        names: Those of the classes, as the files have them.
        classes: (N,) indices into `names`, or `NOTHING` or `IGNORED`.
        instances: (N,) a number from 1 for each labelled thing; 0 where things are not told apart.
    """

    names: Sequence[str]
    classes: Array
    instances: Array


class Annotations(NamedTuple):
    """How to `read` the labels of a frame from its file, and whether the scans are of one take."""

    read: Callable[[Frame, Path], Marks]
    is_one_take: bool


def paired(scans: Sequence[Path], labels: dict[str, Path]) -> dict[str, Path]:
    """Return `labels`, a file for each stem, if they and the `scans` match one to one."""
    stems = {scan.stem for scan in scans}
    faults = [f"{scan.name} has no labels" for scan in scans if scan.stem not in labels]
    faults += [f"{file.name} has no scan" for stem, file in labels.items() if stem not in stems]
    if faults:
        raise InputError(
            f"{scans[0].parent} has {len(scans):,} scans and {len(labels):,} label files, which do "
            f"not match: {faults[0]}. Give each scan one, of the same name."
        )
    return labels
