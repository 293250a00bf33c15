from pathlib import Path

import pytest

import streamgeo as sg
from streamgeo import models

FOLDER = Path(__file__).parents[2] / "recordings"


@pytest.mark.parametrize(("kind", "count"), [("room", 15), ("tabletop", 5), ("street", 5)])
def test_the_samples_replay_and_are_recognised(kind, count):
    frames, model = (
        list(sg.iterate(sg.replay(FOLDER / f"simulated_{kind}.zarr"))),
        models.load("scenes"),
    )
    assert [frame.sequence for frame in frames] == list(range(count))
    assert all(frame.info["simulated"] for frame in frames)
    assert {model.predict(frame).label for frame in frames} == {frames[0].label} == {kind}


def test_the_samples_are_small():
    assert sum(path.stat().st_size for path in FOLDER.rglob("*") if path.is_file()) <= 3_000_000
