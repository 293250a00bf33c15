import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import streamgeo as sg
from streamgeo import sim
from streamgeo.sim.rays import RayCaster
from streamgeo.sim.surfaces import box, merge

AHEAD = sim.look_at((0, 0, 0), (1, 0, 0))
SMALL = {"width": 160, "height": 120}


def wall(distance):
    return box((distance + 0.5, 0, -50), (1, 100, 100))


@given(st.integers(1, 200))
def test_rays_hit_what_solving_for_every_triangle_finds(count):
    rng = np.random.default_rng(count)
    corners = rng.normal(size=(count, 1, 3)) + rng.normal(size=(count, 3, 3)) * rng.random()
    origin, rays = rng.normal(size=3), rng.normal(size=(100, 3))
    steps, faces, _ = RayCaster(corners).cast(origin, rays, 3.0)
    columns = np.broadcast_arrays(*(corners[:, 1:] - corners[:, :1]).swapaxes(0, 1), -rays[:, None])
    solution = np.linalg.solve(np.stack(columns, -1), (origin - corners[:, 0])[..., None])
    u, v, t = np.moveaxis(solution[..., 0], 2, 0)
    t[(u < 0) | (v < 0) | (u + v > 1) | (t < 0) | (t > 3)] = np.inf
    hit = np.isfinite(t.min(axis=1))
    np.testing.assert_allclose(steps, np.where(hit, t.min(axis=1), np.nan), rtol=1e-8)
    np.testing.assert_array_equal(faces, np.where(hit, t.argmin(axis=1), -1))


def test_a_noiseless_camera_measures_every_pixel_of_a_wall():
    frame = sim.DepthCamera(noise=0, **SMALL).scan(wall(2).mesh(), AHEAD)
    assert (frame.depth.numpy() == 2000).all()
    assert frame.sensor.kind == "depth"


def test_stereo_noise_grows_with_depth_squared_in_blobs_and_steps():
    errors = {}
    for distance in (1.5, 3):
        frame = sim.DepthCamera().scan(wall(distance).mesh(), AHEAD, truth=True)
        errors[distance] = (frame.points - frame.attrs["true_points"])[:, 2].numpy()
        np.testing.assert_allclose(frame.attrs["true_points"][:, 2], distance, rtol=1e-6)
    assert errors[1.5].std() == pytest.approx(0.0034 * 1.5**2, rel=0.1)
    assert errors[3].std() / errors[1.5].std() == pytest.approx(4, rel=0.05)
    assert np.corrcoef(errors[3][:-2], errors[3][2:])[0, 1] > 0.8
    assert np.diff(np.unique(frame.points[:, 2])).min() > 0.007


def test_edges_give_strays_and_a_shadow_on_their_left():
    scene = merge([wall(3), box((1.01, 0, -0.2), (0.02, 0.4, 0.4))]).mesh()
    depth = sim.DepthCamera().scan(scene, AHEAD).depth.numpy()
    assert 50 < ((depth > 1200) & (depth < 2800)).sum() < 1000
    assert (depth[160:320, 210:225] == 0).mean() > 0.4
    assert (depth[160:320, 415:430] == 0).mean() < 0.05


@pytest.mark.parametrize("beams", [16, 128])
def test_lidar_noise_is_along_its_beams(beams):
    room = box((0, 0, -2), (10, 10, 5)).mesh()
    frame = sim.Lidar(beams=beams, columns=512, noise=0.02, dropout=0.1).scan(
        room, AHEAD, truth=True
    )
    points, truth = frame.points.double(), frame.attrs["true_points"].double()
    assert len(frame) / (beams * 512) == pytest.approx(0.9, abs=0.02)
    assert torch.linalg.cross(points, truth).abs().max() < 1e-4
    assert (points.norm(dim=1) - truth.norm(dim=1)).std() == pytest.approx(0.02, rel=0.05)
    assert torch.equal(frame.attrs["ring"].long(), frame.index // 512)
    elevations = torch.asin(points[:, 2] / points.norm(dim=1)).rad2deg()
    np.testing.assert_allclose(elevations, 22.5 - frame.attrs["ring"] * 45 / (beams - 1), atol=1e-3)


@pytest.mark.parametrize("sensor", [sim.DepthCamera(imu=True, **SMALL), sim.Lidar(imu=True)])
def test_labels_and_the_up_axis_put_the_floor_below_a_tilted_sensor(sensor):
    pose = sim.look_at((0, 0, 1.5), (2, 0, 0.3), roll=20)
    frame = sensor.scan(sim.scene("room", seed=3), pose, truth=True, sequence=4)
    floor = frame.attrs["true_points"][frame.attrs["labels"] == sim.LABELS.index("ground")]
    assert len(floor) > 1000
    np.testing.assert_allclose(floor.numpy() @ frame.sensor.up, -1.5, atol=1e-4)
    assert (frame.label, frame.sequence) == ("room", 4)


@pytest.mark.parametrize("kind", sim.SCENES)
def test_scans_depend_on_their_seeds_alone(kind):
    lidar = sim.Lidar(beams=16, columns=128)
    first, same, noisy, other = (
        lidar.scan(sim.scene(kind, seed=place), seed=noise).points
        for place, noise in [(1, 1), (1, 1), (1, 2), (2, 1)]
    )
    assert len(first) > 500
    assert torch.equal(first, same)
    assert not torch.equal(first, noisy)
    assert not torch.equal(first, other)


def test_looking_away_gives_an_empty_frame():
    for sensor in (sim.DepthCamera(**SMALL), sim.Lidar(azimuth=(-30, 30))):
        assert len(sensor.scan(wall(-5).mesh(), AHEAD, truth=True)) == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sim.scene("kitchen"), "kind must be one of"),
        (lambda: sim.DepthCamera(fov=180), "fov"),
        (lambda: sim.Lidar(beams=0), "beams"),
        (lambda: sim.Lidar().scan("room"), "scene must be"),
        (lambda: sim.Lidar().scan(wall(1).mesh(), np.eye(3)), "pose"),
        (lambda: sim.Scene(sg.Mesh(np.zeros((3, 3)), [])), "at least one face"),
        (lambda: sim.look_at((1, 2, 3), (1, 2, 3)), "same point"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(sg.InputError, match=message):
        call()
