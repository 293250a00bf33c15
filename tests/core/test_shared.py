"""Seeds and progress bars."""

import io
import re

import numpy as np
import pytest
import torch

import streamgeo as sg
from streamgeo.core.progress import shown
from streamgeo.core.seeds import numpy_generator, seeded, torch_generator


@pytest.mark.parametrize("seed", [0, 7, 2**40, 2**80])
def test_any_whole_number_seeds_every_generator(seed, device):
    assert numpy_generator(seed).random() == np.random.default_rng(seed).random()
    draws = [float(torch.rand((), generator=torch_generator(seed, step))) for step in (0, 1, 0)]
    assert draws[0] == draws[2] != draws[1]
    device, before, found = sg.kernels.resolve_device(device), torch.get_rng_state(), []
    for _ in range(2):
        with seeded(seed, device):
            found.append(torch.rand(3, device=device))
    assert torch.equal(*found) and torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("seed", [-1, 0.5, None, True])
@pytest.mark.parametrize("make", [numpy_generator, torch_generator])
def test_other_seeds_are_refused(make, seed):
    with pytest.raises(sg.InputError, match="seed must be"):
        make(seed)


@pytest.mark.parametrize("terminal", [True, False])
def test_a_bar_shows_only_on_a_terminal_and_leaves_piped_output_alone(
    terminal, capsys, monkeypatch
):
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    for item in shown("ab", "Counting"):
        print(item)
    printed, bar = capsys.readouterr()
    assert printed == "a\nb\n" and ("Counting" in bar) == terminal


def test_a_bar_within_another_shows_under_it(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", screen := Terminal())
    for _ in shown([1], "outer"):
        assert list(shown([1, 2], "inner")) == [1, 2]
    assert re.search("outer.*\n.*inner", screen.getvalue())
