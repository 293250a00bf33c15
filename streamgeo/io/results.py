"""What a chain found in each frame, as plain values, JSON Lines or CSV."""

import csv
import json
import math
import os
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from io import FileIO, StringIO
from threading import Lock
from typing import Any, Self

import numpy as np
import torch

from streamgeo.core import disk, options
from streamgeo.core.errors import ExistingFileError, InputError
from streamgeo.core.frame import Frame
from streamgeo.core.prediction import Prediction
from streamgeo.io import claims
from streamgeo.io.recording.records import to_json

SUFFIXES = (".jsonl", ".ndjson", ".csv")

# How a CSV of results begins, which tells it from a cloud in the same folder.
CSV_START = b'"sequence","timestamp_ns",'

Result = dict[str, Any]

_NOT_LISTED = ("depth", "metric_attrs", "prediction", "object_predictions")


def result(frame: Frame, attrs: Collection[str] = ()) -> Result:
    """Gather all that is known of a frame but its points, as values for strict JSON.

    Args:
        attrs: Attributes to give for each point too, with `index`.
    """
    per_point: Result = {
        name: frame.attrs[options.choice("Each of attrs", name, frame.attrs)] if len(frame) else []
        for name in options.names(attrs)
    }
    found = {
        "objects": [_object(one) for one in frame.objects] if "object" in frame.attrs else None,
        "counts": _counts(frame.attrs["labels"]) if "labels" in frame.attrs else None,
        "keypoints": _keypoints(frame) if "keypoint" in frame.attrs else None,
        **_saved_results(frame),
        "attrs": {"index": frame.index, **per_point} if per_point else None,
    }
    row = {
        **{name: getattr(frame, name) for name in ("sequence", "timestamp_ns", "clock", "label")},
        "points": len(frame),
        **_answer(frame.prediction),
        # A LAS file's own records are bytes, up to 64 MiB of them.
        "info": {name: frame.info[name] for name in frame.info if name not in ("las", "crs_las")},
        **{name: value for name, value in found.items() if value is not None},
    }
    text = to_json(f"The info or label of frame {frame.sequence}", row)
    return json.loads(text, parse_constant=lambda _: None)


def _saved_results(frame: Frame) -> Result:
    """Gather the results that no other part of the row shows, in a fixed order."""
    listed = {
        name: value
        for name, (declared, value) in sorted(frame.results.items())
        if declared.saved and not declared.in_info and name not in _NOT_LISTED
    }
    return {"signature": None, "diagrams": None, "metric": None, **listed}


def _answer(prediction: Prediction | None) -> Result:
    if prediction is None:
        return {}
    return {
        "prediction": prediction.label,
        "confidence": prediction.confidence,
        "probabilities": dict(
            zip(prediction.classes, prediction.probabilities.tolist(), strict=True)
        ),
    }


def _object(one: Frame) -> Result:
    low, high = one.bounds
    return {"points": len(one), "low": low, "high": high, **_answer(one.prediction)}


def _keypoints(frame: Frame) -> dict[str, list[float]]:
    marked = frame.select(frame.attrs["keypoint"] >= 0)
    pairs = zip(marked.attrs["keypoint"].tolist(), marked.points.tolist(), strict=True)
    return {str(number): point for number, point in sorted(pairs)}


def _counts(values: torch.Tensor) -> dict[str, int]:
    kinds, counts = np.unique(values.cpu().double().numpy(), return_counts=True)
    pairs = zip(kinds.tolist(), counts.tolist(), strict=True)
    return {f"{kind:.15g}": count for kind, count in pairs if math.isfinite(kind)}


class ResultWriter:
    """Writes each `result` as a line of a .jsonl or .csv file, at once, so a stop loses none.

    The path is left alone until the first line, or until `finish`. From then on a second writer
    is refused, and the file holds whole lines only, even if the disk fills.
    """

    def __init__(self, path: disk.PathLike, *, overwrite: bool = False) -> None:
        self.path, self._overwrite = disk.as_path(path).absolute(), overwrite
        if self.path.suffix.lower() not in SUFFIXES:
            raise InputError(f"Cannot write results to {path}: end its name in .jsonl or .csv.")
        if self.path.is_dir() or (self.path.exists() and not overwrite):
            raise ExistingFileError(
                f"{path} exists already. Choose another path or, for a file, pass overwrite=True."
            )
        self._file: FileIO | None = None
        self._output, self._size = claims.Output(), 0
        self._columns: list[str] = []
        self._lock, self._is_closed = Lock(), False

    def write(self, row: Result) -> None:
        """Append a row, whole or not at all."""
        with self._lock, disk.writing(self.path):
            if self._is_closed:
                return
            file = self._open()
            is_csv = self.path.suffix.lower() == ".csv"
            text = self._csv_lines(dict(_flattened(row))) if is_csv else json.dumps(row) + "\n"
            data = unwritten = text.encode(errors="backslashreplace")
            try:
                while unwritten:
                    unwritten = unwritten[file.write(unwritten) :]
            except BaseException:
                with suppress(OSError):  # A pipe cannot take anything back.
                    file.truncate(file.seek(self._size))
                raise
            self._size += len(data)

    def finish(self) -> None:
        """Close the file, and make an empty one if there was no line."""
        with self._lock, disk.writing(self.path):
            if not self._is_closed:
                self._open()
        self.close()

    def close(self) -> None:
        """Close the file, without creating one."""
        with self._lock, disk.writing(self.path):
            self._is_closed = True
            self._output.close()
            if self._file is not None:
                self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self.finish() if error_type is None else self.close()

    def _open(self) -> FileIO:
        if self._file is None:
            self._output.check(self.path)
            self.path.parent.mkdir(parents=True, exist_ok=True)
            try:
                # Not "w", which would empty the file before the lock says whose it is.
                file = FileIO(self.path, "a" if self._overwrite else "x")
                _lock(file)
            except (FileExistsError, BlockingIOError):
                raise ExistingFileError(
                    f"Another run is writing {self.path}. Stop that one, or choose another path."
                ) from None
            if os.fstat(file.fileno()).st_size:
                file.truncate(0)
            self._file = file
        return self._file

    def _csv_lines(self, cells: Result) -> str:
        table = csv.writer(text := StringIO(), quoting=csv.QUOTE_NONNUMERIC)
        if not self._size:
            self._columns = list(cells)
            table.writerow(map(_cell, [*self._columns, "other"]))
        known = [cells.pop(name, None) for name in self._columns]
        table.writerow(map(_cell, [*known, cells or None]))
        return text.getvalue()


def _lock(file: FileIO) -> None:
    """Hold `file` until it is closed. If another writer does, close it and raise."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            raise
        except OSError:  # Some network disks have no locks.
            pass


def _flattened(row: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in row.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value, separators=(",", ":"))
    # A spreadsheet computes a cell that starts so, even in quotes.
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value
