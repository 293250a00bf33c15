"""The shipped models, on scans whose seeds and sensors differ from those of their training."""

import copy

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import streamgeo as sg
from streamgeo import geometry, io, models, sim, topology
from streamgeo.kernels.sampling import grouped_farthest_points
from streamgeo.models.files import SHIPPED
from tests.models.helpers import lidar_object

CAMERA = sim.DepthCamera(width=212, height=120, fov=87)
RNG = np.random.default_rng(0)


@pytest.fixture(scope="module")
def scenes():
    return models.load("scenes")


@pytest.fixture(scope="module")
def objects():
    return models.load("objects")


def test_the_models_are_small_and_know_the_simulators_classes(scenes, objects):
    assert all(path.stat().st_size < 2_000_000 for path in SHIPPED.values())
    assert (scenes.classes, objects.classes) == (sim.SCENES, sim.OBJECTS)


@pytest.mark.parametrize("kind", sim.SCENES)
def test_scenes_are_named_whatever_the_sensor_and_the_voxels(scenes, kind, device):
    sensors = [CAMERA] if kind not in ("street", "open ground") else []
    sensors += [sim.Lidar(beams=n, columns=256) for n in (16, 128)] if kind != "tabletop" else []
    frames = [s.scan(sim.scene(kind, seed=seed)).to(device) for s in sensors for seed in range(4)]
    frames += [geometry.voxel_downsample(f, size) for f in frames for size in (0.02, 0.1)]
    assert np.mean([scenes.predict(frame).label == kind for frame in frames]) >= 0.9


@pytest.mark.parametrize("kind", sim.OBJECTS)
def test_objects_are_named(objects, kind):
    assert sum(objects.predict(lidar_object(kind, seed)).label == kind for seed in range(10)) >= 8


def test_the_answer_follows_the_up_axis_and_not_the_coordinates(objects):
    frame = lidar_object("cyclist", 0)
    logits = objects.predict(frame).probabilities.log()
    for turn in [*Rotation.random(3, random_state=0).as_matrix(), np.diag([1.0, -1, -1])]:
        points = frame.points.double().numpy() @ turn.T + (4e5, 5e6, 100)
        moved = objects.predict(sg.Frame(points, sensor=sg.Sensor(up=turn[:, 2])))
        np.testing.assert_allclose(moved.probabilities.log(), logits, atol=0.02)
    fallen = lidar_object("pole", 0).replace(sensor=sg.Sensor(up=(1, 0, 0)))
    assert objects.predict(fallen).label != "pole"


def test_a_few_far_strays_change_nothing(scenes):
    frame = CAMERA.scan(sim.scene("room", seed=1))
    points = frame.points.clone()
    points[::500] *= torch.logspace(0.5, 2, len(points[::500]))[:, None]
    assert scenes.predict(frame.with_points(points)).label == "room"


def test_the_frames_own_signature_is_used(scenes):
    frame = CAMERA.scan(sim.scene("room"))
    signed = topology.with_persistence(frame)
    computed, given, other = (
        scenes.predict(f).probabilities
        for f in (frame, signed, signed.replace(signature=signed.signature * 3))
    )
    assert torch.equal(computed, given)
    assert not torch.equal(computed, other)


@pytest.mark.parametrize(
    "points",
    [
        np.empty((0, 3)),
        np.full((100, 3), np.nan),
        RNG.normal(size=(5, 3)),
        np.ones((5000, 3)),
        RNG.normal(size=(4, 3)).repeat(500, axis=0),
        np.linspace((0, 0, 0), (0.1, 0.2, 4), 2000, dtype=np.float32),
        RNG.normal(size=(3000, 3)),
        RNG.uniform(-2, 2, (30000, 3)),
        RNG.normal(size=(500, 3)) * 1e-20,
        RNG.normal(size=(500, 3)) * 1e17,
    ],
    ids=["empty", "nan", "few", "one", "piles", "line", "blur", "cube", "minute", "vast"],
)
def test_nonsense_is_unknown(scenes, objects, points, device):
    for model in (scenes, objects):
        answer = model.predict(sg.Frame(points).to(device))
        assert answer.label is None
        assert answer.probabilities.shape == (len(model.classes),)
        assert float(answer.probabilities.sum()) == pytest.approx(1)


def test_a_scene_in_millimetres_is_unknown(scenes):
    frame = CAMERA.scan(sim.scene("room"))
    assert scenes.predict(frame.with_points(frame.points * 1000)).label is None


@pytest.mark.parametrize("signature", [False, True])
def test_a_batch_of_objects_gets_the_answers_of_each_alone(scenes, objects, signature, device):
    model = scenes if signature else objects
    parts = [lidar_object(kind, 1).points for kind in sim.OBJECTS * 4] + [torch.rand(3, 3)]
    numbers = torch.cat([torch.full((len(p),), n - 1) for n, p in enumerate(parts)])
    order = torch.randperm(len(numbers), generator=torch.Generator().manual_seed(0))
    frame = sg.Frame(torch.cat(parts), {"object": numbers.int()}).select(order[numbers[order] != 4])
    result = model(frame.to(device))
    assert len(result.objects) == len(parts) - 2
    assert result.object_predictions[4].label is None
    assert result.objects[-1].prediction.label is None
    for part in result.objects:
        alone = model.predict(part)
        assert part.prediction.label == alone.label
        np.testing.assert_allclose(part.prediction.probabilities, alone.probabilities, atol=1e-3)


def test_the_torch_forms_never_read_a_value_so_a_gpu_never_waits(scenes):
    points = torch.empty(5000, 3, device="meta", requires_grad=True)
    rows, _ = grouped_farthest_points.__wrapped__(points, points[:, 0].int(), 3, 128, 256)
    network = copy.deepcopy(scenes.module).to("meta")
    assert network(points[rows], points.new_empty(3, topology.SIGNATURE_LENGTH)).shape == (3, 6)


def test_gradients_reach_the_points_through_the_same_logits(objects):
    clouds = lidar_object("car", 0).points[None, :256].clone()
    network = copy.deepcopy(objects.module)
    fast, traced = network(clouds), network(clouds.requires_grad_())
    traced[0, 0].backward()
    torch.testing.assert_close(traced, fast, atol=1e-2, rtol=1e-3)
    assert clouds.grad.isfinite().all()
    assert clouds.grad.abs().max() > 0


@pytest.mark.parametrize(
    ("path", "label"), [("lidar/kitti_sequence", "street"), ("depth/d435_room_fixed", "room")]
)
def test_real_scans_are_named(scenes, data, path, label):
    for file in io.list_files(data / "sensors" / path)[::3]:
        frame = sg.read(file)
        for each in (frame, *(geometry.voxel_downsample(frame, s) for s in (0.02, 0.2))):
            assert scenes.predict(each).label == label
