import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

import streamgeo as sg
from streamgeo import models, sim
from streamgeo.models.classifier.inputs import prepare
from streamgeo.models.robustness.attack import basis_of
from tests.models.helpers import TINY, shapes

QUICK = {"steps": 80, "rate": 0.01}


class Thickness(torch.nn.Module):
    """Thick beyond a deviation of 0.1 along z, so the least change that fools it is known."""

    def forward(self, clouds):
        excess = 400 * (clouds[..., 2].std(dim=1, correction=0) - 0.1)
        return torch.stack([-excess, excess], dim=1)


SLABS = [
    sg.Frame(np.random.default_rng(n).uniform(-1, 1, (n, 3)) * (1, 1, 0.15)) for n in (64, 90, 32)
]
GAUGE = models.Classifier(Thickness(), ["thin", "thick"], preprocessing=TINY["preprocessing"])


def gauged(**options):
    attack = models.Attack(**QUICK | options)
    return models.robustness_report(GAUGE, SLABS[:1], ["thin"], attack=attack, defences={})


def sample_of(frame):
    return prepare(frame, GAUGE.preprocessing).clouds[0]


@pytest.fixture(scope="module")
def model():
    signed = models.Preprocessing(points=64, candidates=256)
    return models.train_classifier(*shapes(range(12)), steps=60, **TINY | {"preprocessing": signed})


def test_the_basis_is_that_of_the_unweighted_union_of_neighbours():
    points = SLABS[0].points.numpy()
    adjacency = np.zeros((64, 64))
    np.put_along_axis(adjacency, KDTree(points).query(points, 10)[1][:, 1:], 1, axis=1)
    adjacency = np.maximum(adjacency, adjacency.T)
    laplacian, basis = np.diag(adjacency.sum(1)) - adjacency, basis_of(SLABS[0].points).numpy()
    expected = np.diag(np.linalg.eigvalsh(laplacian))
    np.testing.assert_allclose(basis.T @ laplacian @ basis, expected, atol=1e-4)


@pytest.mark.parametrize("domain", ["spectral", "coordinates"])
def test_the_attack_comes_near_the_least_possible_distortion(domain):
    cloud, report = sample_of(SLABS[0]), gauged(domain=domain, steps=200, rate=0.002)
    least = float((0.1 - cloud[:, 2].std(correction=0)) / cloud.norm(dim=1).max())
    assert report.success == 1
    assert least <= report.distortion < 1.6 * least
    assert report.success_within(0.99 * least) == 0


def test_a_band_and_a_bound_hold():
    cloud = sample_of(SLABS[0])
    basis, report = basis_of(cloud), gauged(band=(0.5, 1))
    assert report.success == 1
    assert (basis.T @ (report.frames[0].points - cloud))[:32].abs().max() < 1e-5
    assert report.bands[-1].energy == pytest.approx(1, abs=1e-4)
    report = gauged(bound=0.01)
    change = basis.T @ (report.frames[0].points - cloud)
    assert (change.abs() <= 0.01 * (basis.T @ cloud).abs() + 1e-5).all()
    assert report.success == 0 and "0%" in str(report)


def test_wrong_frames_are_left_out_and_defences_are_scored(device):
    flatten = {"flatten": lambda frame: frame.with_points(frame.points * 0.5)}
    frames, labels = (
        [f.to(device) for f in [*SLABS, sg.Frame([])]],
        ["thin", "thick", "thin", "thin"],
    )
    with torch.no_grad():
        report = models.robustness_report(
            GAUGE, iter(frames), labels, attack=models.Attack(**QUICK), defences=flatten
        )
    assert (report.given, report.rows) == (4, (0, 2))
    assert [len(frame) for frame in report.frames] == [64, 32]
    assert report.defences == {"none": (1, 0), "flatten": (1, 1)}


def test_the_band_that_a_model_leans_on_shows():
    points = np.random.default_rng(0).uniform(-1, 1, (64, 3)) * (1, 0.2, 0)
    points[:, 2] = 0.2 * points[:, 0]
    report = models.robustness_report(
        GAUGE, [sg.Frame(points)], ["thick"], attack=models.Attack(steps=1)
    )
    assert [band.accuracy for band in report.bands] == [1, 0, 1, 1, 1, 1]


@pytest.mark.parametrize("targeted", [False, True])
def test_a_trained_model_really_gives_the_answers_that_are_reported(model, targeted):
    frames, labels = shapes([50, 51])
    attack = models.Attack(**QUICK)
    report = models.robustness_report(model, frames, labels, targeted=targeted, attack=attack)
    assert report.success >= 0.5
    for row, frame, won in zip(report.rows, report.frames, report.succeeded, strict=True):
        assert not won or model.predict(frame).label not in (labels[row], None)
    assert list(report.defences) == ["none", "denoise", "low-pass"]


class Slenderness(torch.nn.Module):
    """Long beyond a ratio of 2 between its axes, which the spectrum can hear."""

    def forward(self, clouds):
        spread = clouds.var(dim=1)
        excess = 20 * ((2 * spread[:, 2] / spread[:, :2].sum(dim=1)).sqrt() - 2)
        return torch.stack([-excess, excess], dim=1)


def test_a_universal_perturbation_is_shared_and_carries_to_unseen_shapes(device):
    ball = sim.sample_surface(sim.shape("sphere"), 1500).points.numpy()
    eggs = [sg.Frame(ball * (s, s, s * x)).to(device) for s, x in ((1, 1.6), (2, 1.65), (3, 1.85))]
    seen = models.Preprocessing(points=200, signature=False)
    model = models.Classifier(Slenderness(), ["round", "long"], preprocessing=seen)
    options = {"attack": models.Attack(steps=1), "defences": {}}
    universal = models.Universal(fitted=2, values=10, basis=6, steps=60)
    report = models.robustness_report(model, eggs, ["round"] * 3, universal=universal, **options)
    change, fitted, unseen, _ = report.universal
    assert fitted.success == unseen.success == 1 and "unseen, 1" in str(report)
    for egg, frame in zip(eggs, fitted.frames + unseen.frames, strict=True):
        sample = prepare(egg, seen).clouds[0]
        before, after = (sg.shapes.spectrum(x, 11).values[1:].cpu() for x in (sample, frame))
        assert model.predict(frame).label == "long"
        assert (after / before - 1 - change).abs().mean() < 0.3 * change.abs().mean()


class Blind(Thickness):
    def forward(self, clouds):
        return super().forward(clouds.detach())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: models.Attack(band=(0.6, 0.2)), "rising fractions"),
        (lambda: models.robustness_report(GAUGE, SLABS, ["thin"] * 3, universal=True), "Universal"),
        (
            lambda: models.robustness_report(
                GAUGE, SLABS, ["thin"] * 3, universal=models.Universal()
            ),
            "too few",
        ),
        (lambda: models.Attack(domain="coordinates", bound=1), "spectral"),
        (lambda: models.robustness_report("objects", SLABS, "abc"), "models.load"),
        (lambda: models.robustness_report(GAUGE, SLABS, ["thin"]), "3 frames but 1 labels"),
        (lambda: models.robustness_report(GAUGE, SLABS, ["Thin"] * 3), "'thin', 'thick'"),
        (lambda: models.robustness_report(GAUGE, SLABS, ["thick"] * 3), "none of the 3"),
        (lambda: models.robustness_report(models.Classifier(Blind()), SLABS, [0] * 3), "gradient"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(sg.InputError, match=message):
        call()
