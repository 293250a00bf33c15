"""Voxels, sampling and outliers."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import streamgeo as sg
from streamgeo import geometry
from tests.clouds import noisy, sheet, sphere


@pytest.mark.parametrize("dtype", ["u1", "i4", "u4", "i8", "f4"])
def test_labels_are_voted_on_and_measures_averaged(device, dtype):
    attrs = {
        "labels": np.array([1, 9, 9, 3, 4], dtype),
        "colors": np.array([[0] * 3, [255] * 3, [255] * 3, [10] * 3, [20] * 3], np.uint8),
        "intensity": np.array([1, 2, 6, 5, 7], np.uint16),
        "normals": np.array([[0, 0, 1], [0, 0, -1], [0, 0, 1], [1, 0, 0], [0, 1, 0]], "f4"),
    }
    points = [[0.1, 0, 0], [0.2, 0, 0], [0.6, 0, 0], [-0.5, 0, 0], [-0.1, 0, 0]]
    frame = sg.Frame(points, attrs, index=[10, 11, 12, 13, 14]).to(device)
    thin = geometry.voxel_downsample(frame, 1.0).to("cpu")
    np.testing.assert_allclose(thin.points[:, 0], [0.3, -0.3])
    assert thin.attrs["labels"].tolist() == [9, 3]
    assert thin.attrs["colors"][:, 0].tolist() == [170, 15]
    assert thin.attrs["intensity"].tolist() == [3, 6]
    np.testing.assert_allclose(thin.attrs["normals"], [[0, 0, 1], [0.5**0.5, 0.5**0.5, 0]], 1e-6)
    assert thin.index.tolist() == [10, 13]
    assert [v.dtype for v in thin.attrs.values()] == [v.dtype for v in frame.attrs.values()]


@given(seed=st.integers(0, 999), size=st.floats(0.05, 3), far=st.sampled_from([0, 1e4, 1e12]))
def test_voxels_match_a_dictionary_at_any_extent(seed, size, far):
    random = np.random.default_rng(seed)
    points, labels = random.normal(size=(300, 3)), random.integers(-2, 2, 300) * 2**60
    points[::3] += far
    members = {}
    for row, cell in enumerate(np.floor(points / size)):
        members.setdefault(tuple(cell), []).append(row)
    thin = geometry.voxel_downsample(sg.Frame(points, {"labels": labels}), size)
    means = [points[rows].mean(axis=0) for rows in members.values()]
    np.testing.assert_allclose(thin.points, means, rtol=1e-13, atol=1e-13)
    votes = [labels[rows].tolist() for rows in members.values()]
    assert thin.attrs["labels"].tolist() == [max(vote, key=vote.count) for vote in votes]


@pytest.mark.parametrize("method", ["farthest", "random"])
def test_samples_are_distinct_repeatable_and_keep_attributes(device, method):
    frame = sg.Frame(sphere(500), {"labels": np.arange(500)}).to(device)
    some = geometry.sample(frame, 60, method=method)
    assert len(some.index.unique()) == 60
    assert torch.equal(some.attrs["labels"], some.index)
    assert torch.equal(some.points, frame.points[some.index])
    assert torch.equal(some.index, geometry.sample(frame, 60, method=method).index)
    assert len(geometry.sample(frame, 501, method=method)) == 500


def test_strays_go_and_surfaces_stay(device):
    surface = noisy(sphere(20_000), 0.003)
    strays = np.random.default_rng(1).uniform(-2, 2, (400, 3))
    strays = strays[np.abs(np.linalg.norm(strays, axis=1) - 1) > 0.1]
    kept = geometry.remove_outliers(sg.Frame(np.vstack([surface, strays])).to(device)).index
    assert (kept < 20_000).sum() >= 19_980
    assert (kept >= 20_000).sum() <= 0.02 * len(strays)


def test_a_sparse_wall_is_no_outlier_beside_a_dense_object():
    wall = sheet(30, spacing=0.2) + np.array([0, 0, 5])
    frame = sg.Frame(np.vstack([sphere(20_000), noisy(wall, 0.005)]))
    assert len(geometry.remove_outliers(frame)) >= len(frame) - 5


def test_the_far_field_of_a_real_scan_stays(data):
    scan = sg.read(data / "sensors/lidar/kitti_sequence/000000.bin")
    kept = geometry.remove_outliers(scan)
    far = [(frame.points.norm(dim=1) > 30).sum() for frame in (scan, kept)]
    assert 0.95 * len(scan) < len(kept) < len(scan)
    assert far[1] > 0.85 * far[0]


def test_a_voxel_passes_over_missing_values():
    points = [[0.1, 0, 0], [0.2, 0, 0], [0.3, 0, 0], [5, 0, 0]]
    normals = [[np.nan] * 3, [0, 0, 1], [0, 0, 1], [1, 0, 0]]
    attrs = {"heat": [np.nan, 1, 3, np.nan], "normals": normals, "category": [1.0, 9, 9, 2]}
    thinned = geometry.voxel_downsample(sg.Frame(points, attrs), 1).attrs
    np.testing.assert_array_equal(thinned["heat"], [2, np.nan])
    assert thinned["normals"].tolist() == [[0, 0, 1], [1, 0, 0]]
    assert thinned["category"].tolist() == [9, 2]


@pytest.mark.parametrize("dtype", [np.int8, np.uint16])
def test_a_voxel_makes_whole_number_normals_unit(dtype):
    frame = sg.Frame(np.zeros((2, 3)), {"normals": np.array([[0, 0, 127]] * 2, dtype)})
    assert geometry.voxel_downsample(frame, 1).attrs["normals"].tolist() == [[0, 0, 1]]
