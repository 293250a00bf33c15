"""What every kind of model shares: its file, and the limits on its training."""

import pytest
import safetensors.torch
import torch

import streamgeo as sg
from streamgeo import models
from streamgeo.learning import storage
from streamgeo.learning.fitting import check_limits, fit
from streamgeo.models.dictionary.network import AtomNetwork

MODELS = {
    "autoencoder": lambda: models.Autoencoder(5, 4, 2),
    "classifier": lambda: models.load("objects"),
    "dictionary": lambda: models.Dictionary(AtomNetwork(atoms=2, width=8), "parts", [0, 1], {}),
    "embedding": lambda: models.Embedding(3, 2, 4, "allo", None),
}


def rewritten(path, kind, change=lambda weight: weight, **description):
    known, weights = MODELS[kind]().contents()
    weights = {name: change(x) if name.endswith("weight") else x for name, x in weights.items()}
    storage.write_model(path, {"kind": kind, **known, **description}, weights)
    return path


@pytest.mark.parametrize("kind", MODELS)
def test_weights_come_back_in_the_networks_own_dtype_and_must_be_finite(kind, tmp_path):
    wide = models.load(rewritten(tmp_path / "wide", kind, torch.Tensor.double))
    assert wide.kind == kind
    for mine, theirs in zip(
        wide.contents()[1].values(), MODELS[kind]().contents()[1].values(), strict=True
    ):
        assert mine.dtype == theirs.dtype
    with pytest.raises(sg.FormatError, match="not finite"):
        models.load(rewritten(tmp_path / "nan", kind, lambda weight: weight * torch.nan))


@pytest.mark.parametrize(
    ("kind", "description"),
    [
        ("dictionary", {"groups": [0, 10**10]}),
        ("dictionary", {"groups": [0]}),
        ("embedding", {"settings": [3, 2, 4, "allo", "colours", True]}),
    ],
)
def test_a_description_that_would_fail_in_use_is_refused_on_loading(kind, description, tmp_path):
    with pytest.raises(sg.FormatError, match="cannot build"):
        models.load(rewritten(tmp_path / "model", kind, **description))


def test_a_huge_or_foreign_file_is_refused_before_its_tensors_are_read(tmp_path, monkeypatch):
    safetensors.torch.save_file({"weight": torch.zeros(9)}, tmp_path / "foreign")
    rewritten(tmp_path / "ours", "embedding")
    monkeypatch.setattr(torch.Tensor, "clone", None)
    with pytest.raises(sg.FormatError, match="not a streamgeo model"):
        models.load(tmp_path / "foreign")
    monkeypatch.setattr(storage, "MAX_BYTES", 1000)
    with pytest.raises(sg.FormatError, match="past the limit"):
        models.load(tmp_path / "ours")


@pytest.mark.parametrize(("steps", "seconds", "taken"), [(None, 1e-12, 1), (3, 1e9, 3)])
def test_training_ends_at_the_first_limit_but_takes_a_step(steps, seconds, taken):
    weight = torch.ones((), requires_grad=True)
    steps, seconds = check_limits(steps, seconds)
    assert fit([torch.optim.SGD([weight])], lambda _: weight**2, steps, seconds=seconds) == taken


def test_saving_over_a_model_keeps_its_rights_and_the_links_to_it(tmp_path):
    real, link = rewritten(tmp_path / "real", "embedding"), tmp_path / "link"
    real.chmod(0o600)
    link.symlink_to(real)
    MODELS["dictionary"]().save(link, overwrite=True)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600
    assert models.load(real).kind == "dictionary"
