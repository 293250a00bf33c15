from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

import streamgeo as sg
from streamgeo import geometry, sim
from streamgeo.geometry.flying_pixels import find_flying_pixels
from streamgeo.geometry.outliers import find_outliers

CAMERA = sg.Intrinsics(width=160, height=120, fx=150, fy=140, cx=80, cy=58)
LENS = replace(CAMERA, distortion="brown_conrady", coefficients=(0.2, -0.05, 0.004, 0.003, 0))


def slope():
    depth = (1 / np.linspace(0.4, 1, 160) + np.zeros((120, 1))).astype(np.float32)
    depth[10:30, 50:70] = 0
    return depth


def test_an_image_comes_back(device):
    steps = np.random.default_rng(0).integers(0, 4, (120, 160)).astype(np.uint16) * 700
    found = sg.to_depth(sg.from_depth(steps, CAMERA, device=device))
    assert found.dtype == torch.float32
    np.testing.assert_allclose(found.cpu(), steps / 1000, rtol=1e-6)


@pytest.mark.parametrize("camera", [CAMERA, LENS])
def test_the_camera_follows_a_transform_and_needs_no_index(camera):
    matrix = np.eye(4)
    matrix[:3] = np.c_[1000 * Rotation.from_rotvec([1, 2, 0.5]).as_matrix(), [5e7, 4e6, 10]]
    frame = geometry.transform(sg.from_depth(slope(), camera), matrix)
    np.testing.assert_allclose(sg.to_depth(frame), slope(), rtol=1e-5)
    unnumbered = sg.Frame(frame.points, index=0 * frame.index - 1, sensor=frame.sensor)
    np.testing.assert_allclose(sg.to_depth(unnumbered), slope(), rtol=1e-5)


def test_voxels_show_where_their_means_are():
    frame = geometry.voxel_downsample(sg.from_depth(slope(), CAMERA), 0.1)
    image = sg.to_depth(frame).numpy()
    seen = (image > 0) & (slope() > 0)
    assert seen.sum() > 0.9 * len(frame)
    np.testing.assert_allclose(image[seen], slope()[seen], rtol=0.011)


@pytest.mark.parametrize("camera", [CAMERA, LENS])
def test_the_nearest_point_shows_and_those_out_of_view_do_not(camera):
    points = [[0, 0, 3], [0, 0, 2], [0, 0, -1], [0, 0, 0], [9, 0, 1], [0, -9, 1]]
    sensor = sg.Sensor(kind="depth", intrinsics=camera)
    image = sg.to_depth(sg.Frame(points, sensor=sensor))
    assert image[58, 80] == 2 and image.count_nonzero() == 1
    assert not sg.to_depth(sg.Frame([], sensor=sensor)).any()


def test_a_cloud_has_no_image():
    with pytest.raises(sg.InputError, match="camera"):
        sg.to_depth(sg.Frame([[0, 0, 1]]))


@pytest.mark.parametrize("blur", [0.6, 2])
def test_the_ramp_around_a_box_goes_and_both_surfaces_stay(device, blur):
    true = np.full((120, 160), 0.5)
    true[30:90, 50:110] = 1
    ramped = ndimage.gaussian_filter(true, blur)
    noise = np.random.default_rng(0).normal(0, 0.001, true.shape)
    frame = sg.from_depth(1 / (ramped + noise), CAMERA, device=device)
    removed = sg.to_depth(geometry.remove_outliers(frame)).cpu().numpy() == 0
    assert removed[(ramped > 0.55) & (ramped < 0.95)].mean() > 0.95
    assert removed[abs(ramped - true) < 0.003].mean() < 0.005


def test_a_floor_at_a_grazing_angle_has_no_flying_pixels():

    # From 10 cm above it, out to 88 degrees.
    inverse = (np.arange(120)[:, None] - 58.0).clip(0) / 140 / 0.1 + np.zeros(160)
    depth = 1 / (inverse + np.random.default_rng(0).normal(0, 0.002, inverse.shape))
    assert not find_flying_pixels(sg.from_depth(depth * (inverse > 0.3), CAMERA)).any()
    assert len(geometry.remove_outliers(sg.from_depth(0 * depth, CAMERA))) == 0


def test_a_simulated_cameras_flying_pixels_go():
    frame = sim.DepthCamera().scan(sim.scene("room", seed=7), truth=True)
    true, removed = frame.attrs["true_points"][:, 2], find_outliers(frame)
    error = (1 / frame.points[:, 2] - 1 / true).abs()
    assert removed[error > 15 * error.median()].float().mean() > 0.85
    assert removed[error < 4 * error.median()].float().mean() < 0.005


def test_an_image_given_as_an_option_is_pointed_to_attrs():
    with pytest.raises(sg.InputError, match=r"attrs=\{'colors': image\}"):
        sg.from_depth(np.ones((2, 2), "u2"), (1, 1, 0, 0), colors=np.ones((2, 2, 3)))
