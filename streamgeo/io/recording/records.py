"""Between a frame and its record: JSON that says where each of its arrays is."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from streamgeo.core import results
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.intrinsics import Intrinsics
from streamgeo.core.prediction import Prediction
from streamgeo.core.sensor import Sensor
from streamgeo.geometry.depth import from_depth
from streamgeo.io.recording.results import decode_result, encode_result

Record = dict[str, Any]

_PLAIN: dict[str, Any] = {
    "sequence": int | float,
    "timestamp_ns": int | float | None,
    "clock": str | None,
    "label": object,
}
# Results that the format gives entries of their own. All others are under "results".
_OWN_ENTRIES = {"depth", "metric", "metric_attrs", "signature", "diagrams"}
_OWN_ENTRIES |= {"prediction", "object_predictions"}


def to_json(name: str, value: Any) -> str:
    """Encode `value` as JSON, with arrays as lists."""

    def plain(part: Any) -> Any:
        if isinstance(part, Mapping):
            return dict(part)
        if is_dataclass(part):
            return _fields_of(part)
        if isinstance(part, os.PathLike | torch.device):
            return str(part)
        if isinstance(part, np.ndarray | np.generic | Tensor):
            return part.tolist()
        raise TypeError(f"it holds a {type(part).__name__}")

    try:
        return json.dumps(value, default=plain, separators=(",", ":"))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(
            f"{name} cannot be recorded: {error}. Use text, numbers, lists and dictionaries."
        ) from error


def encode_record(frame: Frame, put: Callable[[str, NDArray[Any]], Record]) -> Record:
    """Make the frame's record. `put` stores a named array, and returns its place."""

    def store(name: str, values: Tensor | None) -> Record | None:
        if values is None:
            return None
        if values.dtype == torch.bfloat16:  # Neither NumPy nor zarr has it.
            return {**(store(name, values.view(torch.uint16)) or {}), "view": "bfloat16"}
        return put(name, np.asarray(values.numpy(force=True), order="C"))

    lens = frame.sensor.intrinsics
    sensor = _fields_of(frame.sensor) | {"intrinsics": lens and _fields_of(lens)}
    if _follows_from_depth(frame):
        points = index = None
    else:
        points, index = frame.points, None if _counts_up(frame.index) else frame.index
    diagrams = frame.diagrams
    objects = frame.object_predictions
    return {
        **{name: getattr(frame, name) for name in _PLAIN},
        "count": len(frame),
        "sensor": sensor,
        "info": frame.info,
        "depth": store("depth", None if frame.depth is None else frame.depth[None]),
        "points": store("points", points),
        "index": store("index", index),
        "attrs": {name: store(f"attr_{name}", values) for name, values in frame.attrs.items()},
        "metric": store("metric", frame.metric),
        "metric_attrs": frame.metric_attrs,
        "signature": store("signature", frame.signature),
        "diagrams": store("diagrams", torch.cat(diagrams) if diagrams else None),
        "diagram_sizes": None if diagrams is None else [len(diagram) for diagram in diagrams],
        "prediction": frame.prediction and _encode_prediction(frame.prediction),
        "object_predictions": objects and [_encode_prediction(answer) for answer in objects],
        "results": {
            name: encode_result(result, value, store)
            for name, (result, value) in frame.results.items()
            if result.saved and name not in _OWN_ENTRIES
        },
    }


def decode_record(record: Record, get: Callable[[Record], NDArray[Any]]) -> Frame:
    """Rebuild the frame of a record, on the CPU. `get` loads the array at a place."""

    def load(place: Record | None) -> Any:
        if place is None:
            return None
        values = torch.from_numpy(get(place))
        return values.view(torch.bfloat16) if place.get("view") == "bfloat16" else values

    calibration = record["sensor"]["intrinsics"]
    intrinsics = calibration and Intrinsics(**calibration)
    depth = record["depth"] and load(record["depth"])[0]
    if record["points"] is None:
        frame = from_depth(depth, intrinsics)
    else:
        points, index = load(record["points"]), load(record["index"])
        index = torch.arange(len(points)) if index is None else index
        frame = _EMPTY.replace(points=points, index=index)
    attrs = {name: load(place) for name, place in record["attrs"].items()}
    _check(record, frame.points, frame.index, attrs)
    sizes, objects = record["diagram_sizes"], record["object_predictions"]
    frame = frame.replace(
        **{name: record[name] for name in _PLAIN},
        sensor=Sensor(**{**record["sensor"], "intrinsics": intrinsics}),
        info=record["info"],
        depth=depth,
        attrs=attrs,
        metric=load(record["metric"]),
        metric_attrs=tuple(record["metric_attrs"]) or None,
        signature=load(record["signature"]),
        diagrams=None if sizes is None else load(record["diagrams"]).split(sizes) if sizes else (),
        prediction=record["prediction"] and _decode_prediction(record["prediction"]),
        object_predictions=None if objects is None else tuple(map(_decode_prediction, objects)),
    )
    if "results" not in record:
        return _with_results_of_info(frame)
    for name, entry in record["results"].items():
        frame = frame.with_result(*decode_result(name, entry, load))
    return frame.replace(info=record["info"])


def _with_results_of_info(frame: Frame) -> Frame:
    """Restore the results of a record that has them only in its `info`."""
    for name, value in frame.info.items():
        result = results.DECLARED.get(name)
        fits = result is not None and result.in_info and result.accepts(value)
        if result and fits and (result is not results.PLANE or len(value) == 4):
            frame = frame.with_result(result, value)
    return frame


_EMPTY = Frame(torch.empty(0, 3))


def _check(record: Record, points: Tensor, index: Tensor, attrs: dict[str, Tensor]) -> None:
    """Refuse what `Frame` would, without copying."""
    if any(len(part) != record["count"] for part in (points, index, *attrs.values())):
        raise ValueError("its arrays differ in length")
    if points.shape[1:] != (3,) or not points.is_floating_point() or index.ndim != 1:
        raise ValueError(f"its points are {points.dtype} of shape {tuple(points.shape)}")
    for name, kind in _PLAIN.items():
        if not isinstance(record[name], kind):
            raise ValueError(f"its {name} is {record[name]!r:.40}")


def _follows_from_depth(frame: Frame) -> bool:
    """Tell whether the depth image still back-projects to exactly these points."""
    if frame.depth is None or frame.sensor.intrinsics is None:
        return False
    try:
        again = from_depth(frame.depth, frame.sensor.intrinsics)
    except InputError:
        return False
    return _equal(frame.points, again.points) and _equal(frame.index, again.index)


def _fields_of(value: Any) -> Record:
    return {field.name: getattr(value, field.name) for field in fields(value)}


def _counts_up(index: Tensor) -> bool:
    """Tell whether (N,) `index` is 0, 1, 2 and so on. The last shows most that are not."""
    if len(index) and index[-1] != len(index) - 1:
        return False
    return _equal(index, torch.arange(len(index)))


def _equal(first: Tensor, second: Tensor) -> bool:
    return first.dtype == second.dtype and np.array_equal(first.detach().cpu(), second)


def _encode_prediction(prediction: Prediction) -> Record:
    return {
        "label": prediction.label,
        "classes": prediction.classes,
        "probabilities": prediction.probabilities.tolist(),
        "dtype": str(prediction.probabilities.dtype).removeprefix("torch."),
        "novelty": prediction.novelty,
    }


def _decode_prediction(record: Record) -> Prediction:
    probabilities = torch.tensor(record["probabilities"], dtype=getattr(torch, record["dtype"]))
    classes, novelty = tuple(record["classes"]), record.get("novelty")
    return Prediction(record["label"], probabilities, classes, novelty)
