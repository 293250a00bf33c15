import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st

import streamgeo as sg
from streamgeo import models
from streamgeo.learning import fitting
from streamgeo.models.classifier import training
from streamgeo.models.classifier.examples import held_out
from tests.models.helpers import KINDS, TINY, shapes


@pytest.fixture(scope="module")
def model():
    frames, labels = shapes(range(25))
    return models.train_classifier(iter(frames), np.array(labels), steps=120, **TINY)


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def test_a_trained_model_labels_new_shapes(model):
    frames, labels = shapes(range(100, 110))
    right = [
        model.predict(frame).label == label for frame, label in zip(frames, labels, strict=True)
    ]
    assert sum(right) >= 26
    assert model.classes == tuple(KINDS)
    assert np.sum(model.report["confusion"]) == model.report["validated_on"] == 12


def test_a_very_short_training_already_labels_new_shapes():
    model = models.train_classifier(*shapes(range(25)), steps=20, **TINY)
    frames, labels = shapes(range(100, 110))
    assert np.mean([model.predict(frame).label for frame in frames] == np.array(labels)) > 0.8


def test_unfamiliar_shapes_and_sizes_are_unknown(model):
    torus = shapes([0], ["torus"])[0][0]
    assert model.predict(torus).label == "torus"
    assert model.predict(sg.Frame(torus.points * 10)).label is None
    assert model.predict(sg.Frame(torus.points * torch.tensor([0.1, 0.1, 8]))).label is None


def test_frames_labelled_none_teach_what_is_unknown():
    frames, labels = shapes(range(10))
    labels = [None if label == "cone" else label for label in labels]
    model = models.train_classifier(frames, labels, steps=60, **TINY)
    assert model.classes == ("torus", "sheet")
    assert [model.predict(frame).label for frame in frames[:3]] == ["torus", None, "sheet"]


def test_a_file_of_format_1_answers_as_when_it_was_saved():
    turns = np.linspace(0, 20, 300)
    helix = np.stack([np.cos(turns), np.sin(turns), 0.002 * turns**2], axis=1) * 0.7
    model = models.load(Path(__file__).with_name("format_1.safetensors"))
    assert model.classes == tuple(KINDS)
    np.testing.assert_allclose(
        model.predict(sg.Frame(helix)).probabilities, [0.3843, 0.2696, 0.346], atol=0.002
    )


def test_training_repeats_and_leaves_the_callers_random_numbers_alone():
    frames, _ = shapes([0])
    state = torch.get_rng_state()
    with torch.no_grad():
        first, second = (
            models.train_classifier(frames, torch.arange(3), steps=3, device="cpu", **TINY)
            for _ in range(2)
        )
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.equal(first.module.head.weight, second.module.head.weight)
    assert first.classes == ("0", "1", "2")
    assert first.report["accuracy"] is None


def test_a_stopped_run_resumes_to_the_weights_of_an_unbroken_one(tmp_path, monkeypatch):
    frames, labels = shapes(range(3))
    train = partial(models.train_classifier, frames, labels, steps=8, device="cpu", **TINY)
    whole, path, real, calls = train(), tmp_path / "run", training.resampled, []

    def failing(*arguments):
        calls.extend([1] * torch.is_grad_enabled())  # the steps alone
        if len(calls) == 5:
            raise MemoryError
        return real(*arguments)

    monkeypatch.setattr(training, "resampled", failing)
    monkeypatch.setattr(fitting, "_SECONDS_BETWEEN_CHECKPOINTS", -1)
    with pytest.raises(MemoryError):
        train(checkpoint=path)
    resumed = train(checkpoint=path)
    assert len(calls) == 9
    torch.testing.assert_close(resumed.module.state_dict(), whole.module.state_dict())
    with pytest.raises(sg.InputError, match="other frames or options"):
        train(checkpoint=path, seed=1)
    with pytest.raises(sg.FormatError, match="checkpoint"):
        models.load(path)


def test_a_checkpoint_never_replaces_another_file(saved):
    before = saved.read_bytes()
    with pytest.raises(sg.FormatError, match="classifier"):
        models.train_classifier(*shapes([0]), checkpoint=saved, **TINY)
    assert saved.read_bytes() == before


def test_probabilities_follow_how_often_the_labels_agree():
    frames, labels = shapes(range(150), ["torus", "sheet"])
    other = {"torus": "sheet", "sheet": "torus"}
    noisy = [other[label] if row // 2 % 4 == 0 else label for row, label in enumerate(labels)]
    model = models.train_classifier(frames, noisy, steps=60, validation=0.5, **TINY)
    fresh = shapes(range(200, 220), ["torus", "sheet"])[0]
    assert 0.6 < np.mean([model.predict(frame).confidence for frame in fresh]) < 0.85


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 8)), min_size=1))
def test_the_split_keeps_groups_whole_and_most_of_each_class_for_training(pairs):
    targets, groups = map(np.array, zip(*pairs, strict=True))
    held = held_out(targets, groups, 0.2, torch.Generator()).numpy()
    assert not set(groups[held]) & set(groups[~held])
    assert all(held[targets == target].mean() <= 0.5 for target in targets)


CLOUD = sg.Frame(np.random.default_rng(0).normal(size=(50, 3)))


@pytest.mark.parametrize(
    ("frames", "labels", "options", "message"),
    [
        ([CLOUD] * 2, ["a", "a"], {}, "two classes"),
        ([CLOUD] * 2, ["a", "b", "a"], {}, "2 frames but 3 labels"),
        ([CLOUD] * 3, ["a", "b"], {}, "3 frames but 2 labels"),
        ([CLOUD] * 2, ["a", "b"], {"groups": [1]}, "1 groups but 2 labels"),
        ([CLOUD, sg.Frame([])], ["a", "b"], {}, "'b' is empty"),
        ([CLOUD, np.zeros((50, 3))], ["a", "b"], {}, r"frames\[1\]"),
        ([CLOUD] * 2, ["a", "b"], {"architecture": "huge"}, "architecture"),
        ([CLOUD] * 2, ["a", "b"], {"settings": {"depth": 3}}, "depth"),
        ([CLOUD] * 2, ["a", "b"], {"steps": 0}, "steps"),
        (iter([CLOUD] * 3), ["a", "b"], {}, "more frames than the 2 labels"),
        ([CLOUD] * 2, iter("abc"), {}, "2 frames but more labels"),
        ([CLOUD] * 2, ["a", "b"], {"groups": iter([1, 2, 3])}, "2 frames but more groups"),
        ("scans/", ["a", "b"], {}, "frames must be a list"),
        ([CLOUD] * 2, ["a", "b"], {"augmentation": {"mix": 1}}, "models.Augmentation"),
    ],
)
def test_bad_training_input_is_named(frames, labels, options, message):
    with pytest.raises(sg.InputError, match=message):
        models.train_classifier(frames, labels, **options)


def test_a_saved_model_gives_the_same_answers(model, saved):
    loaded = models.load(saved)
    saved.write_bytes(bytes(saved.stat().st_size))
    assert (loaded.classes, loaded.report) == (model.classes, model.report)
    assert loaded.preprocessing == TINY["preprocessing"]
    for frame in shapes([200], [*KINDS, "sphere"])[0]:
        mine, theirs = model.predict(frame), loaded.predict(frame)
        assert mine.label == theirs.label
        assert torch.equal(mine.probabilities, theirs.probabilities)


def test_saving_replaces_a_file_only_when_asked(model, saved):
    saved.write_text("mine")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        model.save(saved)
    assert saved.read_text() == "mine"
    with pytest.raises(sg.FileError, match="Cannot write"):
        model.save(saved / "below")
    model.save(saved, overwrite=True)
    assert models.load(saved).classes == model.classes
    assert list(saved.parent.iterdir()) == [saved]


def with_metadata(path, **changes):
    with safetensors.safe_open(path, "pt") as file:
        metadata = {**file.metadata(), **changes}
    path.write_bytes(safetensors.torch.save(safetensors.torch.load(path.read_bytes()), metadata))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "no model at"),
        (lambda path: (path.unlink(), path.mkdir()), "cannot be read"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-4] + b"oops"), "checksum"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"cone", b"cane")), "checksum"),
        (lambda path: path.write_bytes(pickle.dumps({"a": 1})), "pickle"),
        (lambda path: torch.save({"a": torch.ones(1)}, path), "pickle"),
        (lambda path: safetensors.torch.save_file({"a": torch.ones(1)}, path), "not a streamgeo"),
        (lambda path: with_metadata(path, streamgeo_format="2"), "newer streamgeo"),
    ],
)
def test_a_bad_model_file_is_named_with_its_cause(saved, spoil, message):
    spoil(saved)
    with pytest.raises(sg.FileError, match=message) as caught:
        models.load(saved)
    assert str(saved) in str(caught.value)
