import json

import numpy as np
import pytest
import reactivex
import torch
from reactivex.operators import skip, take
from scipy.spatial.transform import Rotation

import streamgeo as sg
from streamgeo import batch, ops
from streamgeo.cli.entry import execute
from streamgeo.kernels.dispatch import torch_form
from streamgeo.kernels.placement import blended_map
from tests.motion import paths

START_NS = 1_700_000_000 * 10**9
TIMES_NS = START_NS + np.arange(-1, 4) * 50_000_000


def pose_at(time_ns):
    """Driving at 20 m/s while turning at 1 rad/s, far out in map coordinates."""
    seconds = (time_ns - START_NS) / 1e9
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_rotvec(np.array([0, 0.6, 0.8]) * (0.3 + seconds)).as_matrix()
    pose[:3, 3] = [500_000 + 20 * seconds, 5_000_000, 0]
    return pose


def through(frames, *operators):
    return list(sg.iterate(reactivex.from_iterable(frames).pipe(*operators)))


def deskewed(frame, *arguments, **options):
    return through([frame], ops.deskew(*arguments, **options))[0]


def scan(times):
    return sg.Frame(np.ones((len(times), 3)), {"time": times}, timestamp_ns=START_NS, clock="ptp")


@pytest.mark.parametrize("from_frame", [False, True])
@pytest.mark.parametrize("sampled", [False, True])
def test_a_scan_taken_on_the_move_comes_back_as_seen_from_its_start(sampled, from_frame, device):
    rng = np.random.default_rng(0)
    truth, times = rng.uniform(-50, 50, (500, 3)), rng.uniform(0, 0.1, 500)
    back = np.stack(
        [np.linalg.solve(pose_at(START_NS + int(t * 1e9)), pose_at(START_NS)) for t in times]
    )
    seen = np.einsum("nij,nj->ni", back[:, :3, :3], truth) + back[:, :3, 3]
    attrs = {"time": np.float32(times), "normals": np.float32(back[:, :3, 0])}
    frame = sg.Frame(np.float32(seen), attrs, timestamp_ns=START_NS, clock="ptp").to(device)
    given = {"poses": list(map(pose_at, TIMES_NS)), "times_ns": TIMES_NS}
    given = given if sampled else {"poses": pose_at}
    steps = [ops.poses(**given), ops.deskew()] if from_frame else [ops.deskew(**given)]
    [result] = through([frame], *steps, ops.deskew(pose_at))
    assert np.abs(seen - truth).max() > 3
    np.testing.assert_allclose(result.points.cpu(), truth, atol=2e-4)
    np.testing.assert_allclose(result.attrs["normals"].cpu(), 500 * [[1, 0, 0]], atol=1e-5)


def test_empty_and_instantaneous_scans_pass():
    assert len(deskewed(sg.Frame([]), pose_at)) == 0
    np.testing.assert_allclose(deskewed(scan([0.0, 0.0]), pose_at).points, 1, atol=1e-8)


def test_what_cannot_be_deskewed_is_named():
    poses = [pose_at(time) for time in TIMES_NS]
    with pytest.raises(sg.InputError, match="span every scan"):
        deskewed(scan([0, 0.3]), poses, times_ns=TIMES_NS)
    with pytest.raises(sg.InputError, match="lacks"):
        deskewed(sg.Frame([[1, 2, 3]]), pose_at)
    with pytest.raises(sg.InputError, match="seconds after"):
        deskewed(scan([0, 1e8]), pose_at)
    with pytest.raises(sg.InputError, match="times_ns"):
        ops.deskew(poses)
    with pytest.raises(sg.InputError, match="whole numbers"):
        ops.deskew(poses, times_ns=TIMES_NS / 1e9)
    with pytest.raises(sg.InputError, match="rise"):
        ops.deskew(poses, times_ns=TIMES_NS[::-1])
    with pytest.raises(sg.InputError, match="rigid"):
        ops.deskew(np.transpose(poses, (0, 2, 1)), times_ns=TIMES_NS)


def test_both_forms_blend_matrices_alike():
    points, places = torch.randn(99, 3), 4 * torch.rand(99)
    matrices = np.random.default_rng(0).normal(size=(5, 4, 4))
    expected = torch_form(blended_map)(points, places, matrices)
    torch.testing.assert_close(blended_map(points, places, matrices), expected)


def test_one_pose_a_frame_deskews_at_the_last_velocity():
    step = np.array([1.5, 0, 0, 0, 0, 0.05])
    path = paths.steady(paths.IN_TOWN, step, 2)
    instant = paths.scans(paths.town(), path)
    skewed = [paths.skewed(scan, 10 * step) for scan in instant]
    first, second = through(skewed, ops.poses(path), ops.to_world(), ops.deskew())
    assert "deskewed" not in first.info and second.sensor.coordinate_frame == "world"
    assert torch.equal(second.pose, torch.eye(4).double())
    expected = instant[1].points.numpy() @ path[1, :3, :3].T + path[1, :3, 3]
    np.testing.assert_allclose(second.points, expected, atol=3e-3)


POSES = np.array([pose_at(time) for time in TIMES_NS])
FRAMES = [sg.Frame([[1, 2, 3]], timestamp_ns=int(time), clock="ptp") for time in TIMES_NS]
MOUNT = np.array([[0.0, -1, 0, 1], [1, 0, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1]])


def poses_of(frames):
    return np.array([frame.pose.numpy() for frame in frames])


@pytest.mark.parametrize(
    "given",
    [
        {"poses": POSES},
        {"poses": POSES[:, :3].tolist()},
        {"poses": list(torch.tensor(POSES))},
        {"poses": torch.tensor(POSES[::2]), "times_ns": TIMES_NS[::2]},
        {"poses": pose_at},
    ],
)
def test_poses_come_in_any_form(given):
    operator = ops.poses(**given, extrinsics=MOUNT)
    for _ in range(2):
        np.testing.assert_allclose(
            poses_of(through(FRAMES, operator)), POSES @ MOUNT, rtol=0, atol=1e-7
        )


@pytest.mark.parametrize("name", ["path.tum", "path.kitti"])
def test_a_saved_trajectory_reads_back_wherever_the_points_are_moved(name, tmp_path):
    mounted, file = ops.transform(MOUNT), tmp_path / name
    saved = through(FRAMES, mounted, ops.poses(POSES), ops.save_trajectory(file))
    for chain in (mounted, ops.poses(file)), (ops.poses(file), mounted):
        np.testing.assert_allclose(poses_of(through(FRAMES, *chain)), poses_of(saved), atol=1e-7)


@pytest.mark.parametrize("times_ns", [None, TIMES_NS])
def test_a_cameras_poses_are_refused_for_a_lidar(times_ns):
    path = paths.steady(np.eye(4), (0, 0, 1, 0, 0.02, 0), len(FRAMES))
    with pytest.raises(sg.InputError, match=r"camera's poses.*calib\.txt.*extrinsics="):
        through(FRAMES, ops.poses(path, times_ns=times_ns))
    assert through(FRAMES, ops.poses(path, times_ns=times_ns, extrinsics=np.eye(4)))
    camera = [frame.replace(sensor=sg.Sensor(kind="depth")) for frame in FRAMES]
    assert through(camera, ops.poses(path, times_ns=times_ns))
    drone = paths.steady(np.eye(4), (0, 0, 1, 0, 0, 0.02), len(FRAMES))
    assert through(FRAMES, ops.poses(drone, times_ns=times_ns))


def test_another_clock_is_shown_in_seconds():
    with pytest.raises(sg.InputError, match=r"from 2\.000 s to 3\.000 s, .* one at 7\.500 s"):
        frame = sg.Frame([[1, 2, 3]], timestamp_ns=7_500_000_000, clock="ptp")
        through([frame], ops.poses(POSES[:2], times_ns=[2 * 10**9, 3 * 10**9]))


def test_a_cloud_is_no_file_of_poses(tmp_path):
    sg.write(tmp_path / "a.ply", sg.Frame([[1, 2, 3]]))
    with pytest.raises(sg.InputError, match="not a file of poses"):
        ops.poses(tmp_path / "a.ply")


def test_one_pose_serves_a_fixed_sensor():
    assert (poses_of(through(FRAMES[:4], ops.poses(MOUNT))) == MOUNT).all()


@pytest.mark.parametrize("name", ["clouds", "clouds.zarr"])
def test_stored_frames_take_the_pose_at_their_position(name, tmp_path):
    path = tmp_path / name
    through(FRAMES, ops.record(path) if path.suffix else ops.write(path))
    frames = list(sg.replay(path, loop=True).pipe(skip(3), take(3), ops.poses(POSES)))
    assert (poses_of(frames) == POSES[[3, 4, 0]]).all()
    with pytest.raises(sg.InputError, match="4 poses, but there are 5 frames"):
        next(iter(sg.replay(path).pipe(ops.poses(POSES[:4]))))


@pytest.mark.parametrize(
    ("slip", "named"),
    [
        (lambda: through(FRAMES, ops.poses(POSES[:3])), "3 poses, but there are more"),
        (lambda: through(FRAMES[:2], ops.poses(POSES)), "5 poses, but there are 2"),
        (lambda: through(FRAMES, ops.poses(POSES[1:], times_ns=TIMES_NS[1:])), "span every"),
        (lambda: through([sg.Frame([])], ops.poses(pose_at)), "no timestamp_ns"),
        (lambda: through(FRAMES, ops.poses(lambda _: None)), "poses must"),
        (lambda: through(FRAMES, ops.to_world()), "to_world needs each frame's pose"),
        (lambda: through(FRAMES, ops.deskew()), "deskew needs each frame's pose"),
        (lambda: ops.poses(POSES, times_ns=TIMES_NS[1:]), "5 poses for 4 times"),
        (lambda: ops.poses(POSES * 2), "rigid"),
        (lambda: ops.poses(POSES[:, :3, 3]), "shape"),
        (lambda: ops.poses(None), "poses must"),
        (lambda: ops.poses([]), "poses must"),
        (lambda: ops.poses(POSES, topic="/odom"), "topic is an option for poses from a ROS bag"),
        (lambda: ops.poses("absent.txt"), "absent.txt"),
    ],
)
def test_poses_that_do_not_fit_are_named(slip, named):
    with pytest.raises(sg.StreamGeoError, match=named):
        slip()


@pytest.fixture
def drive(tmp_path):
    """A folder of scans without times, and their true poses from the first."""
    path = paths.steady(paths.IN_TOWN, (1, 0, 0, 0, 0, 0.02), 3)
    through(paths.scans(paths.town(), path), ops.write(tmp_path / "scans/{number}.bin"))
    return tmp_path / "scans", np.linalg.solve(path[0], path)


def test_recordings_and_results_keep_poses(drive, tmp_path):
    sinks = ops.record(tmp_path / "a.zarr"), ops.save_results(tmp_path / "a.jsonl")
    frames = list(sg.replay(drive[0]).pipe(ops.odometry(), *sinks))
    rows = map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())
    for frame, kept, row in zip(frames, sg.Recording(tmp_path / "a.zarr"), rows, strict=True):
        assert torch.equal(kept.pose, frame.pose) and row["pose"] == frame.pose.tolist()
        torch.testing.assert_close(vars(kept.odometry), vars(frame.odometry), rtol=0, atol=0)
        assert row["odometry"]["velocity"] == frame.odometry.velocity.tolist()


@pytest.mark.parametrize("name", ["path.tum", "path.kitti"])
def test_the_command_line_writes_a_trajectory_that_reads_back(drive, name, tmp_path, capsys):
    command = ["run", str(drive[0]), "--trajectory", str(tmp_path / name)]
    assert execute(command) == 0
    assert "at    2.00" in capsys.readouterr().out
    frames = list(sg.replay(drive[0]).pipe(ops.poses(tmp_path / name)))
    np.testing.assert_allclose(poses_of(frames), drive[1], atol=0.005)
    assert execute(command) != 0 and "--overwrite" in capsys.readouterr().err


@pytest.mark.parametrize("operator", [ops.odometry(), ops.accumulate(1)])
def test_a_batch_run_refuses_what_needs_the_whole_path(drive, operator, tmp_path):
    pytest.importorskip("distributed")
    with pytest.raises(sg.InputError, match=f"{operator.name} needs the whole stream"):
        batch.run(drive[0], [operator], tmp_path / "a.jsonl", workers=1)
