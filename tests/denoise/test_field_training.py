import numpy as np
import pytest
import torch

import streamgeo as sg
from streamgeo.denoise.corruption import add_noise
from streamgeo.denoise.field import Field, denoise_field, load_field, train_field, training
from tests.clouds import sphere

CLEAN = sg.Frame(sphere(2500).astype("f4"))


@pytest.fixture
def untrained():
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return Field(steps=1, width=32)


def error(field):
    result = denoise_field(add_noise(CLEAN, 0.02, seed=9), model=field)
    return float((result.points.norm(dim=1) - 1).square().mean().sqrt())


@pytest.mark.parametrize("given", [("clean",), ("noisy",), ("clean", "noisy")], ids="+".join)
def test_a_field_learns_with_references_or_without(device, given):
    frames = {"clean": [sg.Frame(sphere(3000))], "noisy": iter([add_noise(CLEAN, 0.02)])}
    field = train_field(
        **{name: frames[name] for name in given},
        scratch=True,
        settings={"steps": 1, "width": 32},
        steps=100,
        device=device,
    )
    assert error(field) < 0.016


def test_fine_tuning_starts_from_the_shipped_field_and_saves(tmp_path, device):
    field = train_field(noisy=add_noise(CLEAN, 0.02), steps=2, device=device)
    field.save(tmp_path / "mine.safetensors")
    again = load_field(tmp_path / "mine.safetensors")
    assert again.report == field.report
    assert error(again) == pytest.approx(error(field), rel=0.01)
    assert error(field) == pytest.approx(error(None), rel=0.2)
    assert error(field) != error(None)


def test_training_is_seeded_and_disturbs_nothing(untrained):
    before, state = error(untrained), torch.get_rng_state()
    errors = [
        error(
            train_field(
                clean=[sg.Frame(sphere(500))], start=untrained, steps=2, seed=seed, device="cpu"
            )
        )
        for seed in (1, 1, 2)
    ]
    assert errors[0] == errors[1] != errors[2]
    assert error(untrained) == before
    assert torch.get_rng_state().equal(state)


def test_a_long_recording_is_sampled_in_bounded_memory(monkeypatch, untrained):
    monkeypatch.setattr(training, "_MAX_PATCHES", 10)
    assert train_field(clean=[CLEAN] * 3, start=untrained, steps=1).report["patches"] == 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Nothing to train on"),
        ({"clean": [sg.Frame(sphere(9))]}, "Nothing to train on"),
        ({"clean": [np.zeros((99, 3))]}, "takes frames"),
        ({"clean": [CLEAN], "noisy": []}, "differ in length"),
        ({"clean": [CLEAN], "noisy": [sg.Frame(sphere(2500) + 50)]}, "same coordinates"),
        ({"clean": [CLEAN], "start": "x", "scratch": True}, "contradict"),
        ({"clean": [CLEAN], "settings": {"width": 32}}, "scratch=True"),
        ({"clean": [CLEAN], "settings": {"depth": 3}, "scratch": True}, "depth"),
        ({"clean": [CLEAN], "steps": 0}, "steps"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(sg.InputError, match=message):
        train_field(**options)
