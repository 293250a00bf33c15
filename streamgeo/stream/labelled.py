"""Finding labelled frames on disk, to train or score a classifier."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, tee
from pathlib import Path
from typing import Any

from streamgeo import io
from streamgeo.core import disk, options
from streamgeo.core.errors import InputError, MissingFileError
from streamgeo.core.frame import Frame
from streamgeo.io.annotations.finding import find_annotations
from streamgeo.io.annotations.marks import Annotations
from streamgeo.io.recording.stores import is_recording
from streamgeo.stream.annotated import IGNORE, Stage, annotated_objects
from streamgeo.stream.drivers.plugins import capture_reader
from streamgeo.stream.runtime.consume import iterate
from streamgeo.stream.sources.replay import replay

_LAYOUTS = (
    "Give a folder with a subfolder for each class, recordings whose frames have labels, or scans "
    "with label_2, boxes.csv, .label files, label images or a field of classes."
)
# Files of these kinds in one folder are a sensor's consecutive frames.
_SEQUENCES = (".png", ".bin")


# A source, with its class, or the labels of its points, or None if its frames have labels.
_Source = tuple[Path, str | Annotations | None]


class _ClassMap:
    """Turns the labels in files into classes. Those that a given mapping lacks become None."""

    def __init__(self, classes: Mapping[Any, str | None] | None) -> None:
        if classes is not None and not (
            isinstance(classes, Mapping)
            and all(isinstance(n, str | None) for n in classes.values())
        ):
            raise InputError(
                f'classes must map labels to names, as in {{"Van": "car"}}, not {classes!r}.'
            )
        self.names = {str(label).lower(): name for label, name in (classes or {}).items()}
        self.seen: set[str] = set()

    def __call__(self, label: str) -> str | None:
        self.seen.add(label)
        name = self.names.get(label.lower()) if self.names else label
        return None if name is None or name.lower() == "unknown" else name

    def check_used(self) -> None:
        """Refuse a mapping that fitted none of the labels."""
        if self.names and not self.names.keys() & {label.lower() for label in self.seen}:
            raise InputError(
                f"classes maps {', '.join(self.names)}, but the labels are "
                f"{', '.join(sorted(self.seen)[:40]) or 'all empty'}. Map some of those."
            )


def read_labelled(
    paths: disk.PathLike | Sequence[disk.PathLike],
    *chain: Stage,
    every: int = 1,
    classes: Mapping[Any, str | None] | None = None,
    field: str | None = None,
) -> tuple[Iterator[Frame], Iterator[str | None], Iterator[Path]]:
    """Read frames, labels and groups lazily, for `models.train_classifier`.

    Args:
        paths: A folder with a subfolder for each class, or recordings whose frames have labels.
            The class "unknown" gives the label None. Or scans with labelled boxes, points or
            pixels: their objects are the frames, and one without a label gets None.
        chain: Operators to put each source through. If they split objects, those are the frames.
        every: Use one in so many frames of each source.
        classes: The class for each label in the files, as in {"Van": "car", 10: "car"}. The labels
            that it lacks become None, and the class "ignore" leaves examples out.
        field: The attribute of the clouds that holds each point's label, such as "classification".
    """
    given: Sequence[Any] = paths if isinstance(paths, list | tuple) else [paths]
    every, rename = options.integer("every", every), _ClassMap(classes)
    field = None if field is None else options.text("field", field)
    sources = _sources([disk.as_path(path) for path in given], field)
    frames, labels, groups = tee(_examples(sources, every, chain, rename), 3)
    return (e[0].pop() for e in frames), (e[1] for e in labels), (e[2] for e in groups)


def _sources(paths: Sequence[Path], field: str | None) -> list[_Source]:
    """List each independent source."""
    paths = list(dict.fromkeys(paths))
    for path in (path for path in paths if not path.exists()):
        raise disk.missing(path)
    is_root = len(paths) == 1 and _is_folder(paths[0])
    if is_root:
        root = paths[0]
        if annotations := find_annotations(root, field):
            return [(root, annotations)]
        paths = [path for path in _entries(root) if path.is_dir() or is_recording(path)]
        if not paths:
            raise InputError(f"{root} has no subfolders and no recordings. {_LAYOUTS}")
    found = {path: find_annotations(path, field) for path in paths}
    if is_root and any(found.values()):
        # A data set keeps its unlabelled test scans beside the others.
        paths = [path for path in paths if found[path]]
    sources: list[_Source] = []
    for path in paths:
        if found[path]:
            sources.append((path, found[path]))
            continue
        name = path.absolute().name if _is_folder(path) else None
        sources += [(source, name) for source in (_in_class(path) if name else [path])]
    return sources


def _in_class(folder: Path) -> list[Path]:
    try:
        files = [file for file in io.list_files(folder) if file.parent == folder]
    except MissingFileError:
        files = []
    loose = [folder] if files and files[0].suffix.lower() in _SEQUENCES else files
    others = [p for p in _entries(folder) if p.is_dir() or is_recording(p) or capture_reader(p)]
    # An RGB-D data set keeps its pictures in a folder beside the depth images.
    others = [path for path in others if path.name.lower() not in ("rgb", "color", "colour")]
    if not loose and not others:
        raise InputError(
            f"The class {folder.name!r} is empty: {folder} holds no clouds or recordings. Add "
            "some, or remove the folder."
        )
    return [*loose, *others]


def _examples(
    sources: list[_Source], every: int, stages: Sequence[Stage], rename: _ClassMap
) -> Iterator[tuple[list[Frame], str | None, Path]]:
    """Yield ([frame], label, source). The reader pops the frame, or `tee` would keep dozens."""
    for path, name in sources:
        if isinstance(name, Annotations):
            for one, label, group in annotated_objects(path, name, stages, every, rename):
                yield [one], label, group
            continue
        # All frames go through the chain, since an operator with memory needs them in use too.
        frames = iterate(replay(path, device="cpu").pipe(*stages))
        found = False
        for frame in islice((f for f in frames if name or f.label is not None), 0, None, every):
            found, label = True, rename(name or str(frame.label))
            if label == IGNORE and rename.names:
                continue
            for one in frame.objects if stages and "object" in frame.attrs else [frame]:
                yield [one], label, path
        if not found:
            cause = "no frames. Remove it." if name else f"no frame with a label. {_LAYOUTS}"
            raise InputError(f"{path} has {cause}")
    rename.check_used()


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not is_recording(path) and not capture_reader(path)


def _entries(folder: Path) -> list[Path]:
    with disk.reading(folder):
        return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__")))
