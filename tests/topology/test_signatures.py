"""The signatures of whole frames: their stability, places, and released models."""

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import streamgeo as sg
from streamgeo import models, sim, topology
from streamgeo.kernels.cpu.peaks import sweep_peaks
from streamgeo.learning.storage import write_model
from streamgeo.topology.pooling import geodesic_signature
from tests.clouds import sheet, sphere

RNG = np.random.default_rng(0)
SCAN = sim.Lidar(beams=32, columns=512).scan(sim.scene("street"))
LATTICE = np.mgrid[:120, :100, :1].reshape(3, -1).T / 10


@pytest.mark.parametrize("of", ["geodesic", "height"])
@pytest.mark.parametrize(
    "points", [SCAN.points, LATTICE, sheet(30), sphere(20_000), np.empty((0, 3))]
)
def test_the_order_of_the_rows_does_not_matter(of, points, device):
    frame = sg.Frame(points).to(device)
    first, second = (
        topology.with_persistence(frame.select(RNG.permutation(len(frame))), of=of).signature
        for _ in range(2)
    )
    assert torch.equal(first, second) and first.isfinite().all()


@pytest.mark.parametrize("of", ["geodesic", "height"])
def test_the_heading_does_not_matter(of):
    points = SCAN.points.double().numpy()
    turned = points @ Rotation.from_euler("z", 2.1).as_matrix()
    first, second = (topology.with_persistence(x, of=of).signature for x in (points, turned))
    assert (first - second).norm() < 0.01 * first.norm()


def test_the_peaks_are_those_of_a_cubical_complex():
    gudhi = pytest.importorskip("gudhi")
    heights = RNG.uniform(0.1, 5, (20, 17))
    cells, saddles = sweep_peaks(heights)
    levels = heights.ravel()[cells]
    pairs = gudhi.CubicalComplex(top_dimensional_cells=-heights).persistence()
    wanted = [(-birth, max(-death, 0)) for dimension, (birth, death) in pairs if dimension == 0]
    assert sorted(wanted) == sorted((a, b) for a, b in zip(levels, saddles, strict=True) if a > b)


def test_a_place_is_found_again_on_another_lap():
    first, second = (
        torch.stack([topology.with_persistence(f, of="height").signature for f in frames])
        for frames in (sim.drive(50), sim.drive(50, lap=1))
    )
    gaps = (torch.cdist(second, first).argmin(dim=1) - torch.arange(50) + 25) % 50 - 25
    assert (gaps.abs() <= 1).float().mean() >= 0.95


def test_a_released_model_keeps_the_signature_that_it_was_trained_on(tmp_path):
    description, weights = models.load("scenes").contents()
    del description["preprocessing"]["signature_version"]
    write_model(tmp_path / "old", {"kind": "classifier", **description}, weights)
    old, by_rows = models.load(tmp_path / "old"), geodesic_signature(SCAN, 1)
    assert not torch.equal(by_rows, geodesic_signature(SCAN))
    wanted = old.predict(SCAN.replace(signature=by_rows)).probabilities
    for frame in (SCAN, *(topology.with_persistence(SCAN, of=of) for of in ("geodesic", "height"))):
        assert torch.equal(old.predict(frame).probabilities, wanted)
