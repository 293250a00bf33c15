import numpy as np
import pytest
import torch

import streamgeo as sg
from streamgeo import geometry, motion, sim
from tests.motion import paths
from tests.motion.paths import CAMERA, IN_ROOM, IN_TOWN, errors, room, scans, steady, town


def tracked(frames):
    return list(map(motion.Odometry(), frames))


@pytest.mark.parametrize(("speed", "turn"), [(0.1, 0), (3.5, 0.01), (-1, 0.25)])
def test_a_lidar_is_followed_from_a_start_at_any_speed(speed, turn, device):
    path = steady(IN_TOWN, (speed, 0, 0, 0, 0, turn), 6)
    frames = tracked(scan.to(device) for scan in scans(town(), path))
    metres, degrees = errors(frames, path)
    assert metres < 0.01 and degrees < 0.05
    assert torch.equal(frames[0].pose, torch.eye(4).double())
    status = frames[-1].odometry
    assert not status.lost and not status.still and len(status.blind) == 0
    np.testing.assert_allclose(status.velocity, [10 * speed, 0, 0, 0, 0, 10 * turn], atol=0.05)


def test_scans_with_times_are_deskewed():
    step = np.array([1.5, 0, 0, 0, 0, 0.05])
    path = steady(IN_TOWN, step, 6)
    instant = scans(town(), path)
    skewed = [paths.skewed(scan, 10 * step) for scan in instant]
    frames = tracked(skewed)
    metres, degrees = errors(frames, path)
    assert metres < 0.03 and degrees < 0.1
    assert (skewed[-1].points - instant[-1].points).norm(dim=1).mean() > 0.7
    assert (frames[-1].points - instant[-1].points).norm(dim=1).mean() < 0.01
    assert frames[-1].info["deskewed"] and "deskewed" not in frames[0].info


@pytest.mark.parametrize(
    "prepare",
    [
        lambda frame: frame.replace(timestamp_ns=None),
        lambda frame: geometry.voxel_downsample(frame, 0.04),
        lambda frame: frame.select(frame.index % CAMERA.width > 50),
    ],
)
def test_a_hand_held_camera_is_followed(prepare):
    path = steady(IN_ROOM, (0.01, 0.01, 0.003, 0.01, 0, -0.02), 8)
    metres, degrees = errors(tracked(map(prepare, scans(room(), path, CAMERA))), path)
    # The walls are 3 m off, where this camera's noise is 2 cm.
    assert metres < 0.02 and degrees < 0.4


def test_a_bare_wall_hides_two_slides_and_a_roll():
    path = steady(sim.look_at((2, 0, 1.5), (3, 0, 1.5)), (0.02, 0.01, 0, 0, 0, 0), 4)
    last = tracked(scans(paths.boxes(((4, 0, -9), (1, 30, 30))), path, CAMERA))[-1]
    assert isinstance(last.odometry, sg.OdometryStatus)
    blind = np.linalg.qr(last.odometry.blind.T)[0]
    np.testing.assert_allclose((blind**2).sum(axis=1), [1, 1, 0, 0, 0, 1], atol=0.01)
    np.testing.assert_allclose(last.pose[:3, 3], [0, 0, 0.06], atol=0.003)
