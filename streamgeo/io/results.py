"""What a chain found in each frame, as plain values, JSON Lines or CSV."""

import csv
import json
import math
from collections.abc import Collection, Iterator, Mapping
from io import StringIO
from typing import Any

import numpy as np
import torch

from streamgeo.core import disk, options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.prediction import Prediction
from streamgeo.core.results import PER_OBJECT
from streamgeo.io.lines import LineWriter
from streamgeo.io.recording.records import to_json

SUFFIXES = (".jsonl", ".ndjson", ".csv")

# How a CSV of results begins, which tells it from a cloud in the same folder.
CSV_START = b'"sequence","timestamp_ns",'

Result = dict[str, Any]

_NOT_LISTED = {"depth", "metric_attrs", "prediction", "surroundings", "signature_options"}
_NOT_LISTED |= {"unnamed_transform", *PER_OBJECT}
# The results of one object that are listed under their own names.
_OF_AN_OBJECT = [one.row.name for one in PER_OBJECT.values() if one.row]
_OF_AN_OBJECT = [name for name in _OF_AN_OBJECT if name not in _NOT_LISTED]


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
        **({} if prediction.novelty is None else {"novelty": prediction.novelty}),
        "probabilities": dict(
            zip(prediction.classes, prediction.probabilities.tolist(), strict=True)
        ),
    }


def _object(one: Frame) -> Result:
    low, high = one.bounds
    known: Result = {name: one.result(name) for name in _OF_AN_OBJECT if name in one.results}
    if one.box is not None:
        known["footprint"] = one.footprint
    if "keypoint" in one.attrs:
        known["keypoints"] = _keypoints(one)
    return {"points": len(one), "low": low, "high": high, **_answer(one.prediction), **known}


def _keypoints(frame: Frame) -> dict[str, list[float]]:
    marked = frame.select(frame.attrs["keypoint"] >= 0)
    pairs = zip(marked.attrs["keypoint"].tolist(), marked.points.tolist(), strict=True)
    return {str(number): point for number, point in sorted(pairs)}


def _counts(values: torch.Tensor) -> dict[str, int]:
    kinds, counts = np.unique(values.cpu().double().numpy(), return_counts=True)
    pairs = zip(kinds.tolist(), counts.tolist(), strict=True)
    return {f"{kind:.15g}": count for kind, count in pairs if math.isfinite(kind)}


class ResultWriter(LineWriter):
    """Writes each `result` as a line of a .jsonl or .csv file."""

    def __init__(self, path: disk.PathLike, *, overwrite: bool = False) -> None:
        if disk.as_path(path).suffix.lower() not in SUFFIXES:
            raise InputError(f"Cannot write results to {path}: end its name in .jsonl or .csv.")
        super().__init__(path, overwrite=overwrite)
        self._columns: list[str] = []

    def write(self, row: Result) -> None:
        """Append a row, whole or not at all."""
        if self.path.suffix.lower() == ".csv":
            self.append(lambda: self._csv_lines(dict(_flattened(row))))
        else:
            self.append(lambda: json.dumps(row) + "\n")

    def _csv_lines(self, cells: Result) -> str:
        table = csv.writer(text := StringIO(), quoting=csv.QUOTE_NONNUMERIC)
        if not self._size:
            self._columns = list(cells)
            table.writerow(map(_cell, [*self._columns, "other"]))
        known = [cells.pop(name, None) for name in self._columns]
        table.writerow(map(_cell, [*known, cells or None]))
        return text.getvalue()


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
