"""From scans with labelled boxes or points to the objects that a chain cuts out of them."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from reactivex import Observable, operators

from streamgeo import geometry, io, objects
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.tensors import Array
from streamgeo.io.annotations.marks import IGNORED, NOTHING, Annotations
from streamgeo.io.recording.stores import is_recording
from streamgeo.stream.runtime.consume import iterate
from streamgeo.stream.sources.replay import replay

Stage = Callable[[Observable[Frame]], Observable[Frame]]

# The class that leaves an example out.
IGNORE = "ignore"
# The labels go through the chain as attributes, so that they follow their points.
_CLASS, _INSTANCE = "labelled_class", "labelled_instance"
# An object is an example of a class that has this much of its points, and a counter-example if
# labels of any class have no more than that. What lies between would teach either one wrongly.
_MOSTLY, _HARDLY = 0.5, 0.2


def annotated_objects(
    path: Path,
    annotations: Annotations,
    stages: Sequence[Stage],
    every: int,
    rename: Callable[[str], str | None],
) -> Iterator[tuple[Frame, str | None, Path]]:
    """Yield the objects in the scans at `path`, each with its label and its group."""
    scans = [] if is_recording(path) or path.is_file() else io.list_files(path)
    codes: dict[str | None, int] = {IGNORE: IGNORED, None: NOTHING}

    def scan_of(frame: Frame) -> Path:
        return scans[frame.sequence] if scans else path

    def marked(frame: Frame) -> Frame:
        names, classes, instances = annotations.read(frame, scan_of(frame))
        known = [codes.setdefault(rename(name), len(codes) - 2) for name in names]
        classes = np.array([*known, IGNORED, NOTHING])[classes]
        return frame.with_attrs(**{_CLASS: classes, _INSTANCE: instances})

    frames = iterate(replay(path, device="cpu").pipe(operators.map(marked), *stages))
    for frame in map(_split, islice(frames, 0, None, every)):
        if _CLASS not in frame.attrs:
            raise InputError("The chain drops the points' attributes, and with them the labels.")
        frame = frame.to("cpu")
        sizes = dict(zip(*np.unique(frame.attrs[_INSTANCE], return_counts=True), strict=True))
        labels = list(codes.copy())
        for thing in frame.objects:
            attrs = dict(thing.attrs)
            code = _class_of(attrs.pop(_CLASS).numpy(), attrs.pop(_INSTANCE).numpy(), sizes)
            if code != IGNORED:
                group = path if annotations.is_one_take else scan_of(frame)
                yield thing.replace(attrs=attrs), labels[code + 2], group


def _split(frame: Frame) -> Frame:
    """Cut out the objects in the usual way, as far as the chain has not."""
    if "object" in frame.attrs:
        return frame
    steps, is_camera = list(frame.history or ()), frame.sensor.kind == "depth"
    if not {"remove_ground", "remove_plane"} & {step["operator"] for step in steps}:
        frame = geometry.remove_plane(frame) if is_camera else objects.remove_ground(frame)
        steps.append({"operator": "remove_plane" if is_camera else "remove_ground"})
    steps.append({"operator": "split_objects", "touching": is_camera})
    return geometry.split_objects(frame, touching=is_camera).with_history(steps)


def _class_of(classes: Array, instances: Array, sizes: dict[int, int]) -> int:
    """Choose an object's class from those of its points. `sizes` counts each instance's points."""
    fractions = np.bincount(classes + 2, minlength=3) / len(classes)
    if fractions[NOTHING + 2] >= 1 - _HARDLY:
        return NOTHING
    best = int(fractions[2:].argmax())
    if fractions[best + 2] <= _MOSTLY:
        return IGNORED
    numbers, counts = np.unique(instances[classes == best], return_counts=True)
    # A scrap of a thing looks nothing like it.
    is_whole = [
        n == 0 or count >= _MOSTLY * sizes[n] for n, count in zip(numbers, counts, strict=True)
    ]
    return best if any(is_whole) else IGNORED
