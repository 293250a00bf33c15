from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import streamgeo as sg
from streamgeo import geometry, graph, kernels
from tests.kernels.test_neighbors import assert_exact

PINHOLE = sg.Intrinsics(width=61, height=37, fx=40, fy=55, cx=20, cy=19)
LENS = replace(PINHOLE, distortion="brown_conrady", coefficients=(0.1, -0.02, 0.004, 0.003, 0))


def rough_frame(camera=PINHOLE, seed=0):
    """A steep floor with a block, holes, and specks that no window can settle."""
    rng = np.random.default_rng(seed)
    depth = 1 / np.linspace(0.2, 1.5, 37)[:, None] + rng.normal(0, 0.01, (37, 61))
    depth[5:20, 30:45] = 0.5
    depth[rng.random(depth.shape) < 0.1] = 0
    depth[rng.random(depth.shape) < 0.01] = 20
    return sg.from_depth(depth, camera)


def search(frame, k):
    sensor = frame.sensor
    return kernels.search_image(frame.points, k, frame.index, sensor.intrinsics, sensor.pose)


def check(found, frame, k):
    assert_exact(found, frame.points, frame.points, k, torch.arange(len(frame)))


@pytest.mark.parametrize("camera", [PINHOLE, LENS])
@pytest.mark.parametrize("k", [1, 16, 40])
def test_equal_to_brute_force(camera, k):
    frame = rough_frame(camera, seed=k)
    check(search(frame, k), frame, k)


def test_after_cropping_turning_scaling_and_leaving_the_rays():
    frame = geometry.crop(rough_frame(), max_range=3)
    jitter = torch.rand(len(frame), 3, generator=torch.Generator().manual_seed(0)) - 0.5
    frame = frame.with_points(frame.points + 0.012 * jitter * frame.points[:, 2:])
    matrix = np.eye(4)
    matrix[:3] = np.c_[0.3 * Rotation.from_rotvec([1, 2, 0.5]).as_matrix(), [4, -2, 1]]
    frame = geometry.transform(frame, matrix)
    check(search(frame, 16), frame, 16)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda frame: frame.with_points(frame.points.flip(0)),
        lambda frame: frame.with_points(-frame.points),
        lambda frame: frame.select(torch.arange(len(frame)).repeat(2)),
        lambda frame: frame.replace(index=frame.index + 500),
        lambda frame: geometry.transform(frame, np.diag([1, 0.2, 1, 1])),
        lambda frame: geometry.voxel_downsample(frame, 0.1),
    ],
)
def test_pixels_that_mislead_are_not_used(spoil):
    frame = spoil(rough_frame())
    assert search(frame, 16) is None
    found = graph.knn_graph(frame)
    check((found.indices, found.distances), frame, 16)


@pytest.mark.parametrize("path", ["sensors/depth/d435_room_fixed", "real/handheld/realsense"])
def test_real_frames_match_the_tree(data, path):
    frame = next(sg.iterate(sg.replay(data / path, device="cpu")))
    assert torch.equal(search(frame, 16)[1], kernels.nearest_neighbors(frame.points, 16)[1])
