import numpy as np
import pytest
import reactivex
import torch

import streamgeo as sg
from streamgeo import geometry, io, ops, sim


def through(frame, *operators):
    (result,) = sg.iterate(reactivex.of(frame).pipe(*operators))
    return result


PART = sim.sample_surface(sim.shape("blob", seed=1), 400)


@pytest.fixture(scope="module")
def split():
    """Objects 0 and 2, and points of none, in a random order."""
    other = sim.sample_surface(sim.shape("torus"), 300).points + 9
    points = torch.cat([PART.points + 4, other, torch.randn(5, 3)])
    numbers = np.repeat([0, 2, -1], [400, 300, 5])
    frame = sg.Frame(points, {"object": numbers, "intensity": points[:, 0].sin()})
    return frame.select(np.random.default_rng(0).permutation(len(frame)))


class UpperAndBright(torch.nn.Module):
    def forward(self, clouds):
        parts = (clouds[..., 2] > 0).long() + 2 * (clouds[..., 3] > 0)
        return torch.nn.functional.one_hot(parts, 4).float()


def test_each_object_gets_what_it_would_alone_and_recordings_keep_it(split, tmp_path):
    found = through(split, ops.spectrum(4), ops.record(tmp_path / "r.zarr"))
    assert "spectrum" not in found.info
    assert not found.attrs["eigenvectors"][split.attrs["object"] < 0].any()
    for thing, saved in zip(
        found.objects, sg.Recording(tmp_path / "r.zarr")[0].objects, strict=True
    ):
        alone = through(sg.Frame(thing.points), ops.spectrum(4))
        assert thing.info["spectrum"] == pytest.approx(alone.info["spectrum"], abs=1e-4)
        assert saved.info["spectrum"] == thing.info["spectrum"]
    assert io.result(found)["objects"][1]["spectrum"] == thing.info["spectrum"]


def test_each_objects_pose_follows_a_transform(split):
    shift = np.eye(4)
    shift[0, 3] = 2
    found = through(split.select(split.attrs["object"] <= 0), ops.register(PART))
    assert found.attrs["deviation"].isnan().tolist() == (found.attrs["object"] < 0).tolist()
    matrix = np.array(geometry.transform(found, shift).objects[0].info["registration"]["transform"])
    np.testing.assert_allclose(matrix[:3], np.c_[np.eye(3), [-6, -4, -4]], atol=0.05)


def test_each_object_is_matched_to_the_template(split):
    found = through(split, ops.match(PART, carry={"place": PART.points}))
    blob, torus = found.objects
    assert (blob.attrs["place"] - (blob.points - 4)).norm(dim=1).median() < 1e-4
    assert blob.info["distortion"] < torus.info["distortion"] / 3
    assert found.attrs["match"].lt(0).tolist() == found.attrs["object"].lt(0).tolist()


def test_a_module_segments_each_object_with_its_attributes(split):
    operator = ops.segment(UpperAndBright(), attrs=["intensity"])
    found = through(split, operator)
    for thing in found.objects:
        heights = thing.points[:, 2]
        wanted = (heights > heights.mean()) + 2 * (thing.attrs["intensity"] > 0)
        assert thing.attrs["labels"].tolist() == wanted.tolist()
    none = split.attrs["object"] < 0
    assert found.attrs["labels"][none].tolist() == [-1] * 5
    assert through(split.select(none), operator).attrs["labels"].tolist() == [-1] * 5
    sampled = through(split, ops.segment(UpperAndBright(), attrs=["intensity"], points=200))
    assert (sampled.attrs["labels"] == found.attrs["labels"]).float().mean() > 0.85
    with pytest.raises(sg.InputError, match=r"needs attrs\['intensity'\]"):
        through(PART, operator)


def test_a_module_classifies_by_an_attribute(split):
    class Brightness(torch.nn.Module):
        def forward(self, clouds):
            return clouds[..., 3].mean(dim=1, keepdim=True) * torch.tensor([-9, 9])

    operator = ops.classify(Brightness(), classes=["dark", "bright"], attrs=["intensity"])
    found = through(split.with_attrs(intensity=1 - split.attrs["object"]), operator)
    assert [thing.prediction.label for thing in found.objects] == ["bright", "dark"]
    assert through(sg.Frame([]), operator).prediction.label is None
