"""Copies of points change nothing in how those are denoised."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import streamgeo as sg
from streamgeo import graph
from streamgeo.denoise import denoise, tiling
from streamgeo.denoise.repeats import distinct_points
from tests.clouds import noisy, sheet

POINTS = noisy(sheet(60), 0.005)


def with_copies(count, copies):
    return np.r_[np.arange(count), np.random.default_rng(0).integers(count, size=copies)]


@given(st.lists(st.integers(0, 5), min_size=2, max_size=120))
def test_each_point_stands_for_its_later_copies(picks):
    points = torch.from_numpy(POINTS[picks])
    found = distinct_points(points, graph.knn_graph(points, 1).distances[:, 0])
    firsts = list(range(len(picks))) if found is None else found.rows[found.places].tolist()
    assert firsts == [picks.index(pick) for pick in picks]


@pytest.mark.parametrize("method", ["graph", "field"])
@pytest.mark.parametrize("copies", [400, 9000])
def test_copies_move_as_their_points_do_alone(device, method, copies):
    rows = with_copies(len(POINTS), copies)
    alone, both = (denoise(sg.Frame(x).to(device), method) for x in (POINTS, POINTS[rows]))
    assert both.points[:, 2].std() < 0.5 * POINTS[:, 2].std()
    torch.testing.assert_close(both.points.cpu(), alone.points.cpu()[rows], atol=1e-5, rtol=0)
    assert both.info == pytest.approx(alone.info, rel=0.05)


def test_copies_count_once_in_tiles(monkeypatch):
    points = noisy(sheet(100), 0.003)
    rows = with_copies(len(points), len(points))
    monkeypatch.setattr(tiling, "TILE", 5000)
    whole = denoise(points).points[rows]
    monkeypatch.setattr(tiling, "MOST_WHOLE", 6000)
    assert (denoise(points[rows]).points - whole).norm(dim=1).mean() < 0.05 * 0.003


def test_copies_do_not_hide_an_attributes_noise():
    shade = noisy(np.zeros(len(POINTS)), 1.0)
    frame = sg.Frame(np.tile(POINTS, (3, 1)), {"shade": np.tile(shade, 3)})
    assert denoise(frame, attrs=["shade"], points=False).attrs["shade"].std() < 0.6
