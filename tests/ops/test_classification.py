import queue

import numpy as np
import pytest
import reactivex
import torch

import streamgeo as sg
from streamgeo import geometry, models, ops, sim
from streamgeo.core.seeds import numpy_generator
from streamgeo.models.files import SHIPPED
from streamgeo.sim.objects import MAKERS
from streamgeo.sim.surfaces import box, merge
from tests.models.helpers import lidar_object


def through(operator, *frames):
    return list(sg.iterate(reactivex.of(*frames).pipe(operator)))


class TallOrWide(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor(10.0))
        self.dropout = torch.nn.Dropout(1.0)

    def forward(self, clouds):
        return self.dropout(self.gain * clouds.std(dim=1)[:, [2, 0]])


def test_frames_are_labelled_and_empty_ones_pass(device):
    frame = sim.Lidar(beams=32, columns=512).scan(sim.scene("corridor")).to(device)
    split = frame.with_attrs(object=torch.zeros(len(frame), dtype=torch.int32))
    results = through(ops.classify(), frame, sg.Frame([]), split)
    assert [result.prediction.label for result in results] == ["corridor", None, "corridor"]
    assert results[0].points is frame.points


@pytest.mark.parametrize("model", ["objects", SHIPPED["objects"], models.load("objects")])
def test_objects_are_labelled_after_splitting(model):
    places = {"person": (6, 2, 0), "car": (9, -4, 0), "pole": (-6, 1, 0)}
    things = [MAKERS[kind](numpy_generator(0)).placed(at, 0.5) for kind, at in places.items()]
    yard = merge([box((0, 0, -1), (60, 60, 1)), *things]).mesh()
    frame = sim.Lidar().scan(yard, sim.look_at((0, 0, 1.7), (1, 0, 1.7)))
    split = geometry.split_objects(geometry.remove_plane(frame), gap=0.7)
    result, empty = through(ops.classify(model), split, split.select([]))
    named = [part for part in result.objects if part.prediction.label]
    found = {part.prediction.label: part.points.mean(dim=0)[:2] for part in named}
    assert found.keys() == places.keys()
    for kind, at in places.items():
        np.testing.assert_allclose(found[kind], at[:2], atol=1.5)
    assert empty.objects == ()


def test_classes_that_are_left_out_become_unknown():
    frames = [lidar_object(kind, 0) for kind in ("chair", "car")]
    chair, car = through(ops.classify("objects", classes=["person", "car"]), *frames)
    assert (chair.prediction.label, car.prediction.label) == (None, "car")
    assert car.prediction.classes == ("person", "car")
    assert float(chair.prediction.probabilities.sum()) == pytest.approx(1)


def test_a_users_module_gets_level_clouds_in_eval_mode(device):
    points = np.random.default_rng(0).normal(size=(300, 3)) * (0.1, 1, 0.1) + 50
    frames = [
        sg.Frame(points, sensor=sg.Sensor(up=up)).to(device) for up in [(0, -1, 0), (0, 0, 1)]
    ]
    frames[1] = frames[1].with_points(points[:, [1, 0, 2]])
    module = TallOrWide()
    named = through(ops.classify(module, classes=["tall", "wide"]), *frames, sg.Frame([]))
    assert [frame.prediction.label for frame in named] == ["tall", "wide", None]
    assert through(ops.classify(module), frames[1])[0].prediction.label == "1"
    assert through(ops.classify(module), sg.Frame([]))[0].prediction.confidence == 0.5
    module.gain.data.fill_(torch.nan)
    assert through(ops.classify(module), frames[1])[0].prediction.label is None


class Counting(TallOrWide):
    def __init__(self):
        super().__init__()
        self.sizes = []

    def forward(self, clouds):
        self.sizes.append(len(clouds))
        return super().forward(clouds)


def blobs(count):
    rng = np.random.default_rng(0)
    return [sg.Frame(rng.normal(size=(40, 3)) * rng.uniform(0.5, 2, 3)) for _ in range(count)]


def test_batches_give_each_frame_its_own_answer_in_order():
    frames, module = blobs(11), Counting()
    frames[3] = frames[3].with_attrs(object=np.arange(40) // 20)
    frames[5:7] = sg.Frame([]), frames[3].select([])
    batched = through(ops.classify(module, batch=4, latency=3600), *frames)
    assert sum(module.sizes) == 11 and 3 <= len(module.sizes) <= 4
    for mine, alone in zip(batched, through(ops.classify(module), *frames), strict=True):
        assert mine.points is alone.points
        assert str(mine.prediction) == str(alone.prediction)
        assert [str(o.prediction) for o in mine.objects] == [
            str(o.prediction) for o in alone.objects
        ]


def test_a_batch_that_never_fills_leaves_and_an_error_follows_its_frames():
    source, results = reactivex.Subject(), queue.Queue()
    labelled = source.pipe(ops.classify(TallOrWide(), batch=64, latency=0.05))
    with labelled.subscribe(results.put, results.put):
        for frame in blobs(3):
            source.on_next(frame)
            assert results.get(timeout=60).points is frame.points
        source.on_next(frame)
        source.on_error(KeyError("unplugged"))
        assert [type(results.get(timeout=60)) for _ in range(2)] == [sg.Frame, KeyError]


def answer(letter):
    chances = {"a": [0.9, 0.1], "b": [0.1, 0.9], "?": [0.5, 0.5]}[letter]
    return sg.Prediction(None if letter == "?" else letter, torch.tensor(chances), ("a", "b"))


@pytest.mark.parametrize(
    ("window", "raw", "steady"),
    [
        (7, "aaabaa?abaaa", "aaaaaaaaaaaa"),
        (7, "abababababab", "aaaaaaaaaaaa"),
        (7, "aaaaaaabbbbbb", "aaaaaaaaaaabb"),
        (3, "aaa????", "aaaaa??"),
        (1, "ab?a", "ab?a"),
    ],
)
def test_a_steady_label_ignores_flicker_and_follows_a_change(window, raw, steady):
    frames, operator = (
        [sg.Frame([]).replace(prediction=answer(x)) for x in raw],
        ops.stabilize(window),
    )
    for _ in range(2):
        results = [frame.prediction for frame in through(operator, *frames)]
        assert "".join(result.label or "?" for result in results) == steady
    mean = np.mean([answer(letter).probabilities.numpy() for letter in raw[-window:]], axis=0)
    np.testing.assert_allclose(results[-1].probabilities, mean, atol=1e-6)


def test_objects_keep_their_labels_as_they_move_and_are_renumbered(device):
    def scene(places, letters):
        cloud = np.random.default_rng(0).normal(0, 0.3, (20, 3)) + 5e6
        points = np.array([cloud + np.array([x, 0, 0]) for x in places]).reshape(-1, 3)
        frame = sg.Frame(points, {"object": np.arange(len(points)) // 20}).to(device)
        return frame.replace(object_predictions=tuple(map(answer, letters)))

    scenes = [([0, 5], "ab"), ([5.3, 0.3], "ab"), ([0.6, 20], "bb"), ([], ""), ([0.6], "b")]
    results = through(ops.stabilize(), *(scene(*parts) for parts in scenes))
    labels = ["".join(one.prediction.label for one in frame.objects) for frame in results]
    assert labels == ["ab", "ba", "ab", "", "b"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: ops.classify("object"), "'scenes' or 'objects'"),
        (lambda _: ops.classify(batch=0), "batch"),
        (lambda _: ops.stabilize(reach=-1), "reach"),
        (lambda f: through(ops.stabilize(), f), "after ops.classify"),
        (lambda _: ops.classify(3), "model must be"),
        (lambda _: ops.classify(classes=["a", "b"]), "must be one of 'room'"),
        (lambda _: ops.classify(TallOrWide(), classes="ab"), "list of different names"),
        (lambda _: models.Classifier(TallOrWide()).save("unused"), "cannot hold the code"),
        (lambda f: through(ops.classify(TallOrWide(), classes=[*"abc"]), f), "2 logits"),
        (lambda f: through(ops.classify(torch.nn.Identity()), f), "into logits"),
        (lambda f: models.load("objects")(f.with_attrs(object=np.ones(50))), "whole number"),
        (lambda f: models.load("objects")(f.with_attrs(object=[10**9] * 50)), "past the limit"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(sg.StreamGeoError, match=message):
        call(sg.Frame(np.random.default_rng(0).normal(size=(50, 3))))
