"""The self-check's chains on the stand-in GPU."""

import json

import numpy as np
import pytest
import torch

from streamgeo import geometry, sim
from streamgeo.cli import self_check
from streamgeo.kernels import sums
from tests.stand_in import CPU, stand_in


@pytest.mark.parametrize(
    "mistake",
    [
        lambda there, here: there + here,
        lambda there, here: here * there[1:].sum(),
        lambda there, here: there * here.numpy(),
        lambda there, here: torch.stack([there[0], here[0]]),
        lambda there, here: there.view(3, 1).double().numpy(),
        lambda there, here: np.asarray(torch.ones_like(there)),
        lambda there, here: here[there.long()],
        lambda there, here: there.index_select(0, here.long()),
        lambda there, here: there.__setitem__(there > 0, here),
        lambda there, here: there.long() @ there.long(),
        lambda there, here: torch.nn.Linear(3, 1)(there),
        lambda there, here: torch.rand(3, device=there.device, generator=torch.Generator()),
    ],
)
def test_the_stand_in_refuses_what_cuda_does(mistake):
    with stand_in() as gpu:
        here = torch.ones(3)
        there = here.to(gpu)
        assert (there[here.long()] * here[0]).device == gpu
        assert here.device == there.cpu().device == CPU
        with pytest.raises(RuntimeError, match="On a GPU"):
            mistake(there, here)


@pytest.mark.parametrize("name", self_check.CHAINS)
def test_a_chain_stays_on_the_gpu_and_agrees_with_the_cpu(name):
    expected = self_check.run_chain(name, CPU)
    with stand_in() as gpu:
        found = self_check.run_chain(name, gpu)
        assert {x.device for x in (found.points, found.index, *found.attrs.values())} == {gpu}
        self_check.compare_frames(found.to(CPU), expected)
        labels = [
            sorted(thing.prediction.label if thing.prediction else "" for thing in frame.objects)
            for frame in (found, expected)
        ]
    assert labels[0] == labels[1] and len(expected) > 100
    assert len(labels[0]) > 1 or "object" not in expected.attrs


def test_the_comparison_notices_wrong_points_poses_and_objects():
    frame = self_check.run_chain("touching objects", CPU).replace(pose=torch.eye(4).double())
    self_check.compare_frames(frame.select(torch.arange(len(frame)).flip(0)), frame)
    for wrong in (
        frame.with_points(frame.points + 0.001),
        frame.select(torch.arange(len(frame) // 2)),
        frame.with_attrs(object=torch.zeros(len(frame))),
        frame.replace(pose=frame.pose + 0.01),
    ):
        with pytest.raises(AssertionError):
            self_check.compare_frames(wrong, frame)


@pytest.mark.parametrize(
    ("kernel", "problem", "is_lasting"),
    [
        (None, None, True),
        ("wrong", "primitives: AssertionError: 100% of the neighbour means differ", True),
        ("short of memory", "primitives: OutOfMemoryError: CUDA out of memory", False),
    ],
)
def test_the_self_check_reports_a_faulty_kernel(monkeypatch, tmp_path, kernel, problem, is_lasting):
    def neighbor_mean(values, indices):
        if values.is_cuda and kernel == "short of memory":
            raise torch.OutOfMemoryError("CUDA out of memory")
        return sums.neighbor_mean(values, indices) + (values.is_cuda and kernel == "wrong")

    monkeypatch.setattr(self_check.kernels, "neighbor_mean", neighbor_mean)
    monkeypatch.setattr(self_check, "CHECKS", {"primitives": self_check.CHECKS["primitives"]})
    with stand_in() as gpu:
        self_check.main(str(gpu), tmp_path / "report")
    report = json.loads((tmp_path / "report").read_text())
    assert report["is_lasting"] == is_lasting
    assert problem in report["problem"] if problem else report["problem"] is None


def test_an_upload_keeps_points_that_differ_from_the_depth_image():
    frame = sim.DepthCamera(width=16, height=12).scan(sim.scene("room"))
    frame = frame.replace(points=frame.points + 1, depth=frame.depth)
    with stand_in() as gpu:
        there = geometry.to_device(frame, gpu)
        assert there.device == gpu and there.depth is frame.depth
        assert torch.equal(there.points.cpu(), frame.points)
