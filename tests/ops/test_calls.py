"""What users really pass: bare arrays, boxed numbers, and slips of the hand."""

import math
from functools import partial

import numpy as np
import pytest
import reactivex
import torch

import streamgeo as sg
from streamgeo import geometry, graph, ops, sim, topology
from streamgeo.denoise.temporal.denoiser import TemporalDenoiser

POINTS = np.random.default_rng(0).random((200, 3))
FRAME = sg.Frame(POINTS)
CALLS = [
    (geometry.crop, {"min_range": 0.5, "max_range": 1.0}),
    (partial(geometry.transform, matrix=np.diag([2, 2, 2, 1])), {}),
    (geometry.voxel_downsample, {"size": 0.25}),
    (geometry.sample, {"n": 20}),
    (partial(geometry.sample, method="random"), {"n": 20, "seed": 3}),
    (geometry.with_normals, {"k": 8}),
    (geometry.remove_outliers, {"k": 8, "ratio": 1.25}),
    (geometry.remove_plane, {"distance": 0.125, "max_tilt": 45}),
    (geometry.split_objects, {"gap": 0.125, "min_points": 3}),
    (partial(geometry.to_device, device="cpu"), {}),
    (graph.with_graph, {"k": 4}),
    (graph.learn_metric, {}),
    (partial(graph.with_metric, metric=np.eye(6)), {}),
    (partial(graph.graph_filter, response=graph.heat(1)), {"order": 5}),
    (topology.with_persistence, {"landmarks": 2, "samples": 100}),
    (lambda cloud, memory: TemporalDenoiser(memory=memory)(cloud), {"memory": 4}),
]


@pytest.mark.parametrize("box", [np.array, torch.tensor])
@pytest.mark.parametrize(("method", "options"), CALLS)
def test_methods_take_bare_points_and_boxed_numbers(method, options, box):
    expected = method(FRAME, **options)
    result = method(box(POINTS), **{name: box(value) for name, value in options.items()})
    assert repr(result) == repr(expected)
    torch.testing.assert_close({**result.attrs}, {**expected.attrs})
    assert torch.equal(result.points, expected.points)


def test_one_call_takes_what_another_gives():
    top = FRAME.points[:, 2].argmax()
    assert torch.equal(topology.diagram(FRAME, top), topology.diagram(FRAME, int(top)))
    assert torch.equal(graph.knn_graph(FRAME).indices, graph.knn_graph(POINTS).indices)


def test_narrow_integers_do_not_overflow_as_options():
    scan = sim.Lidar(beams=np.uint8(32), columns=np.uint8(64)).scan(sim.shape("box"), np.eye(4))
    assert len(scan) == len(sim.Lidar(beams=32, columns=64).scan(sim.shape("box"), np.eye(4)))


def test_masked_points_are_missing():
    frame = sg.Frame(np.ma.masked_greater(POINTS, 0.9))
    assert frame.index.tolist() == np.flatnonzero((POINTS <= 0.9).all(axis=1)).tolist()


class ArraySource(sg.CallbackSource):
    def read(self, timeout):
        return POINTS


@pytest.mark.parametrize(
    ("slip", "named"),
    [
        (lambda: sg.run(reactivex.of(POINTS).pipe(ops.denoise())), "denoise.*ndarray"),
        (lambda: sg.run(reactivex.of((FRAME, FRAME)).pipe(ops.normals())), "merge=True"),
        (lambda: reactivex.of(FRAME).pipe(ops.remove_plane), r"ops.remove_plane\(...\)"),
        (lambda: sg.run(sg.live(ArraySource())), "read must return"),
        (lambda: ops.knn_graph(n=3), "'n'.*options are: k"),
        (lambda: ops.crop(max_range=1, invert="no"), "invert"),
        (lambda: ops.crop((None, None, 0)), "infinity"),
        (lambda: ops.transform(np.eye(4), coordinate_frame=3), "coordinate_frame"),
        (lambda: ops.learn_metric(frozen=True), "frozen"),
        (lambda: ops.graph_filter(lambda f: math.exp(-f)), "tensor of frequencies"),
        (lambda: ops.graph_filter(lambda f: 1 if f < 0.5 else 0), "tensor of frequencies"),
        (lambda: geometry.sample(sim.shape("box"), 5), "not Mesh"),
        (lambda: sim.sample_surface(FRAME, 5), "sg.Mesh"),
        (lambda: sg.Frame(POINTS, info=3), "info"),
        (lambda: sg.Frame(POINTS, clock=3), "clock"),
        (lambda: sg.Sensor(intrinsics=(1, 1, 0, 0)), "sg.Intrinsics"),
        (lambda: FRAME.with_attrs(object=POINTS).objects, "object"),
        (lambda: FRAME.to("cuda:99"), "cuda:99"),
        (lambda: FRAME.to("gpu"), "gpu"),
    ],
)
def test_a_slip_is_named(slip, named):
    with pytest.raises(sg.StreamGeoError, match=named):
        slip()


def test_an_option_given_by_position_is_named():
    with pytest.raises(sg.InputError, match="options are: distance, max_tilt"):
        ops.remove_plane(0.01)
