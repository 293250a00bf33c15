from functools import cache
from itertools import pairwise

import numpy as np
import pytest
import torch
from reactivex.operators import take
from scipy.spatial import KDTree

import streamgeo as sg
from benchmarks.scoring.motion import drift
from streamgeo import geometry, motion, ops, sim
from streamgeo.kernels import search_tree
from streamgeo.kernels.closest import closest_points
from streamgeo.kernels.dispatch import torch_form
from streamgeo.motion.rigid import se3_exp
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


def test_a_corridor_is_crossed_at_the_last_velocity():
    walls = [((0, side, 0), (99, 1, 3)) for side in (-2, 2)]
    ends = [((0, 0, level), (99, 9, 1)) for level in (-1, 3)]
    corridor = paths.boxes(*walls, *ends, ((-5, 0, 0), (1, 9, 3)))
    path = steady(sim.look_at((0, 0, 1), (1, 0, 1)), (0.6, 0, 0, 0, 0, 0), 14)
    frames = tracked(scans(corridor, path, sim.Lidar(beams=32, columns=512, max_range=8)))
    assert len(frames[2].odometry.blind) == 0
    assert all(len(frame.odometry.blind) == 1 for frame in frames[8:])
    np.testing.assert_allclose(frames[-1].odometry.blind.abs(), [[1, 0, 0, 0, 0, 0]], atol=0.02)
    assert errors(frames, path)[0] < 0.1


@cache
def drive():
    path = steady(IN_TOWN, (1.5, 0, 0, 0, 0, 0.005), 16)
    return scans(town(), path), path


@pytest.mark.parametrize("is_told", [True, False])
def test_dropped_frames_are_bridged(is_told):
    kept = [0, 1, 2, 3, 8, 9, 15]
    frames = [drive()[0][at] for at in kept]
    if not is_told:
        frames = [frame.replace(sequence=0, timestamp_ns=None) for frame in frames]
    assert errors(tracked(frames), drive()[1][kept])[0] < 0.01


@pytest.mark.parametrize("jump", [-3600, -0.1, 0.25, 3600])
def test_a_clock_that_jumps_changes_no_pose(jump):
    frames = [
        frame.replace(timestamp_ns=frame.timestamp_ns + int(jump * 1e9) * (frame.sequence > 2))
        for frame in drive()[0][:6]
    ]
    frames = tracked(frames)
    assert errors(frames, drive()[1][:6])[0] < 0.01
    assert frames[-1].odometry.velocity[0] == pytest.approx(15, abs=0.1)


@pytest.mark.parametrize(
    "points", [[], [[1, 2, 3]], np.zeros((500, 3)), np.ones((500, 3)), np.c_[1:999, 1:999, 1:999]]
)
def test_frames_that_show_nothing_are_lost_and_passed_over(points):
    frames = drive()[0][:6]
    for at in (0, 4):
        frames[at] = sg.Frame(points, sequence=at, sensor=frames[at].sensor)
    frames = tracked(frames)
    assert [frame.odometry.lost for frame in frames] == [True, False, False, False, True, False]
    assert len(frames[4].odometry.blind) == 6 and frames[-1].odometry.restarts == 0
    assert errors(frames[1:], drive()[1][1:6])[0] < 0.02


def test_it_is_lost_elsewhere_and_recovers():
    path = steady(IN_ROOM, (0.1, 0, 0, 0, 0, 0.02), 6)
    frames = tracked(drive()[0][:3] + scans(room(), path))
    assert [frame.odometry.lost for frame in frames] == 3 * [False] + 3 * [True] + 3 * [False]
    assert frames[-1].odometry.restarts == 1
    step = frames[-3].pose.inverse() @ frames[-1].pose
    np.testing.assert_allclose(step, np.linalg.solve(path[-3], path[-1]), atol=0.01)


def test_a_replay_that_loops_begins_a_new_map(tmp_path):
    for scan in drive()[0][::3]:
        sg.write(tmp_path / f"{scan.sequence}.bin", scan)
    frames = list(sg.replay(tmp_path, loop=True).pipe(ops.odometry(), take(9)))
    for earlier, later in pairwise(frames[6:]):
        assert (earlier.pose.inverse() @ later.pose)[0, 3] == pytest.approx(4.5, abs=0.02)
    # Either it found the start on its map again, or it says that the world is another.
    status = frames[6].odometry
    assert (status.lost and status.restarts == 1) or frames[6].pose[:3, 3].norm() < 0.02


@pytest.mark.parametrize("step", [np.zeros(6), (0.005, 0.01, 0, 0, 0, 0)])
def test_a_person_near_the_camera_does_not_take_it_along(step):
    def scene(at):
        person = (1.4 - 0.02 * at, 0.04 * at - 0.5, 0), (0.3, 0.5, 1.8)
        return paths.boxes(*paths.room_boxes(), person)

    path = steady(IN_ROOM, step, 12)
    frames = tracked(scans(scene, path, CAMERA))
    assert errors(frames, path)[0] < (0.03 if any(step) else 1e-12)
    assert frames[-1].odometry.still != any(step)


def test_frames_in_other_coordinates_give_the_same_path():
    mount = se3_exp(np.array([500_000, 5_000_000, 3, 0.3, -1, 2]))
    plain = tracked(drive()[0][:3])[-1]
    moved = tracked(geometry.transform(scan, mount) for scan in drive()[0][:3])[-1]
    back = geometry.transform(moved, np.linalg.inv(mount))
    np.testing.assert_allclose(np.linalg.solve(mount, back.pose), plain.pose, atol=1e-3)
    np.testing.assert_allclose(back.odometry.velocity, plain.odometry.velocity, atol=0.01)
    with pytest.raises(sg.InputError, match="map coordinates"):
        motion.Odometry()(sg.Frame(moved.points))


def test_beams_that_point_too_low_do_not_bend_the_road():
    def lowered(scan):
        x, y, z = scan.points.T
        radius = torch.hypot(x, y)
        up = torch.stack([-x * z / radius, -y * z / radius, radius], dim=1)
        return scan.with_points(scan.points - np.radians(0.2) * up)

    odometry = motion.Odometry()
    frames = [odometry(lowered(scan)) for scan in drive()[0]]
    # Taken at its word, this LiDAR pitches by 0.43 degrees over the drive.
    assert errors(frames, drive()[1])[1] < 0.43 / 5


@pytest.mark.parametrize("form", [closest_points, torch_form(closest_points)])
@pytest.mark.parametrize("count", [1, 17, 5000])
def test_matches_are_the_closest_points(form, count):
    rng = np.random.default_rng(count)
    points, queries = rng.random((count, 3), "f4"), 2 * rng.random((300, 3), "f4")
    given = torch.from_numpy(points), torch.from_numpy(queries)
    found = form(*given, search_tree(given[0]))
    assert found.tolist() == KDTree(points).query(queries)[1].tolist()


@pytest.mark.parametrize(("beams", "elevation"), [(8, (-34, 45)), (16, (-15, 15))])
def test_rings_on_a_floor_and_a_ceiling_do_not_hold_a_sparse_lidar_back(beams, elevation):
    pillars = [((x, y, 0), (2, 3, 4)) for x in (-17, -6, 7, 19) for y in (-9, 11)]
    walls = [((0, y, 0), (80, 1, 4)) for y in (-14, 15)]
    hall = paths.boxes(*[((0, 0, z), (80, 80, 1)) for z in (-1, 4)], *pillars, *walls)
    path = steady(IN_TOWN, (0.8, 0, 0, 0, 0, 0.008), 4)
    lidar = sim.Lidar(beams=beams, elevation=elevation)
    assert errors(tracked(scans(hall, path, lidar)), path)[0] < 0.02


@pytest.mark.parametrize(("beams", "ceiling"), [(16, 2.5), (32, 2.5), (32, 6), (64, 2.5)])
def test_a_bare_floor_and_ceiling_hide_two_slides_and_a_turn(beams, ceiling):
    hall = paths.boxes(*[((0, 0, z), (999, 999, 1)) for z in (-1, ceiling)])
    path = steady(sim.look_at((0, 0, 1), (1, 0, 1)), (0.3, 0, 0, 0, 0, 0), 2)
    status = tracked(scans(hall, path, sim.Lidar(beams=beams, columns=512)))[-1].odometry
    blind = np.linalg.qr(status.blind.T)[0]
    np.testing.assert_allclose((blind**2).sum(axis=1), [1, 1, 0, 0, 0, 1], atol=0.01)


def test_a_real_lidar_of_eight_beams_is_followed_at_speed_and_through_a_loop(data):
    pytest.importorskip("ouster.sdk")
    capture = sg.replay(data / "sensors/lidar/ouster/osf_fw_3.2_10scans.osf", loop=True)
    frames = list(capture.pipe(ops.odometry(), take(11)))
    assert not any(frame.odometry.still for frame in frames)
    # The corners of the buildings shift by this much.
    assert frames[9].pose[0, 3] == pytest.approx(-7.4, abs=0.4)
    assert frames[10].odometry.restarts == 1 or frames[10].pose[:3, 3].norm() < 0.2


def test_rest_is_not_claimed_where_motion_would_not_show():
    path = steady(IN_TOWN, (1, 0, 0, 0, 0, 0), 2)
    status = tracked(scans(paths.boxes(paths.town_boxes()[0]), path))[-1].odometry
    assert len(status.blind) == 3 and not status.still


def test_a_2d_scanner_is_lost():
    flat = [scan.with_points(scan.points * torch.tensor([1, 1, 0])) for scan in drive()[0][:2]]
    assert all(frame.odometry.lost for frame in tracked(flat))


@pytest.mark.parametrize(("bad", "restarts"), [(0, 1), (1, 0)])
def test_one_bad_frame_at_the_start_empties_no_map(bad, restarts):
    frames = drive()[0][:5]
    frames[bad] = scans(room(), [IN_ROOM])[0].replace(sequence=bad, timestamp_ns=None)
    maps = list(map(motion.VoxelMap(0.5), tracked(frames)))
    assert all(map(len, maps))
    assert maps[-1].odometry.restarts == restarts and not maps[-1].odometry.lost


def test_the_jump_of_a_looping_replay_is_neither_rest_nor_motion():
    lap = scans(town(), steady(IN_TOWN, (0.1, 0, 0, 0, 0, 0), 3))
    frames = [
        lap[at % 3].replace(sequence=at, timestamp_ns=None).with_position(at % 3, 3)
        for at in range(4)
    ]
    last = tracked(frames)[-1]
    assert last.pose[:3, 3].norm() < 0.01 and not last.odometry.still
    assert last.odometry.velocity[0] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("factor", [100, 1000])
def test_other_units_are_named(factor):
    for scan in drive()[0][0], scans(room(), [IN_ROOM], CAMERA)[0]:
        with pytest.raises(sg.InputError, match="millimetres or centimetres"):
            motion.Odometry()(scan.with_points(factor * scan.points))


def test_a_real_fixed_camera_stays_exactly_still(data):
    frames = list(sg.replay(data / "sensors/depth/d435_room_fixed").pipe(ops.odometry()))
    assert all(torch.equal(frame.pose, torch.eye(4).double()) for frame in frames)


@pytest.mark.parametrize(
    ("name", "cm", "degrees"),
    # KISS-ICP's errors on the drive; half Open3D's, and Open3D's, on the camera.
    [("drives/kitti_ramp", 7.9, 0.09), ("handheld/kinect_office", 4.15, 1.8)],
)
def test_real_captures_drift_less_than_with_the_peers(data, name, cm, degrees):
    folder = data / "real" / name
    found = np.array([frame.pose.numpy() for frame in sg.replay(folder).pipe(ops.odometry())])
    scores = drift(found, sg.io.read_trajectory(folder / "poses.txt").poses)
    assert scores["cm"] < cm and scores["degrees"] < degrees
