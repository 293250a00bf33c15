import pytest
import reactivex
import torch
from typer.testing import CliRunner

import streamgeo as sg
from streamgeo import models, ops
from streamgeo.cli.app import app
from streamgeo.models.classifier import training
from tests.models.helpers import TINY, shapes


@pytest.fixture(autouse=True)
def small_and_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    real = models.train_classifier
    monkeypatch.setattr(models, "train_classifier", lambda *a, **k: real(*a, **k | TINY))


def train(*arguments):
    return CliRunner().invoke(app, ["train", "--steps", "40", *arguments], catch_exceptions=False)


def record(path, kind, seeds, label=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    frames = [frame.replace(label=label) for frame in shapes(seeds, [kind])[0]]
    sg.run(reactivex.from_iterable(frames).pipe(ops.record(path)))


def write(folder, kind, count=4):
    folder.mkdir(parents=True)
    for number, frame in enumerate(shapes(range(count), [kind])[0]):
        sg.write(folder / f"{number}.ply", frame)


def test_a_folder_a_class_may_hold_files_and_recordings(tmp_path):
    write(tmp_path / "data/ring", "torus", 8)
    write(tmp_path / "data/Unknown", "cone")
    write(tmp_path / "data/flat [b]/depth", "sheet", 5)
    (tmp_path / "data/flat [b]/rgb").mkdir()
    record(tmp_path / "data/flat [b]/take.zarr", "sheet", range(5, 10))
    (tmp_path / "data/README.md").write_text("notes")
    printed = train("data").stdout
    model = models.load("model.safetensors")
    assert model.classes == ("flat [b]", "ring")
    assert [sum(row) for row in model.report["confusion"]] == [5, 2, 1]
    assert model.predict(shapes([0], ["torus"])[0][0]).label == "ring"
    assert "8 held-out frames" in printed and " 1 flat [b]" in printed
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "model.safetensors"]
    with pytest.raises(FileExistsError, match="--overwrite"):
        train("data")


def test_labelled_recordings_are_held_out_whole(tmp_path):
    for name, kind in [("a", "torus"), ("b", "torus"), ("c", "sheet")]:
        record(tmp_path / f"{name}.zarr", kind, range(6), kind)
    printed = train("a.zarr", "b.zarr", "c.zarr", "--every", "2", "-o", "out/m").stdout
    assert (report := models.load("out/m").report)["trained_on"] == 6
    assert report["validated_on"] == 3
    assert "only one recording: sheet" in printed


@pytest.mark.filterwarnings("error:The model was trained on frames prepared otherwise")
@pytest.mark.parametrize("chain", [[], ["--chain", "thin.toml"]])
def test_run_prepares_frames_as_the_models_examples_were(tmp_path, chain):
    write(tmp_path / "data/ring", "torus")
    write(tmp_path / "data/flat", "sheet")
    (tmp_path / "thin.toml").write_text('[[chain]]\noperator = "sample"\nn = 150\n')
    train("data", *chain)
    arguments = ["run", "data/ring", "--model", "model.safetensors"]
    line = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout.splitlines()[0]
    assert f"{150 if chain else 200} points" in line and "ring" in line and "moved" not in line


def test_the_same_command_resumes(tmp_path, monkeypatch):
    write(tmp_path / "data/ring", "torus")
    write(tmp_path / "data/flat", "sheet")
    steps, real = [], training.resampled

    def counted(*arguments):
        steps.extend([1] * torch.is_grad_enabled())  # the steps alone
        if len(steps) == 30:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(training, "resampled", counted)
    assert train("data").exit_code != 0
    assert "Resuming" in train("data").output
    assert len(steps) == 41


def test_bad_layouts_are_named(tmp_path):
    write(tmp_path / "data/ring", "torus")
    record(tmp_path / "plain.zarr", "sheet", range(2))
    for path, message in [
        ("absent", "absent"),
        ("data", "two classes"),
        ("data/ring", "no subfolders"),
        ("plain.zarr", "no frame with a label"),
    ]:
        with pytest.raises(sg.StreamGeoError, match=message):
            train(path)
    (tmp_path / "data/flat").mkdir()
    with pytest.raises(sg.InputError, match="'flat' is empty"):
        train("data")
