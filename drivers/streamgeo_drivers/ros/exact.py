"""The message that holds what a frame has besides its PointCloud2, so that it reads back exactly.

Its bytes are a safetensors file. "record" is the JSON of a recording's record, in which an array's
place is either another of the file's arrays, or fields of the cloud that comes next.
An index is kept as its runs, and the objects' predictions as one table, which is quicker.
"""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import safetensors.numpy
import torch
from numpy.typing import NDArray

from streamgeo import Frame, Prediction, io
from streamgeo_drivers.ros.cdr import Message
from streamgeo_drivers.ros.messages import fields_of, nanoseconds
from streamgeo_drivers.ros.publishing import Columns

TOPIC, TYPE = "/streamgeo/frames", "std_msgs/msg/UInt8MultiArray"
CLOUD_TOPIC = "/points"

_VERSION = 1
_SEVERAL = {"points": ("x", "y", "z"), "attr_normals": ("normal_x", "normal_y", "normal_z")}


def pack(frame: Frame, columns: Columns, stamp_ns: int) -> Message:
    """Serialise the message for a frame whose cloud has these `columns` and this stamp."""
    arrays: dict[str, NDArray[Any]] = {}

    def put(name: str, values: NDArray[Any]) -> dict[str, Any]:
        fields = _SEVERAL.get(name, (name[5:],) if name.startswith("attr_") else ())
        if fields and _holds(columns, fields, values):
            return {"fields": fields, "dtype": values.dtype.str, "shape": values.shape}
        runs, key = io.to_runs(values) if name == "index" else None, str(len(arrays))
        arrays[key] = values if runs is None else runs
        return {"array" if runs is None else "runs": key, "dtype": values.dtype.str}

    # In the bag, the coordinate frame's name stands for the points as they are.
    frame = frame.replace(unnamed_transform=None)
    record: dict[str, Any] = {"version": _VERSION, "stamp_ns": stamp_ns}
    answers = frame.object_predictions or ()
    if len({(one.classes, one.probabilities.dtype, one.novelty is None) for one in answers}) == 1:
        record["answers"] = _tabulated(answers, arrays)
        frame = frame.replace(object_predictions=None)
    record |= io.encode_record(frame, put)
    arrays["record"] = np.frombuffer(io.to_json("The frame's info", record).encode(), np.uint8)
    return Message().put("I", 0, 0).blob(safetensors.numpy.save(arrays))


def _tabulated(answers: Sequence[Prediction], arrays: dict[str, NDArray[Any]]) -> dict[str, Any]:
    """Put the numbers of like predictions among `arrays`, and give the rest of them."""
    probabilities = torch.stack([one.probabilities for one in answers])
    arrays["probabilities"] = probabilities.double().numpy(force=True)
    if answers[0].novelty is not None:
        arrays["novelties"] = np.array([one.novelty for one in answers], np.float64)
    dtype = str(probabilities.dtype).removeprefix("torch.")
    return {"labels": [one.label for one in answers], "classes": answers[0].classes, "dtype": dtype}


def _answers(table: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> list[dict[str, Any]]:
    """Undo `_tabulated`, into the predictions of a record."""
    labels = table.pop("labels")
    novelties = arrays["novelties"].tolist() if "novelties" in arrays else [None] * len(labels)
    rows = zip(labels, arrays["probabilities"].tolist(), novelties, strict=True)
    return [
        table | dict(zip(("label", "probabilities", "novelty"), row, strict=True)) for row in rows
    ]


def _holds(columns: Columns, fields: tuple[str, ...], values: NDArray[Any]) -> bool:
    """Tell whether `values` come back from these fields unchanged."""
    if values.ndim != min(len(fields), 2) or not columns.keys() >= set(fields):
        return False
    if any(name.lower() in ("", "_", "x", "y", "z") for name in fields if len(fields) == 1):
        return False
    parts = values.T if values.ndim == 2 else [values]
    return all(
        name.isprintable()
        and (
            np.may_share_memory(columns[name], part)
            or np.array_equal(columns[name].astype(part.dtype), part)
        )
        for name, part in zip(fields, parts, strict=True)
    )


def unpack(message: Any, cloud: Any) -> Frame | None:
    """Rebuild a frame. None if the two messages do not belong together, as after a dropped one."""
    arrays = safetensors.numpy.load(message.data.tobytes())
    record = json.loads(arrays["record"].tobytes())
    mark = _VERSION, nanoseconds(cloud.header.stamp), cloud.width * cloud.height
    if (record["version"], record["stamp_ns"], record["count"]) != mark:
        return None
    columns = fields_of(cloud)

    def get(place: dict[str, Any]) -> NDArray[Any]:
        if "array" in place:
            return arrays[place["array"]].astype(place["dtype"])
        if "runs" in place:
            return io.from_runs(arrays[place["runs"]], record["count"]).astype(place["dtype"])
        values = np.stack([columns[name] for name in place["fields"]], axis=1)
        return values.astype(place["dtype"], copy=False).reshape(place["shape"])

    if "answers" in record:
        record["object_predictions"] = _answers(record["answers"], arrays)
    return io.decode_record(record, get)
