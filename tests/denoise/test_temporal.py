from functools import cache

import numpy as np
import pytest
import reactivex
import torch

import streamgeo as sg
from streamgeo import geometry, kernels, ops, sim
from streamgeo.denoise.temporal.denoiser import TemporalDenoiser
from streamgeo.kernels.sightlines import sightline_moments
from streamgeo.motion.rigid import se3_exp
from tests.clouds import AWKWARD, awkward
from tests.denoise.streams import depth_images, drive, error_ratio, errors, handheld, static_error

SENSORS = {
    "camera": (sim.DepthCamera(width=160, height=120), "room", 0.03),
    "lidar": (sim.Lidar(beams=32, columns=512), "street", 0.5),
}


@cache
def _simulated(name, moving):
    sensor, scene, step = SENSORS[name]
    return drive(sensor, sim.scene(scene, seed=5), step=step * moving, turn=0.02 * moving)


def simulated(name, device, *, moving=False):
    stream = _simulated(name, moving)
    return [frame.to(device) for frame, _ in stream], np.stack([pose for _, pose in stream])


def through(frames, operator):
    return list(sg.iterate(reactivex.from_iterable(frames).pipe(operator)))


def box_before_wall(number, device, *, across=0.0, towards=0.0, noise=0.003):
    """A 30 cm box 1.5 m away, moving so far each frame, before a wall at 2 m."""
    camera = sg.Intrinsics(width=160, height=120, fx=130, fy=130, cx=80, cy=60)
    rays, near = camera.rays(), 1.5 - towards * number
    on_box = (np.abs(rays * near - (across * (number - 6), 0)) < 0.15).all(axis=2)
    depth = np.where(on_box, near, 2.0)
    seen = depth + np.random.default_rng(number).normal(size=depth.shape) * noise * depth**2
    truth = {"true_points": np.dstack([rays * depth[..., None], depth]), "box": on_box}
    return geometry.from_depth((seen * 1000).round().astype("u2"), camera, truth, device=device)


@pytest.mark.parametrize("name", SENSORS)
def test_a_still_sensor_is_averaged_along_its_rays(device, name):
    frames, _ = simulated(name, device)
    results = through(frames, ops.denoise_temporal())
    assert error_ratio(results[6:], frames[6:]) < 0.55
    assert results[-1].index is frames[-1].index
    assert torch.cosine_similarity(results[-1].points, frames[-1].points).min() > 1 - 1e-6


@pytest.mark.parametrize("name", SENSORS)
def test_a_moving_sensor_is_followed_without_poses(device, name):
    frames, _ = simulated(name, device, moving=True)
    results = through(frames, ops.denoise_temporal())
    assert error_ratio(results[6:], frames[6:]) < 0.85
    assert results[-1].pose is None


@pytest.mark.parametrize("name", SENSORS)
def test_poses_and_transformed_frames_do_alike_even_on_a_map(device, name):
    frames, poses = simulated(name, device, moving=True)
    poses[:, :3, 3] += (5e5, 4e6, 0)
    times = [frame.timestamp_ns for frame in frames]
    results = through(frames, ops.denoise_temporal(poses, times_ns=times))
    assert error_ratio(results[6:], frames[6:]) < 0.75
    called = through(frames, ops.denoise_temporal(dict(zip(times, poses, strict=True)).get))
    placed = through(map(geometry.transform, frames, poses), ops.denoise_temporal())
    for other in (called[-1], geometry.transform(placed[-1], np.linalg.inv(poses[-1]))):
        assert (other.points - results[-1].points).norm(dim=1).quantile(0.99) < 1e-3


@pytest.mark.parametrize("name", SENSORS)
def test_the_frames_own_poses_are_used(device, name):
    frames, poses = simulated(name, device, moving=True)
    posed = [f.replace(pose=torch.from_numpy(pose)) for f, pose in zip(frames, poses, strict=True)]
    given = list(map(TemporalDenoiser(), frames, poses))
    assert torch.equal(through(posed, ops.denoise_temporal())[-1].points, given[-1].points)


@pytest.mark.parametrize("name", SENSORS)
@pytest.mark.parametrize("error", [0.0, 0.001, 0.004, 0.02])
def test_bad_poses_make_no_frame_worse(device, name, error):
    frames, poses = simulated(name, device, moving=True)
    twists = np.random.default_rng(0).normal(size=(len(poses), 6)) * error
    # With no error, the poses deny the motion altogether.
    poses = [
        pose @ se3_exp(twist) if error else np.eye(4)
        for pose, twist in zip(poses, twists, strict=True)
    ]
    for frame, result in zip(frames, map(TemporalDenoiser(), frames, poses), strict=True):
        assert error_ratio([result], [frame]) < 1.005


def test_a_box_leaves_no_trail_before_a_moving_camera(device):
    frames = [box_before_wall(n, device, towards=0.01) for n in range(12)]
    poses = [se3_exp(np.array([0, 1e-4 * n, 0, 0, 0, 0])) for n in range(12)]
    results = list(map(TemporalDenoiser(), frames, poses))
    assert error_ratio(results[8:], frames[8:]) < 0.75
    box = results[-1].select(results[-1].attrs["box"])
    assert (box.points - box.attrs["true_points"])[:, 2].mean().abs() < 0.004


def test_wrong_poses_make_no_ghosts(device):
    frames, _ = simulated("camera", device)
    results = list(map(TemporalDenoiser(), frames, simulated("camera", device, moving=True)[1]))
    assert error_ratio(results, frames) < 1.02


def test_smoothing_resumes_when_the_sensor_stops(device):
    still = simulated("camera", device)[0]
    results = through(simulated("camera", device, moving=True)[0] + still, ops.denoise_temporal())
    assert error_ratio(results[-2:], still[-2:]) < 0.7


def test_points_need_keep_neither_their_order_nor_their_numbers(device):
    frames, random = simulated("lidar", device)[0], np.random.default_rng(0)
    frames = [f.select(random.permutation(len(f))).replace(index=f.index) for f in frames]
    assert error_ratio(through(frames, ops.denoise_temporal())[6:], frames[6:]) < 0.7


@pytest.mark.parametrize(("across", "towards"), [(0.1, 0), (0, 0.1), (0, 0.02), (0, 0.005)])
def test_a_moving_box_leaves_no_trail(device, across, towards):
    frames = [box_before_wall(n, device, across=across, towards=towards) for n in range(12)]
    results = through(frames, ops.denoise_temporal())
    assert errors(results[1:]).max() <= errors(frames).max()
    assert error_ratio(results[8:], frames[8:]) < 0.6
    box = results[-1].select(results[-1].attrs["box"])
    assert (box.points - box.attrs["true_points"])[:, 2].mean().abs() < 0.004


def test_noise_under_one_depth_step_is_still_averaged(device):
    frames = [box_before_wall(number, device, noise=0.0001) for number in range(12)]
    assert errors(through(frames, ops.denoise_temporal())[8:]).max() < errors(frames).max()


def test_one_operator_on_two_cameras_shares_no_state(device):
    first = [box_before_wall(number, device) for number in range(5)]
    second = [frame.with_points(frame.points * 1.002) for frame in first]
    operator, seen = ops.denoise_temporal(), ([], [])
    subjects = reactivex.Subject(), reactivex.Subject()
    for subject, results in zip(subjects, seen, strict=True):
        subject.pipe(operator).subscribe(results.append)
    for pair in zip(first, second, strict=True):
        for subject, frame in zip(subjects, pair, strict=True):
            subject.on_next(frame)
    for frames, results in zip((first, second), seen, strict=True):
        assert torch.equal(results[-1].points, through(frames, ops.denoise_temporal())[-1].points)


def test_awkward_frames_pass_and_the_stream_goes_on(device):
    still = simulated("camera", device)[0]
    odd = [sg.Frame(points) for points in (*map(awkward, AWKWARD), np.zeros((99, 3)), [])]
    odd = [frame.to(device) for frame in odd for _ in range(2)]
    results = through(still[:2] + odd + still, ops.denoise_temporal())
    for before, after in zip(odd, results[2:], strict=False):
        torch.testing.assert_close(after.points, before.points, rtol=1e-3, atol=1e-3)
    assert error_ratio(results[-2:], still[-2:]) < 0.6


def test_both_forms_of_the_moments_agree(device):
    points = box_before_wall(0, device).points
    indices, _ = kernels.nearest_neighbors(points, 8)
    given = points, points * 1.01, indices, torch.full_like(points[:, 0], 0.003)
    forms = sightline_moments(*given), sightline_moments.__wrapped__(*given)
    torch.testing.assert_close(*forms, rtol=1e-3, atol=1e-6)


def test_bad_options_are_named():
    with pytest.raises(sg.InputError, match="times_ns"):
        ops.denoise_temporal(np.stack([np.eye(4)] * 2))
    with pytest.raises(sg.InputError, match="memory"):
        ops.denoise_temporal(memory=0)
    with pytest.raises(sg.InputError, match="timestamp_ns"):
        through([box_before_wall(0, "cpu")], ops.denoise_temporal(lambda _: np.eye(4)))
    with pytest.raises(sg.InputError, match="pose"):
        through(simulated("camera", "cpu")[0], ops.denoise_temporal(lambda _: None))


def test_a_real_camera(data, device):
    frames = list(sg.iterate(sg.replay(data / "sensors/depth/d435_room_fixed", device=device)))
    raw, clean = depth_images(frames), depth_images(through(frames, ops.denoise_temporal()))
    assert static_error(clean, raw) < 2.77 < 6 < static_error(raw, raw)
    assert abs(np.nanmean((clean - raw)[10:, 300:])) < 0.5
    # Where the arm has just come or gone, the past must count for nothing.
    swept = np.abs(np.diff(raw[:, :300, :300], axis=0)) > 200
    assert swept.sum() > 10_000
    assert np.abs(clean - raw)[1:, :300, :300][swept].mean() < 1


def test_a_real_drives_road_gets_smoother(data, device):
    frames = list(sg.iterate(sg.replay(data / "sensors/lidar/kitti_sequence", device=device)))
    raw, clean = frames[-1], through(frames, ops.denoise_temporal())[-1]
    road = (raw.points[:, 2] < -1.5) & (raw.points[:, :2].norm(dim=1) < 12)
    near = kernels.nearest_neighbors(raw.points[road], 32)[0]
    before, after = (
        kernels.fit_planes(f.points[road], near, (0, 0, 0)).variances[:, 0].sqrt().mean()
        for f in (raw, clean)
    )
    assert after < before
    assert (clean.points - raw.points).norm(dim=1).quantile(0.99) < 0.1


@pytest.mark.parametrize("pose", [None, np.eye(4)], ids=["odometry", "poses that deny the motion"])
def test_a_slowly_moving_real_camera_gets_better(data, pose):
    frames, error_of = handheld(data, "realsense", 32, count=10)
    denoiser = TemporalDenoiser()
    results = [denoiser(frame, pose) for frame in frames]
    assert (error_of(results[-1]) < (0.85 if pose is None else 1.0)).all()
