"""The method operators, alone and as the main chain."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import reactivex
import torch

import streamgeo as sg
from streamgeo import ops, sim
from tests.clouds import AWKWARD, awkward, noisy, sheet


def main_chain():
    return ops.knn_graph(), ops.learn_metric(), ops.denoise(), ops.persistence(), ops.classify()


def through(frames, *stages):
    return list(sg.iterate(reactivex.from_iterable(frames).pipe(reactivex.compose(*stages))))


def troublesome(device):
    holed = awkward("blob")
    holed[::3] = torch.nan
    clouds = [awkward("blob", n) for n in (0, 1, 2, 3, 16, 17, 18)]
    clouds += [holed, torch.full((40, 3), torch.nan), torch.zeros(40, 3), *map(awkward, AWKWARD)]
    return [
        sg.Frame(points, {"labels": torch.arange(len(points))}, sensor=sg.Sensor(kind=kind)).to(
            device
        )
        for points in clouds
        for kind in ("unknown", "lidar", "depth")
    ]


def test_troublesome_frames_pass_through_the_chain(device):
    frames = troublesome(device)
    for before, after in zip(frames, through(frames, *main_chain()), strict=True):
        assert torch.equal(after.attrs["labels"], before.attrs["labels"])
        for values in (after.points, after.metric, after.signature, after.prediction.probabilities):
            assert values.isfinite().all()
        assert after.attrs["normals"].isfinite().all() and np.isfinite(after.info["moved"])
        assert len(after) > 18 or after.prediction.label is None


@pytest.mark.parametrize(
    "make",
    [
        lambda: ops.crop(max_range=1),
        lambda: ops.transform(np.eye(4)),
        lambda: ops.voxel_downsample(0.5),
        lambda: ops.sample(10),
        lambda: ops.sample(10, method="random"),
        ops.normals,
        ops.remove_outliers,
        ops.remove_plane,
        ops.split_objects,
        ops.ground,
        lambda: reactivex.compose(
            ops.remove_ground(), ops.split_objects(), ops.classify("objects"), ops.track()
        ),
        lambda: ops.persistence(of="height"),
        lambda: ops.learn_metric(attrs=["labels"]),
        ops.denoise,
        ops.persistence,
        ops.to_device,
    ],
)
def test_each_operator_works_alone_on_troublesome_frames(device, make):
    frames = troublesome(device)
    results = through(frames, make())
    assert len(results) == len(frames)
    for frame in results:
        assert frame.points.isfinite().all()
        assert torch.equal(frame.attrs["labels"], frame.index)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: ops.crop(), "needs a bound"),
        (lambda: ops.crop((1, 1, 1), (0, 2, 2)), "swap"),
        (lambda: ops.crop(min_range=3, max_range=2), "max_range"),
        (lambda: ops.transform(np.eye(3)), r"\(4, 4\)"),
        (lambda: ops.transform(np.ones((4, 4))), "last row"),
        (lambda: ops.voxel_downsample(0), "size"),
        (lambda: ops.voxel_downsample(float("nan")), "size"),
        (lambda: ops.sample(2.5), "n must"),
        (lambda: ops.sample(5, method="fps"), "'farthest', 'random'"),
        (lambda: ops.knn_graph(129), "from 1 to 128"),
        (lambda: ops.normals(1), "k must"),
        (lambda: ops.remove_outliers(ratio=0.5), "ratio"),
        (lambda: ops.remove_plane(distance=-1), "distance"),
        (lambda: ops.split_objects(gap="1"), "gap"),
        (lambda: ops.learn_metric(frozen=-np.eye(6)), "positive definite"),
        (lambda: ops.denoise(method="mls"), "method"),
        (lambda: ops.persistence(landmarks=0), "landmarks"),
        (lambda: ops.persistence(of="heights"), "'geodesic', 'height'"),
        (lambda: ops.classify("objects", classes=["cars"]), "'car'"),
        (lambda: ops.to_device("gpu"), "device"),
        (lambda: ops.to_device("cuda:99"), "CUDA GPUs"),
    ],
)
def test_bad_options_are_refused_when_the_operator_is_built(make, cause):
    with pytest.raises(sg.StreamGeoError, match=cause):
        make()


def test_a_metric_can_be_frozen_and_belongs_to_its_subscription():
    frames = [sg.Frame(noisy(sheet(30), 0.001)[:, order]) for order in ([0, 1, 2], [2, 0, 1])]
    learning, freezing = ops.learn_metric(), ops.learn_metric(freeze_after=1)
    first, second = (frame.metric for frame in through(frames, learning))
    assert not torch.allclose(first, second, atol=0.1)
    assert torch.equal(through(frames, learning)[0].metric, first)
    for stage in (freezing, ops.learn_metric(frozen=first.numpy())):
        assert all(torch.equal(frame.metric, first) for frame in through(frames, stage))


def test_two_chains_in_two_threads_give_what_one_gives(device):
    frames = [sim.Lidar(beams=32).scan(sim.scene("street", seed=s)).to(device) for s in range(4)]
    chain = main_chain()
    alone = through(frames, *chain)
    with ThreadPoolExecutor(2) as pool:
        for results in pool.map(lambda _: through(frames, *chain), range(2)):
            for ours, expected in zip(results, alone, strict=True):
                torch.testing.assert_close(ours.points, expected.points)
                assert ours.prediction.label == expected.prediction.label


@pytest.mark.parametrize(
    ("path", "voxel", "label"),
    [("lidar/kitti_sequence", None, "street"), ("depth/d435_room_fixed", 0.02, "room")],
)
def test_real_scans_are_recognised(data, device, path, voxel, label):
    stages = ([ops.voxel_downsample(voxel)] if voxel else []) + list(main_chain())
    results = sg.replay(data / "sensors" / path, device=device).pipe(*stages)
    assert {frame.prediction.label for frame in sg.iterate(results)} == {label}
