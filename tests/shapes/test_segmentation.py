from itertools import combinations

import numpy as np
import pytest
import reactivex
import torch
from scipy.spatial import KDTree

import streamgeo as sg
from streamgeo import models, ops, shapes, sim
from tests.shapes.flaws import FLAWS, flawed

KNOWN, NEW = (sim.figure(4, seed=seed, pose=seed, cells=32) for seed in (0, 2))


def scan(figure, count):
    frame = sim.sample_surface(figure.mesh, count, even=True)
    centres = figure.mesh.vertices[figure.mesh.faces].mean(dim=1)
    return frame, figure.labels[KDTree(centres).query(frame.points)[1]]


@pytest.fixture(scope="module")
def model():
    """Its labels are ten times the figures', and a fifth of them are unknown."""
    labels = 10 * KNOWN.labels
    labels[::5] = -1
    return shapes.Segmenter().fit([KNOWN.mesh], [labels])


def test_another_body_is_labelled_by_face(model, device):
    assert model.classes == [0, 10, 20, 30, 40, 50, 60]
    found = model.predict(sg.Mesh(NEW.mesh.vertices.to(device), NEW.mesh.faces))
    assert found.dtype == torch.int64 and found.device.type == device.type
    assert shapes.recognition_rate(found, 10 * NEW.labels) > 0.75


def test_a_saved_model_labels_a_stream(model, device, tmp_path):
    model.save(tmp_path / "parts.safetensors")
    frame, truth = scan(NEW, 3000)
    side = frame.select(frame.attrs["normals"][:, 0] > 0)
    frames = [x.to(device) for x in (frame, sg.Frame([]), sg.Frame(np.ones((99, 3))), side)]
    stream = reactivex.of(*frames).pipe(ops.segment(tmp_path / "parts.safetensors"))
    whole, empty, spot, half = (result.attrs["labels"].cpu() for result in sg.iterate(stream))
    assert whole.equal(model.predict(frame)) and shapes.recognition_rate(whole, 10 * truth) > 0.75
    assert len(empty) == 0 and spot.eq(-1).all()
    assert shapes.recognition_rate(half, 10 * truth[side.index]) > 0.6
    assert isinstance(models.load(tmp_path / "parts.safetensors"), shapes.Segmenter)
    with pytest.raises(sg.FormatError, match="segmenter"):
        ops.classify(tmp_path / "parts.safetensors")


@pytest.mark.parametrize("flaw", FLAWS)
def test_a_defect_does_not_spoil_the_labels(model, flaw):
    mesh, truth = flawed(NEW.mesh, flaw), 10 * NEW.labels[flaw == "open" :]
    found = model.predict(mesh)
    assert len(found) == len(mesh.faces)
    assert shapes.recognition_rate(found[: len(truth)], truth) > 0.7


def test_real_pliers_are_learned_from_one_scan(data):
    pliers = np.load(data / "shapes" / "psb" / "Plier.npz")
    (known, labels), (new, truth) = (
        (pliers[f"{n}_v"][pliers[f"{n}_f"]].mean(axis=1), pliers[f"{n}_y"])
        for n in pliers["ids"][[4, 6]]
    )
    model = shapes.Segmenter(samples=1000).fit([known], [labels])
    assert shapes.rand_index(model.predict(new), truth) > 0.85


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: shapes.Segmenter().predict(NEW.mesh), "Call fit"),
        (lambda: ops.segment(shapes.Segmenter()), "Call fit"),
        (lambda: ops.segment("scenes"), "ops.classify"),
        (lambda: ops.segment(3), "predict"),
        (lambda: shapes.Segmenter(["colour"]), "descriptor must be one of"),
        (lambda: shapes.Segmenter().fit(NEW.mesh, NEW.labels), "list of shapes"),
        (lambda: shapes.Segmenter().fit([NEW.mesh], []), "one array for each"),
        (lambda: shapes.Segmenter().fit([NEW.mesh], [NEW.labels[1:]]), "faces"),
        (lambda: shapes.Segmenter().fit([NEW.mesh], [-1 - NEW.labels]), "0 parts"),
        (lambda: shapes.rand_index([1, 2], [1]), "shapes"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(sg.InputError, match=message):
        call()


def test_scores_follow_their_definitions():
    rng = np.random.default_rng(0)
    (found, truth), areas = rng.integers(-1, 3, (2, 40)), rng.random(40)
    i, j = np.array([*combinations(range(40), 2)]).T
    agree = (found[i] == found[j]) == (truth[i] == truth[j])
    assert shapes.rand_index(found, truth) == pytest.approx(agree.mean())
    weighted = np.average(agree, weights=areas[i] * areas[j])
    assert shapes.rand_index(found, truth, areas=areas) == pytest.approx(weighted)
    assert shapes.recognition_rate([1, 2, 3], [1, 2, 0], areas=[1, 1, 2]) == 0.5
