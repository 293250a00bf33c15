import inspect
import pickle
import shutil

import numpy as np
import pytest
import reactivex
import torch
from hypothesis import given
from hypothesis import strategies as st

import streamgeo as sg
from streamgeo import graph, ops, sim
from streamgeo.models.files import SHIPPED

FRAME = sim.Lidar(beams=16, columns=256).scan(sim.scene("street"))


def through(*operators):
    return list(sg.iterate(reactivex.just(FRAME).pipe(*operators)))


def load(folder, text, encoding="utf-8"):
    (folder / "chain.toml").write_bytes(text.encode(encoding))
    return sg.Chain.load(folder / "chain.toml")


def test_a_file_gives_what_python_gives(tmp_path):
    shutil.copy(SHIPPED["objects"], tmp_path / "mine.safetensors")
    np.save(tmp_path / "mount.npy", turn := np.eye(4)[[1, 0, 2, 3]])
    text = """chain = [
        {operator = "crop", low = [-20, -inf, -inf]},
        {operator = "transform", matrix = "mount.npy", up = [0, 0, 2]},
        {operator = "graph_filter", response = {band_pass = {low = 0.1, high = 1}}, into = "d"},
        {operator = "classify", model = "mine.safetensors"},
    ]""".replace("\n", "\r\n")
    [theirs] = through(
        ops.crop((-20, -np.inf, -np.inf)),
        ops.transform(turn),
        ops.graph_filter(graph.band_pass(0.1, 1), into="d"),
        ops.classify("objects"),
    )
    chain = load(tmp_path, text, "utf-8-sig")
    for [ours] in (through(chain), through(pickle.loads(pickle.dumps(chain)))):
        assert sg.io.result(ours, ["d"]) == sg.io.result(theirs, ["d"])
        assert torch.equal(ours.points, theirs.points)


def test_up_is_given_in_the_new_coordinates():
    upside_down = np.diag([1, -1, -1, 1])
    assert through(ops.transform(upside_down))[0].sensor.up[2] == -1
    assert through(ops.transform(upside_down, up=(0, 0, 1)))[0].sensor.up[2] == 1


def test_branches_and_other_sources(tmp_path):
    with sg.io.RecordingWriter(tmp_path / "other.zarr") as writer:
        writer.write(timed := FRAME.replace(timestamp_ns=5, clock="unix"))
    steps = [
        {"operator": "synchronize", "others": [str(tmp_path / "other.zarr")], "merge": True},
        {"operator": "fan_out", "branches": [[{"operator": "sample", "n": 9}], []]},
    ]
    results = sg.iterate(reactivex.just(timed).pipe(sg.Chain(steps)))
    assert sorted(map(len, results)) == [9, 2 * len(FRAME)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('chain = [{operator = "denoize"}]', "step 1: 'denoize' is not.*mean 'denoise'"),
        ('chain = [{operator = "voxel"}]', "mean 'voxel_downsample'"),
        ('chain = [{operator = "normals"}, {operator = "sample", N = 3}]', "step 2.*mean 'n'"),
        ('chain = [{operator = "denoise", method = "feild"}]', "mean 'field'"),
        ('chain = [{operator = "write", path = "a.ply", encodng = "ascii"}]', "mean 'encoding'"),
        ('chain = [{operator = "graph_filter", response = {lowpass = 1}}]', "mean 'low_pass'"),
        ('chain = [{operator = "voxel_downsample"}]', "missing.*size"),
        ('chain = [{operator = "voxel_downsample", size = "0,1"}]', "size must be"),
        ("[[chain]]\nsize = 1", "names no operator"),
        ('[chain]\noperator = "denoise"', r"\[\[chain\]\]"),
        ("[denoise]", "holds 'denoise'"),
        ("", "holds nothing"),
        ("chain = [", "not TOML"),
        ("chain = " + "[" * 5000, "not TOML"),
        ("#" * 2**21, "over 1 MB"),
        ('chain = [{operator = "lift", name = "x", method = "os.system"}]', "not an operator"),
        ('chain = [{operator = "__getattr__", name = "lift"}]', "not an operator"),
        ('chain = [{operator = "graph_filter", response = "lambda f: f"}]', "one filter"),
        ('chain = [{operator = "graph_filter", response = {torch = 1}}]', "not a filter"),
        ('chain = [{operator = "measure", on_report = "print"}]', "must be a function"),
    ],
    ids=lambda value: value[:40],
)
def test_a_wrong_file_is_told_why(tmp_path, text, message):
    with pytest.raises(sg.InputError, match=f"chain.toml.*{message}"):
        load(tmp_path, text)


def test_a_pickled_array_is_refused(tmp_path):
    np.save(tmp_path / "m.npy", np.eye(4).astype(object))
    with pytest.raises(sg.StreamGeoError, match=r"m\.npy"):
        load(tmp_path, 'chain = [{operator = "transform", matrix = "m.npy"}]')


VALUES = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "a", "absent.ply", "\0."]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("low_pass"), inner),
    max_leaves=4,
)


@given(VALUES)
def test_any_value_of_any_option_is_taken_or_refused_in_words(value):
    for name in dir(ops):
        for option in inspect.signature(getattr(ops, name)).parameters:
            try:
                chain = sg.Chain([{"operator": name, option: value}])
            except sg.StreamGeoError as error:
                assert str(error)
            else:
                assert repr(chain) == f"Chain({name})"
