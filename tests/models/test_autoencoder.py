import numpy as np
import pytest
import reactivex
import torch
import trimesh

import streamgeo as sg
from streamgeo import models, ops, shapes, sim
from streamgeo.core.seeds import numpy_generator
from streamgeo.sim import surfaces

SPHERE = trimesh.creation.icosphere(2)


def egg(length, size=1.0):
    return sg.Mesh(size * SPHERE.vertices * (0.7, 1, length), SPHERE.faces)


def gap(first, second):
    return float((first.vertices - second.vertices).norm(dim=1).max())


@pytest.fixture(scope="module")
def model():
    return models.train_autoencoder(map(egg, np.linspace(1.3, 3, 12)), k=8, steps=120)


@pytest.mark.parametrize("size", [1, 100])
def test_an_unseen_shape_comes_from_its_spectrum_at_any_size(model, size):
    values = shapes.spectrum(egg(2.15, size)).values
    assert gap(model.from_spectrum(values), egg(2.15, size)) < 0.05 * size


def test_interpolation_and_style_transfer(model):
    turned = sg.Mesh(egg(1.5).vertices.numpy() @ surfaces.turn(0, 0.5) + 9, SPHERE.faces)
    assert gap(model.interpolate(turned, egg(2.5), 0), egg(1.5)) < 0.05
    assert gap(model.interpolate(turned, egg(2.5)), egg(1.95)) < 0.15
    with torch.no_grad():
        assert gap(model.transfer_style(turned, egg(2.5, 2)), egg(2.5, 2)) < 0.15


def test_the_operator_gives_a_raw_clouds_spectrum_from_a_saved_model(model, tmp_path, device):
    model.save(tmp_path / "eggs")
    points = sim.sample_surface(egg(2.6, 0.1), 3000).points.numpy() @ surfaces.any_turn(
        numpy_generator(0)
    )
    frames = [sg.Frame(x).to(device) for x in (points + 5e5, points[:2], [])]
    stream = reactivex.of(*frames).pipe(ops.spectrum(model=tmp_path / "eggs"))
    whole, tiny, empty = (frame.info["spectrum"] for frame in sg.iterate(stream))
    np.testing.assert_allclose(whole, shapes.spectrum(egg(2.6, 0.1), 8).values, rtol=0.1)
    assert np.isfinite(tiny).all() and empty == []


def test_clouds_are_learned_as_point_sets():
    clouds = [sim.sample_surface(egg(x), 400, even=True) for x in np.linspace(1.3, 3, 8)]
    model = models.train_autoencoder(clouds, k=6, steps=60)
    short, long = (model.from_spectrum(egg(x)).points.std(dim=0) for x in (1.4, 2.9))
    assert long[2] / long[1] > 1.4 * short[2] / short[1]


def test_bending_a_skittle_hardly_changes_its_spectrum():
    first, bent, other = (
        shapes.spectrum(sim.skittle(seed=s, bend=b)).values[1:]
        for s, b in ((0, 0), (0, 60), (1, 0))
    )
    assert (bent / first - 1).abs().mean() < 0.01 < 0.05 < (other / first - 1).abs().mean()


def test_bad_input_is_named(model):
    for call, message in [
        (lambda: model.from_spectrum([0, 1, 2]), "needs the first 8"),
        (lambda: model.from_spectrum([0, 2, 1]), "not sorted"),
        (lambda: model.encode(sg.Frame([])), "no points"),
        (lambda: model.decode([0, 1]), "code must have shape"),
        (lambda: models.train_autoencoder([egg(2)]), "8 or more"),
    ]:
        with pytest.raises(sg.InputError, match=message):
            call()
