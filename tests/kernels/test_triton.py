"""The Triton forms without a GPU: interpreted against numba, and compiled for an H100."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from streamgeo import kernels
from streamgeo.kernels import dispatch
from tests.kernels.launches import LAUNCHES


@pytest.mark.skipif(torch.cuda.is_available(), reason="the other tests run them on the GPU")
@pytest.mark.parametrize("name", LAUNCHES)
def test_interpreted_kernels_agree_with_numba(sdk, monkeypatch, name):
    sdk("triton")
    expected, form_for = LAUNCHES[name](100), dispatch.form_for
    monkeypatch.setattr(dispatch, "form_for", lambda _, plain: form_for("cuda", plain))
    torch.testing.assert_close(LAUNCHES[name](100), expected, rtol=1e-3, atol=1e-4)


def test_the_search_crosses_between_the_nodes_of_the_top_level(sdk, monkeypatch):
    sdk("triton")
    from streamgeo.kernels.cuda import neighbors, tree

    device = "cuda" if torch.cuda.is_available() else "cpu"
    points = torch.rand(33_500, 3, generator=torch.Generator().manual_seed(0))
    built = tree.build_tree(points.to(device))
    assert len(built.boxes[2]) == 2
    monkeypatch.setattr(neighbors, "build_tree", lambda _: built)
    indices, distances = kernels.nearest_neighbors(points, 4)
    positions = built.order.argsort().cpu()
    nodes = positions // 32**3
    # A neighbour in the other node, and too far along the curve for the first scan to meet it.
    is_far = (positions[indices] - positions[:, None]).abs() > 128
    crosses = (is_far & (nodes[indices] != nodes[:, None])).any(dim=1)
    for node in range(2):
        query = (crosses & (nodes == node)).nonzero()[0]
        given = points.to(device), 4, points[query].to(device), query.int().to(device)
        found = tuple(part.cpu() for part in neighbors.search(*given))
        torch.testing.assert_close(found, (indices[query], distances[query]))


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
