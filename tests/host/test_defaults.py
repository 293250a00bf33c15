"""The host's default dtype, default device and autocast change no result."""

import dataclasses
import pickle
import threading
from collections.abc import Mapping
from contextlib import contextmanager
from functools import cache, partial
from types import SimpleNamespace

import numpy as np
import pytest
import reactivex
import torch

import streamgeo as sg
from streamgeo import geometry, graph, models, ops, shapes, sim, topology
from tests.conftest import ROOT
from tests.shapes.flaws import ball


@contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


HOSTS = {
    "float64": partial(default_dtype, torch.float64),
    "bfloat16": partial(default_dtype, torch.bfloat16),
    # It stands in for a GPU: a tensor made there by default has no values to give.
    "device": partial(torch.device, "meta"),
    "autocast": partial(torch.autocast, "cpu", torch.bfloat16),
}


@cache
def given():
    scan = sim.Lidar(beams=16, columns=256).scan(sim.scene("street", seed=1))
    depth = sim.DepthCamera(width=64, height=48).scan(sim.scene("tabletop"))
    mesh = sg.Mesh(ball(2).vertices * torch.tensor([1, 0.7, 0.5]), ball(2).faces)
    return SimpleNamespace(scan=scan, depth=depth, mesh=mesh, few=geometry.sample(scan, 300))


def through(frame, *chain):
    """Two frames through the operators, on this thread, where the host's settings hold."""
    results, errors = [], []
    reactivex.of(frame, frame).pipe(*chain).subscribe(results.append, errors.append)
    for error in errors:
        raise error
    return results


def trained(x):
    frames = [x.few, x.depth] * 4
    return models.train_classifier(frames, ["a", "b"] * 4, steps=2, device="cpu").predict(x.few)


CALLS = {
    "frame": lambda x: sg.Frame([[1, 2.5, 3]], {"size": [0.1]}).with_points([[0.1, 0, 0]]).bounds,
    "replay": lambda x: next(sg.io.open_frames(ROOT / "recordings/simulated_tabletop.zarr")),
    "from_depth": lambda x: sg.from_depth(x.depth.depth, x.depth.sensor.intrinsics),
    "sim": lambda x: sim.Lidar(beams=4, columns=64).scan(sim.scene("room", seed=2)),
    "sample_surface": lambda x: sim.sample_surface(sim.shape("box"), 100),
    "voxels": lambda x: geometry.voxel_downsample(x.scan, 0.5),
    "transform": lambda x: geometry.crop(geometry.transform(x.scan, np.eye(4)), max_range=20),
    "normals": lambda x: geometry.with_normals(geometry.remove_outliers(x.scan)),
    "objects": lambda x: geometry.split_objects(geometry.remove_plane(x.scan)).objects,
    "metric": lambda x: graph.learn_metric(x.scan),
    "weights": lambda x: graph.with_graph(x.few).graph.weights,
    "regularizer": lambda x: graph.regularizer(graph.learn_metric(x.few)),
    "filter": lambda x: graph.graph_filter(x.few, graph.low_pass(0.2)),
    "fourier": lambda x: graph.fourier_basis(x.few).frequencies,
    "denoise": lambda x: [sg.denoise.denoise(x.scan), sg.denoise.denoiser(even=True)(x.depth)],
    "field": lambda x: sg.denoise.denoise(x.few, "field"),
    "persistence": lambda x: topology.with_persistence(x.scan),
    "diagram": lambda x: [topology.diagram(x.mesh, 0), topology.signatures(x.mesh, [0, 1])],
    "predict": lambda x: models.load("scenes").predict(x.scan),
    "train": trained,
    "spectrum": lambda x: shapes.spectrum(x.mesh, k=6).values,
    "descriptors": lambda x: shapes.descriptors(x.mesh),
    "edit": lambda x: shapes.edit(x.mesh, [0, 5], [[1, 1, 1], [0, 0, 0]]),
    "match": lambda x: shapes.match(x.mesh, x.mesh),
    "colors": lambda x: sg.viewer.colorize(x.scan, "shading"),
    "ops.chain": lambda x: through(
        x.scan,
        ops.knn_graph(),
        ops.learn_metric(),
        ops.denoise(),
        ops.persistence(),
        ops.classify(),
    ),
    "ops.objects": lambda x: through(
        x.scan, ops.remove_plane(), ops.split_objects(), ops.classify("objects"), ops.stabilize()
    ),
    "ops.obstacles": lambda x: through(
        x.scan,
        ops.persistence(of="height"),
        ops.remove_ground(),
        ops.split_objects(),
        ops.classify("objects"),
        ops.track(),
    ),
    "ops.geometry": lambda x: through(
        x.scan.replace(timestamp_ns=0),
        ops.crop(max_range=30),
        ops.deskew([np.eye(4)] * 2, times_ns=[-(10**9), 10**9]),
        ops.sample(99),
    ),
    "ops.temporal": lambda x: through(x.depth, ops.denoise_temporal()),
    "ops.upsample": lambda x: through(x.few, ops.upsample(2)),
    "ops.spectrum": lambda x: through(x.depth, ops.spectrum(k=4)),
}


def leaves(value):
    if dataclasses.is_dataclass(type(value)):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from leaves(item)
    elif isinstance(value, torch.Tensor | np.ndarray | float | int):
        yield value if isinstance(value, torch.Tensor) else torch.tensor(value)


@pytest.mark.parametrize("name", CALLS)
def test_the_hosts_defaults_change_nothing(name):
    usual = list(leaves(CALLS[name](given())))
    assert usual
    for host, setting in HOSTS.items():
        with setting():
            result = CALLS[name](given())
        torch.testing.assert_close(list(leaves(result)), usual, msg=partial("{}: {}".format, host))


def test_the_hosts_other_threads_keep_their_defaults():
    seen = []

    def look():
        seen.append((torch.zeros(1).dtype, torch.get_num_threads()))

    def response(frequencies):
        (thread := threading.Thread(target=look)).start()
        thread.join()
        return 1 / (1 + frequencies)

    with default_dtype(torch.float64):
        look()
        sg.core.threads.serial_torch(graph.graph_filter)(given().few, response)
        look()
    assert len(seen) > 2 and set(seen) == {seen[0]}


def test_public_functions_can_be_sent_to_a_worker():
    for function in (sg.read, graph.with_graph, geometry.crop, sg.denoise.denoise, sg.from_depth):
        assert pickle.loads(pickle.dumps(function)) is function
