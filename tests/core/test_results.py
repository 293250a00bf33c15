import copy
import pickle
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pytest
import reactivex
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import streamgeo as sg
from streamgeo import geometry, graph, ops, sim
from streamgeo.core import results
from tests.io.helpers import save


class Extent(NamedTuple):
    low: float
    high: torch.Tensor


@dataclass(frozen=True)
class Landmark:
    place: np.ndarray
    score: torch.Tensor
    names: tuple[str, ...]
    extent: Extent | None


def move(mark, matrix):
    return replace(mark, place=matrix[:3, :3] @ mark.place + matrix[:3, 3])


LANDMARK = sg.Result("landmark", Landmark, sg.Depends.COORDINATES, transform=move)
GLARE = sg.Result("glare", float, sg.Depends.WHOLE_FRAME, attrs=("intensity",), in_info=True)
MARK = Landmark(np.array([1.0, 2, 3]), torch.tensor(0.5), ("a", "b"), Extent(1.0, torch.ones(2)))


def through(frames, *chain):
    return list(sg.iterate(reactivex.from_iterable(frames).pipe(*chain)))


def shifted(z):
    matrix = np.eye(4)
    matrix[2, 3] = z
    return matrix


@pytest.fixture(scope="module")
def scan():
    return sim.Lidar(beams=16, columns=256).scan(sim.scene("street", seed=1))


@given(st.integers(0, 1000), st.booleans())
def test_the_plane_follows_its_points(seed, stretched):
    random = np.random.default_rng(seed)
    floor = random.random((500, 3)) * (4, 4, 0) - (0, 0, 1)
    rest = geometry.remove_plane(np.concatenate([floor, random.random((50, 3))]))
    matrix = shifted(10)
    scales = random.uniform(0.5, 2, 3 if stretched else 1)
    matrix[:3, :3] = Rotation.random(rng=random).as_matrix() * scales
    moved = geometry.transform(rest, matrix)
    *normal, offset = moved.info["plane"]
    assert geometry.transform(floor, matrix).points.numpy() @ normal == pytest.approx(-offset)
    assert np.linalg.norm(normal) == pytest.approx(1)
    assert moved.sensor.viewpoint @ normal + offset > 0
    thickness = None if stretched else pytest.approx(rest.info["plane_distance"] * scales[0])
    assert moved.info.get("plane_distance") == thickness


def test_the_metric_still_weighs_the_graph_after_denoising(scan):
    [frame] = through([scan], ops.learn_metric(), ops.denoise())
    wanted = graph.with_metric(frame, frame.metric).graph.weights
    for again in (graph.with_graph(frame), geometry.with_normals(frame)):
        assert torch.allclose(again.graph.weights, wanted, atol=1e-6)
    assert graph.regularizer(frame) == pytest.approx(graph.regularizer(frame, frame.metric))


def test_a_weighted_graph_is_plain_data(scan):
    frame = graph.learn_metric(scan)
    assert torch.equal(pickle.loads(pickle.dumps(frame)).graph.weights, frame.graph.weights)
    assert frame.to("meta").graph.features.normals.device.type == "meta"


def test_objects_do_not_carry_their_frames_results(scan):
    chain = ops.denoise(), ops.remove_plane(), ops.spectrum(k=6), ops.split_objects()
    [frame] = through([scan], *chain)
    assert {"noise", "moved", "plane", "spectrum"} <= frame.info.keys()
    assert {"noise", "moved", "plane", "spectrum"} & frame.objects[0].info.keys() == {"plane"}


def test_new_object_numbers_drop_old_predictions(scan):
    [frame] = through([scan], ops.remove_plane(), ops.split_objects(), ops.classify("objects"))
    renumbered = frame.with_attrs(object=torch.arange(len(frame)) % 99)
    assert all(thing.prediction is None for thing in renumbered.objects)
    assert frame.with_attrs(other=frame.index).object_predictions is frame.object_predictions


def test_what_describes_the_points_goes_with_them(scan):
    [frame] = through([scan], ops.spectrum(k=6), ops.knn_graph())
    for changed in (
        frame.select([0, 1]),
        frame.with_points(frame.points * 2),
        frame.replace(points=frame.points * 2),
        geometry.transform(frame, np.diag([2, 2, 2, 1])),
    ):
        assert changed.graph is None and "spectrum" not in changed.info
    lifted = geometry.transform(frame, shifted(5))
    assert lifted.graph is frame.graph and lifted.info["spectrum"] == frame.info["spectrum"]


def test_a_users_own_info_is_never_dropped(scan):
    frame = scan.with_info(spectrum="visible", noise=3.0).with_result(GLARE, 0.5)
    frame = frame.with_info(glare="low").with_attrs(intensity=frame.index)
    moved = geometry.transform(frame.select([0, 1]), np.diag([2, 2, 2, 1]))
    assert (moved.info["spectrum"], moved.info["noise"], moved.info["glare"]) == (
        "visible",
        3,
        "low",
    )


def test_transform_drops_the_crs(scan):
    assert "crs_wkt" not in geometry.transform(scan.with_info(crs_wkt="x"), shifted(1)).info


def test_a_declared_result_follows_its_rules(scan):
    frame = scan.with_result(LANDMARK, MARK).with_result(GLARE, 0.5)
    assert frame.info["glare"] == frame.result(GLARE) == 0.5
    assert geometry.transform(frame, shifted(1)).result(LANDMARK).place.tolist() == [1, 2, 4]
    assert copy.deepcopy(frame).result(GLARE) == 0.5
    dimmed = frame.with_attrs(intensity=frame.attrs["intensity"] / 2)
    assert dimmed.result(GLARE) is None and "glare" not in dimmed.info
    [thing] = frame.with_attrs(object=torch.zeros(len(frame))).objects
    assert thing.result(GLARE) is None and thing.result(LANDMARK) is MARK


def test_recordings_and_results_files_pick_a_result_up(scan, tmp_path, monkeypatch):
    frame = geometry.remove_plane(scan).with_result(LANDMARK, MARK).with_result(GLARE, 0.5)
    path = save(tmp_path / "a.zarr", [frame])
    back = geometry.transform(sg.Recording(path)[0], shifted(1))
    mark = back.result(LANDMARK)
    assert (mark.place.tolist(), mark.score.shape, mark.names) == ([1, 2, 4], (), ("a", "b"))
    assert mark.extent.high.tolist() == [1, 1] and back.result(GLARE) == 0.5
    assert back.info["plane"] == geometry.transform(frame, shifted(1)).info["plane"]
    row = sg.io.result(frame)
    assert row["landmark"]["place"] == [1, 2, 3] and row["info"]["glare"] == 0.5

    # A program that has not declared it keeps it whole, and never lets it go stale.
    monkeypatch.delitem(results.DECLARED, "landmark")
    unknown = sg.Recording(save(tmp_path / "b.zarr", sg.Recording(path)))[0]
    assert unknown.result(LANDMARK)["place"].tolist() == [1, 2, 3]
    assert geometry.transform(unknown, shifted(1)).result(LANDMARK) is None


def test_a_plane_in_a_released_record_becomes_a_result():
    from streamgeo.io.recording import records

    arrays = []
    frame = sg.Frame(np.eye(3), info={"plane": [0.0, 0, 1, 2], "noise": "loud"})
    record = records.encode_record(frame, lambda _, values: arrays.append(values) or {"at": 0})
    del record["results"]
    moved = geometry.transform(records.decode_record(record, lambda _: arrays[0]), shifted(1))
    assert dict(moved.info) == {"plane": [0, 0, 1, 1], "noise": "loud"}


def test_bad_declarations_and_values_are_refused(scan):
    with pytest.raises(sg.InputError, match="another name"):
        sg.Result("graph", float, sg.Depends.POINTS)
    with pytest.raises(sg.InputError, match="depends_on"):
        sg.Result("drift", float, "points")
    with pytest.raises(sg.InputError, match="COORDINATES"):
        sg.Result("drift", float, sg.Depends.POINTS, transform=move)
    with pytest.raises(sg.InputError, match="glare must be"):
        scan.with_result(GLARE, "bright")


def test_a_result_that_can_move_follows_a_change_of_unit_and_is_read_by_name():
    depends_on = sg.Depends.POINTS | sg.Depends.COORDINATES
    frame, millimetres = sg.Frame(np.eye(3)), np.diag([1e3, 1e3, 1e3, 1])
    shift = sg.Result(
        "shift", torch.Tensor, depends_on, transform=lambda v, m: v.new_tensor(m[:3, :3]) @ v
    )
    scaled = sg.geometry.transform(frame.with_result(shift, torch.ones(3)), millimetres)
    assert scaled.result("shift").tolist() == [1000] * 3
    assert scaled.select([0]).result("shift") is None
    wrong = sg.Result("wrong", torch.Tensor, depends_on, transform=lambda v, m: m)
    with pytest.raises(sg.InputError, match="must return a Tensor"):
        sg.geometry.transform(frame.with_result(wrong, torch.ones(3)), millimetres)
