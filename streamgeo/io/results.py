"""What a chain found in each frame, as plain values, JSON Lines or CSV."""

import csv
import json
import math
from collections.abc import Collection, Iterator, Mapping
from threading import Lock
from typing import Any, Self, TextIO

import numpy as np
import torch

from streamgeo.core import disk, options
from streamgeo.core.errors import ExistingFileError, InputError
from streamgeo.core.frame import Frame
from streamgeo.core.prediction import Prediction
from streamgeo.io.recording.records import to_json

SUFFIXES = (".jsonl", ".ndjson", ".csv")

# How a CSV of results begins, which tells it from a cloud in the same folder.
CSV_START = b'"sequence","timestamp_ns",'

Result = dict[str, Any]


def result(frame: Frame, attrs: Collection[str] = ()) -> Result:
    """All that is known of a frame but its points, in values that strict JSON can hold.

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
        "signature": frame.signature,
        "diagrams": frame.diagrams,
        "metric": frame.metric,
        "attrs": {"index": frame.index, **per_point} if per_point else None,
    }
    row = {
        **{name: getattr(frame, name) for name in ("sequence", "timestamp_ns", "clock", "label")},
        "points": len(frame),
        **_answer(frame.prediction),
        "info": frame.info,
        **{name: value for name, value in found.items() if value is not None},
    }
    text = to_json(f"The info or label of frame {frame.sequence}", row)
    return json.loads(text, parse_constant=lambda _: None)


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

    The path is left alone until the first line, or until `finish`.
    """

    def __init__(self, path: disk.PathLike, *, overwrite: bool = False) -> None:
        self.path, self._overwrite = disk.as_path(path).absolute(), overwrite
        if self.path.suffix.lower() not in SUFFIXES:
            raise InputError(f"Cannot write results to {path}: end its name in .jsonl or .csv.")
        if self.path.is_dir() or (self.path.exists() and not overwrite):
            raise ExistingFileError(
                f"{path} exists already. Choose another path or, for a file, pass overwrite=True."
            )
        self._file: TextIO | None = None
        self._columns: list[str] = []
        self._lock, self._is_closed = Lock(), False

    def write(self, row: Result) -> None:
        with self._lock, disk.writing(self.path):
            if self._is_closed:
                return
            file = self._open()
            if self.path.suffix.lower() == ".csv":
                self._write_cells(file, dict(_flattened(row)))
            else:
                file.write(json.dumps(row) + "\n")
            file.flush()

    def finish(self) -> None:
        """Close the file, and make an empty one if there was no line."""
        with self._lock, disk.writing(self.path):
            if not self._is_closed:
                self._open()
        self.close()

    def close(self) -> None:
        with self._lock, disk.writing(self.path):
            self._is_closed = True
            if self._file is not None:
                self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self.finish() if error_type is None else self.close()

    def _open(self) -> TextIO:
        if self._file is None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            mode: Any = "w" if self._overwrite else "x"
            self._file = self.path.open(
                mode, newline="", encoding="utf-8", errors="backslashreplace"
            )
        return self._file

    def _write_cells(self, file: TextIO, cells: Result) -> None:
        table = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        if not self._columns:
            self._columns = list(cells)
            table.writerow(map(_cell, [*self._columns, "other"]))
        known = [cells.pop(name, None) for name in self._columns]
        table.writerow(map(_cell, [*known, cells or None]))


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
