"""A cloud that is denoised in tiles comes out as it does whole."""

import threading
from functools import partial

import numpy as np
import pytest
import reactivex
import torch
from reactivex import operators
from reactivex.scheduler import NewThreadScheduler

import streamgeo as sg
from streamgeo import ops
from streamgeo.core import stopping
from streamgeo.denoise import denoise, tiling
from streamgeo.graph import learn_metric


def terrain(noise, count=24_000):
    """A wavy strip in random order, far from the origin, that is noisier toward one end."""
    rng = np.random.default_rng(0)
    x, y = rng.random((2, count)) * [[6], [0.5]]
    z = 0.1 * np.sin(3 * x) + rng.normal(0, noise, count) * (0.6 + x / 7)
    shade = 80.0 * (x % 1 > 0.5) + rng.normal(100, 5, count)
    return sg.Frame(np.c_[x, y, z] + (5e5, 4e6, 0), {"shade": shade, "row": np.arange(count)})


@pytest.fixture
def tiled(monkeypatch):
    def run(frame, **options):
        with monkeypatch.context() as patch:
            patch.setattr(tiling, "MOST_WHOLE", 6000)
            patch.setattr(tiling, "TILE", 4000)
            return denoise(frame, **options)

    return run


@pytest.mark.parametrize(("noise", "even"), [(0.002, False), (0.002, True), (0.04, False)])
def test_tiles_leave_no_seams(tiled, device, noise, even):
    frame = terrain(noise).to(device)
    whole, parts = denoise(frame, even=even), tiled(frame, even=even)
    assert whole.info["moved"] > noise / 3
    assert (parts.points - whole.points).norm(dim=1).max() < 0.05 * noise
    assert parts.info == pytest.approx(whole.info, rel=1e-3)
    assert parts.results.keys() == whole.results.keys() and parts.attrs.keys() == whole.attrs.keys()
    assert parts.attrs["row"] is frame.attrs["row"] and parts.index is frame.index


def test_normals_attributes_and_a_given_metric_go_through_tiles(tiled):
    frame = learn_metric(terrain(0.002), attrs=["shade"])
    whole, parts = denoise(frame, attrs=["shade"]), tiled(frame, attrs=["shade"])
    assert parts.metric is frame.metric
    assert (parts.points - whole.points).norm(dim=1).max() < 1e-4
    assert (parts.attrs["normals"] - whole.attrs["normals"]).abs().max() < 0.02
    assert (parts.attrs["shade"] - frame.attrs["shade"]).std() > 3
    assert (parts.attrs["shade"] - whole.attrs["shade"]).std() < 0.1
    assert tiled(frame, attrs=["shade"], points=False).points is frame.points


def test_each_point_is_one_tiles_own_even_among_duplicates():
    points = torch.cat([terrain(0.002).points, torch.zeros(9000, 3)])
    tiles = list(tiling.tiles_of(points, 4000))
    own = torch.cat([indices[own] for indices, own in tiles])
    assert own.sort().values.equal(torch.arange(len(points)))
    assert np.median([len(tile.indices) for tile in tiles]) < 6000


def test_a_stream_that_is_stopped_does_not_finish_its_tiles(monkeypatch):
    monkeypatch.setattr(tiling, "MOST_WHOLE", 6000)
    monkeypatch.setattr(tiling, "TILE", 2000)
    parts, has_begun = [], threading.Event()

    def slow(part):
        parts.append(len(part))
        if len(parts) == 2:
            has_begun.set()
            assert stopping.cancelled.get().wait(10)
        return part

    tiles = reactivex.of(terrain(0.002)).pipe(ops.lift("slow", partial(tiling.in_tiles, slow)))
    other = reactivex.of(0).pipe(
        operators.subscribe_on(NewThreadScheduler()), operators.map(lambda _: has_begun.wait(10))
    )
    for _ in sg.iterate(reactivex.merge(other, tiles)):
        break
    assert len(parts) == 2
