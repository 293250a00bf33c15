import math

import pytest
import reactivex
import torch

import streamgeo as sg
from streamgeo import models, ops
from streamgeo.learning.storage import write_model
from tests.models.helpers import TINY, shapes


def through(frames, *operators):
    return list(sg.iterate(reactivex.from_iterable(frames).pipe(*operators)))


@pytest.fixture(scope="module")
def model():
    frames, labels = shapes(range(12))
    return models.train_classifier(through(frames, ops.sample(150)), labels, steps=60, **TINY)


def test_fine_tuning_starts_from_the_answers_and_drops_absent_classes(model, tmp_path):
    frames, labels = shapes(range(12))
    used = [row for row, label in enumerate(labels) if label != "torus"][::-1]
    tuned = models.train_classifier(
        [frames[row] for row in used], [labels[row] for row in used], start=model, steps=1
    )
    tuned.save(tmp_path / "m")
    tuned = models.load(tmp_path / "m").with_max_novelty(math.inf)
    assert tuned.classes == ("sheet", "cone")
    assert [tuned.predict(frame).label for frame in frames[:3]] == [None, "cone", "sheet"]


def test_a_start_that_does_not_fit_is_refused(model, tmp_path):
    write_model(tmp_path / "m", {"kind": "dictionary"}, {})
    for options, message in [
        ({"start": tmp_path / "m"}, "of kind 'dictionary'"),
        ({"start": models.Classifier(torch.nn.Identity())}, "another kind"),
        ({"start": model, "architecture": "dgcnn"}, "fixes architecture"),
    ]:
        with pytest.raises(sg.StreamGeoError, match=message):
            models.train_classifier([], [], **options)


def test_novelty_ranks_the_new_above_the_known_and_its_limit_can_be_set(model, tmp_path):
    frames = [*shapes([0])[0], *shapes([0], ["sphere"])[0]]
    *known, new = (model.predict(frame).novelty for frame in frames)
    assert max(known) < new
    for limit, label in ((known[0] * 1.01, "torus"), (known[0] * 0.99, None)):
        operator = ops.classify(model, max_novelty=limit)
        path = tmp_path / f"{label}.zarr"
        sg.run(reactivex.of(frames[0]).pipe(operator, ops.record(path)))
        assert sg.Recording(path)[0].prediction.label == label
    assert sg.Recording(path)[0].prediction.novelty == pytest.approx(known[0])


def test_frames_prepared_otherwise_are_noticed(model, tmp_path):
    frames = shapes([0])[0]
    through(frames, ops.knn_graph(), ops.sample(150), ops.record(tmp_path / "r.zarr"))
    sg.run(sg.replay(tmp_path / "r.zarr").pipe(ops.classify(model)))
    with pytest.warns(UserWarning, match="through sample, and these frames through voxel") as seen:
        through(frames, ops.voxel_downsample(0.1), ops.classify(model))
    assert len(seen) == 1
