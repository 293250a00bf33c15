import warnings

import pytest
import reactivex

import streamgeo as sg
from streamgeo import models, ops, shapes, sim

CLOUD = sim.sample_surface(sim.shape("blob"), 400)


def through(frames, *operators):
    return list(sg.iterate(reactivex.from_iterable(frames).pipe(*operators)))


def halves(frames):
    return [(frame.points[:, 2] > 0).long() for frame in frames]


TRAINERS = {
    ops.segment: lambda f: shapes.Segmenter().fit(f[:1], halves(f[:1])),
    ops.keypoints: lambda f: models.train_dictionary(
        iter(f), [one.points[:2] for one in f], mode="keypoints", steps=1
    ),
    ops.embed: lambda f: models.train_embedding(f, dimensions=1, steps=1),
}


@pytest.mark.parametrize("operator", TRAINERS, ids=lambda operator: operator.__name__)
def test_a_saved_model_notices_frames_that_another_chain_prepared(operator, tmp_path):
    clouds = [sg.Frame(CLOUD.points * (1 + step / 4)) for step in range(6)]
    TRAINERS[operator](through(clouds, ops.sample(300))).save(path := tmp_path / "m.safetensors")
    with warnings.catch_warnings(action="error"):
        through([CLOUD], sg.Chain(models.load(path).chain), operator(path))
    with pytest.warns(UserWarning, match="sample had n=300, and now has 200") as caught:
        through([CLOUD, CLOUD], ops.sample(200), operator(path))
    assert len(caught) == 1
