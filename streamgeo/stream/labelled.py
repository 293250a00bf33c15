"""Finding labelled frames on disk, to train or score a classifier."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice, tee
from pathlib import Path
from typing import Any

from reactivex import Observable

from streamgeo import io
from streamgeo.core import disk, options
from streamgeo.core.errors import InputError, MissingFileError
from streamgeo.core.frame import Frame
from streamgeo.io.recording.stores import is_recording
from streamgeo.stream.drivers.plugins import capture_reader
from streamgeo.stream.runtime.consume import iterate
from streamgeo.stream.sources.replay import replay

_LAYOUTS = "Give a folder with a subfolder for each class, or recordings whose frames have labels."
# Files of these kinds in one folder are a sensor's consecutive frames.
_SEQUENCES = (".png", ".bin")


Stage = Callable[[Observable[Frame]], Observable[Frame]]


def read_labelled(
    paths: disk.PathLike | Sequence[disk.PathLike], *chain: Stage, every: int = 1
) -> tuple[Iterator[Frame], Iterator[str | None], Iterator[Path]]:
    """Read frames, labels and groups lazily, for `models.train_classifier`.

    Args:
        paths: A folder with a subfolder for each class, or recordings whose frames have labels.
            The class "unknown" gives the label None.
        chain: Operators to put each source through. If they split objects, those are the frames.
        every: Use one in so many frames of each source.
    """
    given: Sequence[Any] = paths if isinstance(paths, list | tuple) else [paths]
    sources = _sources([disk.as_path(path) for path in given])
    frames, labels, groups = tee(_examples(sources, options.integer("every", every), chain), 3)
    return (e[0].pop() for e in frames), (e[1] for e in labels), (e[2] for e in groups)


def _sources(paths: Sequence[Path]) -> list[tuple[Path, str | None]]:
    """List each independent source with its class, or None if its frames have labels."""
    paths = list(dict.fromkeys(paths))
    for path in (path for path in paths if not path.exists()):
        raise disk.missing(path)
    if len(paths) == 1 and _is_folder(paths[0]):
        root = paths[0]
        paths = [path for path in _entries(root) if path.is_dir() or is_recording(path)]
        if not paths:
            raise InputError(f"{root} has no subfolders and no recordings. {_LAYOUTS}")
    sources: list[tuple[Path, str | None]] = []
    for path in paths:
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
    sources: list[tuple[Path, str | None]], every: int, stages: Sequence[Stage]
) -> Iterator[tuple[list[Frame], str | None, Path]]:
    """Yield ([frame], label, source). The reader pops the frame, or `tee` would keep dozens."""
    for path, name in sources:
        # All frames go through the chain, since an operator with memory needs them in use too.
        frames = iterate(replay(path, device="cpu").pipe(*stages))
        found = False
        for frame in islice((f for f in frames if name or f.label is not None), 0, None, every):
            found, label = True, name or str(frame.label)
            for one in frame.objects if stages and "object" in frame.attrs else [frame]:
                yield [one], None if label.lower() == "unknown" else label, path
        if not found:
            cause = "no frames. Remove it." if name else f"no frame with a label. {_LAYOUTS}"
            raise InputError(f"{path} has {cause}")


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not is_recording(path) and not capture_reader(path)


def _entries(folder: Path) -> list[Path]:
    with disk.reading(folder):
        return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__")))
