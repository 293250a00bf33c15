"""The Triton forms without a card: interpreted against numba, and compiled for an H100."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from streamgeo.kernels import dispatch
from tests.kernels.launches import LAUNCHES


@pytest.mark.skipif(torch.cuda.is_available(), reason="the other tests run them on the card")
@pytest.mark.parametrize("name", LAUNCHES)
def test_interpreted_kernels_agree_with_numba(sdk, monkeypatch, name):
    sdk("triton")
    expected, form_for = LAUNCHES[name](100), dispatch.form_for
    monkeypatch.setattr(dispatch, "form_for", lambda _, plain: form_for("cuda", plain))
    torch.testing.assert_close(LAUNCHES[name](100), expected, rtol=1e-3, atol=1e-4)


def test_every_kernel_compiles_for_sm_90_and_other_sizes_reuse_it(sdk):
    sdk("triton")
    done = subprocess.run(
        [sys.executable, "-m", "tests.kernels.compile_for_hopper"],
        env={**os.environ, "TRITON_INTERPRET": "0"},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    first, later = done.stdout.split("again\n")
    modules = {path.stem for path in (Path(dispatch.__file__).parent / "cuda").glob("[!_]*.py")}
    assert {line.split()[0] for line in first.splitlines()} == modules - {"language"}
    assert later == "done\n"
