import numpy as np
import pytest
import reactivex
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import lsq_linear

import streamgeo as sg
from streamgeo import models, ops, sim
from streamgeo.models.dictionary.training import span_loss
from streamgeo.models.dictionary.weights import best_weights


def table(seed):
    """A frame, its labels (top, stem, foot), and the middles of its top and its foot."""
    rng = np.random.default_rng(seed)
    height, (wide, narrow) = rng.uniform(0.8, 1.2), rng.uniform((0.4, 0.2), (0.6, 0.3))
    labels = rng.choice(3, 1200, p=[0.55, 0.25, 0.2])
    angles, radii = rng.uniform(0, 2 * np.pi, 1200), np.sqrt(rng.random(1200))
    radii = np.choose(labels, [wide * radii, 0.05, narrow * radii])
    z = np.choose(labels, [height, rng.uniform(0.03, height - 0.03, 1200), 0])
    points = np.c_[radii * np.cos(angles), radii * np.sin(angles), z]
    return sg.Frame(points), labels, np.array([[0, 0, height], [0, 0, 0]])


FRAMES, LABELS, PLACES = zip(*map(table, range(12)), strict=True)


@pytest.fixture(scope="module")
def parts():
    rng = np.random.default_rng(0)
    unrelated = [rng.permutation(9)[labels] for labels in LABELS]
    return models.train_dictionary(FRAMES, unrelated, atoms=5, steps=50)


@pytest.fixture(scope="module")
def points():
    unordered = [places[:: 1 - 2 * (n % 2)] for n, places in enumerate(PLACES)]
    return models.train_dictionary(FRAMES, unordered, mode="keypoints", atoms=4, steps=50)


@given(st.integers(0, 999), st.sampled_from([0.01, 1, 20]))
def test_the_inner_problem_reaches_scipys_minimum(seed, sharpness):
    rng = np.random.default_rng(seed)
    atoms = torch.tensor(sharpness * rng.normal(size=(2, 60, 7))).softmax(dim=2)
    functions = atoms @ torch.tensor(rng.normal(0.5, 1, (2, 7, 1)))
    weights = best_weights(atoms, functions)
    assert 0 <= weights.min() <= weights.max() <= 1
    for a, f, x in zip(atoms.numpy(), functions.numpy(), weights.numpy(), strict=True):
        least = 2 * lsq_linear(a, f[:, 0], (0, 1), method="bvls").cost
        assert ((a @ x - f) ** 2).sum() == pytest.approx(least, abs=1e-6)


def test_the_penalty_is_the_sum_of_the_atoms_norms():
    atoms = torch.eye(5)[torch.arange(100) % 4][None]
    assert span_loss(atoms, atoms[..., :2], 1.0) == pytest.approx(4 * 0.25**0.5, abs=1e-4)


def test_parts_agree_between_shapes_though_their_numbers_did_not(parts, device):
    overlaps = np.zeros((len(parts), 3))
    np.add.at(overlaps, (parts.predict(FRAMES[0]), LABELS[0]), 1)
    frame, labels, _ = table(99)
    (result,) = sg.iterate(reactivex.of(frame.to(device)).pipe(ops.segment(parts)))
    assert (overlaps.argmax(axis=1)[result.attrs["labels"].cpu()] == labels).mean() > 0.9
    assert len(parts) == 3
    assert parts.atoms(frame).sum(dim=1).allclose(torch.ones(len(frame)))


def test_each_object_gets_its_own_keypoints(points):
    clouds = [FRAMES[0].points, FRAMES[1].points + 5, torch.zeros(1, 3)]
    split = sg.Frame(torch.cat(clouds), {"object": np.repeat([0, 1, -1], [1200, 1200, 1])})
    (found,) = sg.iterate(reactivex.of(split).pipe(ops.keypoints(points)))
    alone = [points.mark(sg.Frame(cloud)).attrs["keypoint"] for cloud in clouds[:2]]
    assert found.attrs["keypoint"].tolist() == [*torch.cat(alone).tolist(), -1]
    assert found.attrs["keypoint"].ge(0).sum() == 4


def test_keypoints_keep_their_numbers(points, device):
    atoms = np.linalg.norm(PLACES[0][:, None] - points.keypoints(FRAMES[0]).numpy(), axis=2)
    frame, _, places = table(99)
    (result,) = sg.iterate(reactivex.of(frame.to(device)).pipe(ops.keypoints(points)))
    numbers = result.attrs["keypoint"].cpu()
    assert numbers[numbers >= 0].sort().values.tolist() == [0, 1]
    for atom, place in zip(atoms.argmin(axis=1), places, strict=True):
        assert np.linalg.norm(frame.points[numbers == atom].numpy() - place) < 0.12


def test_units_and_place_do_not_matter(parts, points):
    moved = sg.Frame(1000 * FRAMES[0].points + 5e6)
    assert (parts.predict(moved) == parts.predict(FRAMES[0])).float().mean() > 0.99
    assert ((points.keypoints(moved) - 5e6) / 1000).allclose(points.keypoints(FRAMES[0]), atol=0.01)


def test_a_saved_dictionary_answers_alike(parts, tmp_path):
    parts.save(tmp_path / "parts.safetensors")
    loaded = models.load(tmp_path / "parts.safetensors")
    assert torch.equal(loaded.atoms(FRAMES[0]), parts.atoms(FRAMES[0]))


def test_a_mesh_gets_a_label_a_face(parts):
    mesh = sim.shape("vase")
    assert parts.predict(mesh).shape == (len(mesh.faces),)


@pytest.mark.parametrize("cloud", [np.zeros((0, 3)), np.eye(3), np.ones((50, 3))])
def test_too_few_points_give_no_parts_and_no_keypoints(parts, points, cloud):
    assert parts.predict(sg.Frame(cloud)).tolist() == [-1] * len(cloud)
    assert points.mark(sg.Frame(cloud)).attrs["keypoint"].tolist() == [-1] * len(cloud)


@pytest.mark.parametrize(
    ("functions", "mode", "message"),
    [
        (LABELS[:1], "parts", "differ in length"),
        ([labels[:5] for labels in LABELS], "parts", "a row for each"),
        ([labels * 1.0 for labels in LABELS], "parts", "from 0 to 1"),
        ([labels * 0 - 1 for labels in LABELS], "parts", "some parts marked"),
        ([places + 50 for places in PLACES], "keypoints", "far from its shape"),
    ],
)
def test_bad_functions_are_named(functions, mode, message):
    with pytest.raises(sg.InputError, match=message):
        models.train_dictionary(FRAMES, functions, mode=mode)


def test_the_wrong_mode_is_refused_when_the_operator_is_built(parts, points):
    with pytest.raises(sg.InputError, match="finds parts"):
        ops.keypoints(parts)
    with pytest.raises(sg.InputError, match="finds keypoints"):
        points.predict(FRAMES[0])
