import csv
import json

import numpy as np
import pytest
import reactivex
import torch

import streamgeo as sg
from streamgeo import ops

POINTS = np.arange(12.0).reshape(4, 3)
ANSWER = sg.Prediction("=cmd", torch.tensor([0.75, 0.25]), ("=cmd", "b"))


def save(path, frames, **options):
    sg.run(reactivex.from_iterable(frames).pipe(ops.save_results(path, **options)))


def test_a_line_holds_what_the_operators_found(tmp_path):
    attrs = {"object": [1, 0, 0, -1], "labels": [2, 2, 5, 2], "keypoint": [-1, 1, -1, 0]}
    info = {"spectrum": torch.tensor([0, 2.5]), "gap": float("nan")}
    frame = sg.Frame(POINTS, attrs, sequence=7, timestamp_ns=2**62 + 1, info=info)
    frame = frame.replace(prediction=ANSWER, object_predictions=(ANSWER, ANSWER))
    save(tmp_path / "new/r.jsonl", [frame, sg.Frame([], {"labels": []})], attrs="labels")
    lines = (tmp_path / "new/r.jsonl").read_text().splitlines()
    row, empty = (json.loads(line, parse_constant=pytest.fail) for line in lines)
    answer = {"prediction": "=cmd", "confidence": 0.75, "probabilities": {"=cmd": 0.75, "b": 0.25}}
    assert row.items() >= {"sequence": 7, "timestamp_ns": 2**62 + 1, "points": 4, **answer}.items()
    assert row["info"] == {"spectrum": [0, 2.5], "gap": None}
    assert row["objects"][0].pop("keypoints") == {"1": [3, 4, 5]}
    assert row["objects"][0] == {"points": 2, "low": [3, 4, 5], "high": [6, 7, 8], **answer}
    assert row["counts"] == {"2": 3, "5": 1}
    assert row["keypoints"] == {"0": [9, 10, 11], "1": [3, 4, 5]}
    assert row["attrs"] == {"index": [0, 1, 2, 3], "labels": [2, 2, 5, 2]}
    assert empty["points"] == 0


def test_csv_has_no_formulas_and_loses_no_late_value(tmp_path):
    labels = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", 'a,"b"\n=c', "é"]
    frames = [sg.Frame(POINTS, label=label, info={"x": -1.5}) for label in labels]
    frames[-1] = frames[-1].with_info(late=3)
    save(tmp_path / "r.CSV", [frame.replace(prediction=ANSWER) for frame in frames])
    with open(tmp_path / "r.CSV", newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["label"] for row in rows] == [f"'{text}" for text in labels[:5]] + labels[5:]
    assert {(row["prediction"], row["info.x"]) for row in rows} == {("'=cmd", "-1.5")}
    assert json.loads(rows[-1]["other"]) == {"info.late": 3} and rows[0]["other"] == ""


def test_old_results_stand_until_there_are_new_ones(tmp_path):
    (path := tmp_path / "r.jsonl").write_text("mine")
    with pytest.raises(sg.ExistingFileError):
        ops.save_results(path)
    with pytest.raises(sg.SensorError):
        sg.run(reactivex.throw(sg.SensorError()).pipe(ops.save_results(path, overwrite=True)))
    assert path.read_text() == "mine"
    save(path, [], overwrite=True)
    assert path.read_text() == ""
