import copy

import numpy as np
import pytest
import torch

import streamgeo as sg
from streamgeo import graph


def test_rows_that_are_not_finite_leave_with_their_attributes():
    points = [[0, 0, 0], [np.nan, 1, 1], [2, 2, 2], [3, np.inf, 3]]
    frame = sg.Frame(points, attrs={"ring": np.array([5, 6, 7, 8], np.uint16)})
    assert frame.points.tolist() == [[0, 0, 0], [2, 2, 2]]
    assert frame.attrs["ring"].tolist() == [5, 7]
    assert frame.index.tolist() == [0, 2]


@pytest.mark.parametrize("make", [np.ones, torch.ones])
def test_a_frame_owns_its_memory_and_cannot_be_changed(make):
    points, intensity = make((4, 3)), make(4)
    frame = sg.Frame(points, attrs={"intensity": intensity})
    points[:], intensity[:] = 9, 9
    assert frame.points.sum() == 12 and frame.attrs["intensity"].sum() == 4
    with pytest.raises(AttributeError):
        frame.sequence = 1
    with pytest.raises(TypeError):
        frame.attrs["other"] = intensity


@pytest.mark.parametrize(
    ("given", "kept"),
    [("<f4", torch.float32), (">f8", torch.float64), ("f2", torch.float32), ("i4", torch.float64)],
)
def test_precision_is_never_lost(given, kept):
    points = np.arange(12).reshape(4, 3).astype(given)[::-1]
    frame = sg.Frame(points)
    assert frame.points.dtype == kept
    assert frame.points.tolist() == points.tolist()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: sg.Frame(np.zeros((3, 5))), r"\(N, 3\), not \(3, 5\)"),
        (lambda: sg.Frame([[1, 2, 3], [4, 5]]), "rectangular"),
        (lambda: sg.Frame("scan.ply"), "array of numbers"),
        (lambda: sg.Frame([[0, 0, 3e38]]), "set them to NaN"),
        (lambda: sg.Frame(np.zeros((2, 3)), attrs={"ring": [1]}), "ring.*2 points"),
        (lambda: sg.Frame(np.zeros((2, 3)), attrs={"normals": [1, 2]}), "normals"),
        (lambda: sg.Frame(np.zeros((2, 3))).select([2]), "from 0 to 1"),
        (lambda: sg.Frame(np.zeros((2, 3))).select([True]), "mask of 2"),
        (lambda: sg.Mesh(np.zeros((3, 3)), [[1, 2, 3]]), "Number them from 0"),
        (lambda: sg.Sensor(up=(0, 0, 0)), "direction"),
    ],
)
def test_bad_input_is_named(make, cause):
    with pytest.raises(sg.StreamGeoError, match=cause) as raised:
        make()
    assert isinstance(raised.value, ValueError)


def test_moving_or_removing_points_drops_what_no_longer_holds():
    frame = graph.learn_metric(sg.Frame(torch.rand(50, 3), attrs={"labels": torch.arange(50)}))
    fewer, moved = frame.select(torch.arange(50) % 2 == 0), frame.with_points(frame.points * 2)
    assert fewer.graph is None and moved.graph is None
    assert fewer.metric is frame.metric and moved.metric is frame.metric
    assert fewer.attrs["labels"].tolist() == fewer.index.tolist() == list(range(0, 50, 2))
    assert "normals" in fewer.attrs and "normals" not in moved.attrs


def test_a_copy_is_whole():
    frame = graph.learn_metric(sg.Frame(torch.rand(50, 3), sequence=4, info={"a": 1}))
    twin = copy.deepcopy(frame)
    assert torch.equal(twin.graph.weights, frame.graph.weights)
    assert (twin.sequence, twin.info, twin.sensor) == (4, {"a": 1}, frame.sensor)


def test_up_is_minus_y_for_a_depth_camera():
    assert sg.Sensor().up.tolist() == [0, 0, 1]
    assert sg.Sensor(kind="depth").up.tolist() == [0, -1, 0]


def test_a_number_too_long_for_a_float_is_refused():
    with pytest.raises(sg.InputError, match="size"):
        sg.geometry.voxel_downsample(np.eye(3), 10**400)


def test_a_matrix_may_be_rounded_but_not_flat():
    rounded = np.diag([1, 1, 1, 1 - 6e-8])
    assert sg.geometry.transform(np.eye(3), rounded).points.equal(torch.eye(3).double())
    with pytest.raises(sg.InputError, match="flattens"):
        sg.geometry.transform(np.eye(3), np.diag([1, 1, 1e-20, 1]))


def test_an_image_mask_selects_by_pixel():
    depth = np.full((4, 6), 1000, np.uint16)
    depth[0, :2] = 0
    mask = np.zeros((4, 6), bool)
    mask[:2, 1:3] = True
    frame = sg.from_depth(depth, (5, 5, 3, 2))
    assert frame.grid == (4, 6)
    assert frame.select(mask).index.tolist() == [2, 7, 8]
    assert frame.select(mask.astype(np.uint8) * 255).index.tolist() == [2, 7, 8]
    assert len(sg.Frame(np.ones((300, 3))).select(np.arange(300).astype(np.uint8) % 2)) == 150
    with pytest.raises(sg.InputError, match="4 rows of 6"):
        frame.select(mask.T)


def test_a_pose_stays_true_through_transform():
    rng = np.random.default_rng(0)
    pose, matrix = np.eye(4), np.eye(4)
    pose[:3], matrix[:3] = rng.normal(size=(2, 3, 4))
    frame = sg.Frame(rng.random((9, 3))).replace(pose=torch.from_numpy(pose))
    moved = sg.geometry.transform(frame, matrix)
    before, after = (f.points @ f.pose[:3, :3].T + f.pose[:3, 3] for f in (frame, moved))
    assert torch.allclose(before, after)
