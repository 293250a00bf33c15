import numpy as np
import pytest
import reactivex
import torch
import trimesh
from scipy.spatial.transform import Rotation

import streamgeo as sg
from streamgeo import geometry, motion, ops, sim
from streamgeo.kernels.triangles import signed_distances
from streamgeo.kernels.voting import vote

OPTICAL = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
CAMERA = sim.DepthCamera(width=200, height=150)


def part(kind="creature", seed=1):
    """A shape 40 cm across."""
    mesh = sim.shape(kind, seed=seed)
    return sg.Mesh(0.2 * mesh.vertices, mesh.faces)


def pose_of(seed, reach=1.0):
    rng, pose = np.random.default_rng(seed), np.eye(4)
    pose[:3] = np.c_[Rotation.random(rng=rng).as_matrix(), rng.uniform(-reach, reach, 3)]
    return pose


def scan_of(mesh, seed=0, distance=0.5):
    """A view from a random side, and its true pose."""
    mount = sim.look_at(distance * pose_of(seed)[:3, 0], (0, 0, 0))
    return CAMERA.scan(mesh, mount, seed=seed), mount @ OPTICAL


def assert_near(found, true, points, degrees=2, metres=0.004):
    found, centre = found.transform.numpy(), [*points.double().mean(dim=0).tolist(), 1]
    assert np.degrees(Rotation.from_matrix(found[:3, :3] @ true[:3, :3].T).magnitude()) < degrees
    assert np.linalg.norm((found - true) @ centre) < metres


@pytest.mark.parametrize(("kind", "seed"), [("creature", 1), ("blob", 2), ("union", 3)])
def test_a_partial_scan_finds_its_mesh_and_no_other(device, kind, seed):
    scan, true = scan_of(mesh := part(kind, seed), seed)
    found = motion.register(scan.to(device), mesh)
    assert_near(found, true, scan.points)
    assert found.converged and found.fitness > 0.8
    wrong = motion.register(scan.to(device), part("torus"))
    assert not wrong.converged and wrong.fitness < 0.5


def test_bare_points_in_map_coordinates_either_way_round():
    (scan, true), far = scan_of(part()), pose_of(4, 4e6)
    points = geometry.transform(scan, far).points
    cloud = sim.sample_surface(part(), 20_000).points.numpy()
    assert_near(motion.register(points.numpy(), cloud), true @ np.linalg.inv(far), points)
    assert_near(motion.register(cloud, points), far @ np.linalg.inv(true), torch.zeros(1, 3))


def test_a_guess_picks_among_symmetric_poses():
    scan, true = scan_of(mesh := part("box"), 2)
    off = motion.se3_exp(np.array([0.02, -0.02, 0.01, 0.15, -0.1, 0.15]))
    for symmetry in (np.eye(4), np.diag([-1.0, -1, 1, 1])):
        found = motion.register(scan, mesh, off @ symmetry @ true)
        assert_near(found, symmetry @ true, scan.points)


def test_a_part_is_found_on_a_table():
    mesh = part()
    table = trimesh.creation.box((0.9, 0.9, 0.02)).apply_translation((0.1, 0, -0.2))
    both = trimesh.Trimesh(mesh.vertices, mesh.faces) + table
    mount = sim.look_at((0.5, 0.2, 0.5), (0, 0, 0))
    scan = sim.DepthCamera(width=320, height=240).scan(sg.Mesh(both.vertices, both.faces), mount)
    found = motion.register(mesh, scan)
    assert_near(found, np.linalg.inv(mount @ OPTICAL), torch.zeros(1, 3))
    assert found.converged


@pytest.mark.parametrize("form", ["mesh", "inside out", "cloud"])
def test_a_bump_and_a_dent_have_their_signs_and_heights(form):
    mesh = part("blob", 2)
    cloud = sim.sample_surface(mesh, 5000, seed=1)
    sites = cloud.points[cloud.points[:, 0].argsort()[[-1, 0]]]
    heights = (torch.cdist(cloud.points, sites) < 0.03).float() @ torch.tensor([0.008, -0.006])
    source = geometry.transform(
        cloud.points + heights[:, None] * cloud.attrs["normals"], pose_of(1)
    )
    target = sg.Mesh(mesh.vertices, mesh.faces.flip(1)) if form == "inside out" else mesh
    target = sim.sample_surface(mesh, 30_000) if form == "cloud" else target
    assert (motion.register(source, target).deviation - heights).abs().quantile(0.999) < 0.0005


@pytest.mark.parametrize("form", [signed_distances, signed_distances.__wrapped__])
def test_signs_are_right_around_a_sharp_edge(form):
    wedge = trimesh.Trimesh([[0, 0, 0], [0, 1, 0], [3, 0.5, 0.3], [3, 0.5, -0.3]]).convex_hull
    points = np.random.default_rng(0).uniform((-0.5, 0, -0.3), (3, 1, 0.3), (2000, 3))
    heights = ((points[:, None] - wedge.triangles[:, 0]) * wedge.face_normals).sum(axis=2)
    found = form(torch.tensor(points), torch.tensor(wedge.triangles))
    np.testing.assert_array_equal(found > 0, heights.max(axis=1) > 0)


@pytest.mark.parametrize("form", [vote, vote.__wrapped__])
def test_votes_find_the_row_and_turn_that_were_planted(form):
    random = torch.Generator().manual_seed(0)
    keys = torch.randint(-1, 100, (200, 100), generator=random).float()
    keys[:, :3] = 0  # One bucket overflows.
    turns = torch.rand(200, 100, generator=random)
    rows, shifts = torch.tensor([7, 0, 199]), torch.tensor([0, 5, 31])
    found = form(keys[rows], (turns[rows] - shifts[:, None] / 32) % 1, keys, turns, 100)
    assert found[0].tolist() == rows.tolist()
    assert set(((found[1] - shifts) % 32).tolist()) <= {0, 1}


LINE = np.linspace(0, 0.3, 500)[:, None] * np.ones(3)


@pytest.mark.parametrize("points", [[], [[0, 0, 1]], np.ones((99, 3)), np.eye(3), LINE])
def test_shapes_that_fix_no_pose_do_not_converge(points):
    for found in (motion.register(points, part()), motion.register(part(), points)):
        assert not found.converged and found.fitness < 0.5
        assert found.transform.isfinite().all()
    assert motion.register(points, part()).deviation.shape == (len(points),)


def test_other_units_and_bad_options_are_named():
    mesh, scan = part(), scan_of(part())[0]
    for factor in (1000, 39.37, 0.001):
        with pytest.raises(sg.InputError, match="units"):
            motion.register(scan, sg.Mesh(mesh.vertices * factor, mesh.faces))
    with pytest.raises(sg.InputError, match="rigid"):
        motion.register(scan, mesh, np.diag([2, 2, 2, 1]))
    with pytest.raises(sg.InputError, match="tolerance"):
        ops.register(mesh, tolerance=0)
    with pytest.raises(sg.InputError, match="too few"):
        ops.register(np.eye(3))
    with pytest.raises(sg.InputError, match="units"):
        sg.run(reactivex.of(scan).pipe(ops.register(1000 * mesh.vertices)))


def test_a_stream_goes_on_past_empty_frames_and_specks_and_is_recorded(tmp_path):
    sg.write_mesh(tmp_path / "part.stl", mesh := part())
    scan, true = scan_of(mesh)
    speck = sg.Frame(np.random.default_rng(0).random((50, 3)) / 1000)
    shift = pose_of(3)
    steps = (
        ops.register(tmp_path / "part.stl"),
        ops.transform(shift),
        ops.record(tmp_path / "a.zarr"),
    )
    sg.run(reactivex.of(sg.Frame([]), scan, speck).pipe(*steps))
    frames = list(sg.Recording(tmp_path / "a.zarr"))
    assert [frame.info["registration"]["converged"] for frame in frames] == [False, True, False]
    np.testing.assert_allclose(frames[1].info["registration"]["transform"] @ shift, true, atol=0.02)
    assert frames[1].attrs["deviation"].abs().median() < 0.001
    assert frames[2].attrs["deviation"].isnan().all()


def test_real_scans_ten_metres_apart_and_frames_that_share_nothing(data):
    folder = data / "real/drives/kitti_ramp"
    first, later = (sg.read(path, sensor="lidar") for path in sorted(folder.glob("*.laz"))[:11:10])
    poses = [np.r_[row.reshape(3, 4), np.eye(4)[3:]] for row in np.loadtxt(folder / "poses.txt")]
    found = motion.register(later, first)
    assert_near(found, np.linalg.inv(poses[0]) @ poses[10], later.points, 0.5, 0.2)
    assert found.converged
    rooms = (
        sorted((data / f"real/handheld/{name}/depth").glob("*.png"))
        for name in ("kinect_office", "realsense")
    )
    assert not motion.register(*(sg.read(paths[0]) for paths in rooms)).converged


def test_unrelated_real_rooms_do_not_converge(data):
    folder = data / "sensors/depth"
    view = next(iter(sg.replay(folder / "d435_views")))
    lens = 525, 525, 319.5, 239.5
    office = sg.read(folder / "kinect_tum/TUM_depth.png", intrinsics=lens, depth_unit=1 / 5000)
    for pair in (view, office), (office, sg.read(data / "real/tables/030.png")):
        assert not motion.register(*pair).converged
