"""Depth images, cropping, moving, normals, planes and objects."""

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import streamgeo as sg
from streamgeo import geometry, graph
from tests.clouds import noisy, sheet, sphere

CAMERA = sg.Intrinsics(width=40, height=30, fx=50, fy=55, cx=19.5, cy=14, depth_unit=0.0002)


def motion(shift, turn=(0.3, -0.2, 0.9)):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec(turn).as_matrix(), shift
    return matrix


def test_depth_follows_the_pinhole_formula(device):
    depth = np.random.default_rng(0).integers(1, 60_000, (30, 40)).astype(np.uint16)
    depth[3], depth[:, 7] = 0, 65535
    pixels = np.arange(1200).reshape(30, 40)
    frame = sg.from_depth(depth, CAMERA, {"pixel": pixels}, device=device).to("cpu")
    rows, columns = np.nonzero((depth > 0) & (depth < 65535))
    z = depth[rows, columns] * 0.0002
    expected = np.stack([(columns - 19.5) * z / 50, (rows - 14) * z / 55, z], axis=1)
    np.testing.assert_allclose(frame.points, expected, rtol=1e-6)
    assert frame.index.tolist() == frame.attrs["pixel"].tolist() == (rows * 40 + columns).tolist()
    with pytest.raises(sg.InputError, match="intrinsics are for 30 rows of 40"):
        sg.from_depth(depth[::2, ::2], CAMERA)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="pinned uploads need a GPU")
def test_a_depth_frame_is_the_same_after_its_upload():
    depth = np.random.default_rng(0).integers(0, 3, (30, 40)).astype(np.uint16) * 30_000
    frame = sg.from_depth(depth, CAMERA, {"steps": depth})
    there = geometry.to_device(frame, "cuda")
    assert there.device.type == "cuda"
    assert torch.equal(there.points.cpu(), frame.points)
    assert there.index.tolist() == frame.index.tolist()
    assert there.attrs["steps"].tolist() == frame.attrs["steps"].tolist()


def test_crop_by_box_and_by_range_from_the_sensor(device):
    points = [[x, 0, 0] for x in range(6)]
    frame = sg.Frame(points, sensor=sg.Sensor(pose=motion([5, 0, 0]))).to(device)
    box = (1, -np.inf, -1), (3, np.inf, 1)
    assert geometry.crop(frame, *box).index.tolist() == [1, 2, 3]
    assert geometry.crop(frame, *box, invert=True).index.tolist() == [0, 4, 5]
    assert geometry.crop(frame, min_range=1, max_range=2).index.tolist() == [3, 4]


def test_normals_face_the_sensor_wherever_the_frame_goes(device):
    frame = sg.Frame(sphere(3000).astype("f4")).to(device)
    assert (geometry.with_normals(frame).attrs["normals"] * frame.points).sum(dim=1).max() < -0.999
    matrix = motion([4e5, 5e6, 30])
    before = geometry.transform(geometry.with_normals(frame), matrix)
    after = geometry.with_normals(geometry.transform(frame, matrix))
    assert torch.quantile((before.attrs["normals"] - after.attrs["normals"]).abs(), 0.99) < 1e-4
    expected = frame.points.cpu().double().numpy() @ matrix[:3, :3].T + matrix[:3, 3]
    np.testing.assert_allclose(after.points.cpu(), expected, rtol=0, atol=1e-8)


def test_a_stretch_keeps_normals_square_and_drops_the_graph():
    stretched = geometry.transform(
        geometry.with_normals(sg.Frame(sphere(3000))), np.diag([3, 1, 1, 1])
    )
    gradient = torch.nn.functional.normalize(stretched.points / torch.tensor([9, 1, 1]), dim=1)
    assert (stretched.attrs["normals"] * gradient).sum(dim=1).max() < -0.99
    assert stretched.graph is None


def test_a_metric_turns_with_its_points():
    frame = graph.learn_metric(sg.Frame(noisy(sheet(40), 0.002)))
    turned = geometry.transform(frame, motion([1, 2, 3]))
    assert graph.regularizer(turned) == pytest.approx(graph.regularizer(frame), rel=1e-4)


def test_normals_of_a_real_scan_are_open3ds(data, sdk):
    o3d = sdk("open3d")
    frame = sg.read(data / "sensors/lidar/kitti_sequence/000000.bin")
    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(frame.points.double().numpy()))
    cloud.estimate_normals(o3d.geometry.KDTreeSearchParamKNN(17))
    cosines = (geometry.with_normals(frame).attrs["normals"].numpy() * cloud.normals).sum(axis=1)
    assert np.mean(np.abs(cosines) > 0.9999) > 0.999


def table_scene():
    """A table, a larger wall and three balls, with a label for each part."""
    wall = sheet(110)[:, [0, 2, 1]] + [0, 1.2, 0.1]
    places = {2000: (0.2, 0.2), 1500: (0.7, 0.3), 1000: (0.5, 0.7)}
    balls = [sphere(n, 0.1) + np.array([x, y, 0.13]) for n, (x, y) in places.items()]
    parts = [sheet(100), wall, *balls]
    labels = np.repeat(np.arange(5), [len(part) for part in parts])
    return sg.Frame(noisy(np.vstack(parts), 0.001), {"labels": labels})


@pytest.mark.parametrize("scale", [1, 1000])
def test_the_floor_goes_and_the_objects_part(device, scale):
    frame = geometry.transform(table_scene(), np.diag([scale, scale, scale, 1])).to(device)
    standing = geometry.remove_plane(frame, max_tilt=20)
    assert (standing.attrs["labels"] == 0).sum() < 20
    assert (standing.attrs["labels"] > 0).sum() == (frame.attrs["labels"] > 0).sum()
    assert abs(standing.info["plane"][2]) == pytest.approx(1, abs=1e-5)
    objects = geometry.split_objects(standing).objects
    assert [one.attrs["labels"].unique().tolist() for one in objects] == [[1], [2], [3], [4]]


def test_the_largest_plane_is_the_default():
    assert (geometry.remove_plane(table_scene()).attrs["labels"] == 1).sum() < 20


def test_a_given_gap_decides_what_touches():
    pair = sg.Frame(np.vstack([sheet(40, 0.001), sheet(40, 0.001) + np.array([0, 0, 0.1])]))
    assert len(geometry.split_objects(pair, gap=0.09).objects) == 2
    assert len(geometry.split_objects(pair, gap=0.2).objects) == 1


def test_the_road_of_a_real_scan_is_found(data):
    plane = geometry.find_plane(sg.read(data / "sensors/lidar/kitti_sequence/000000.bin"))
    # KITTI's scanner is mounted 1.73 m above the road.
    assert plane.normal[2] > 0.99
    assert -plane.origin @ plane.normal == pytest.approx(1.73, abs=0.1)


@pytest.mark.parametrize("kind", ["lidar", "unknown"])
def test_a_plane_does_not_swallow_cars(data, kind):
    folder = data / "sensors/lidar/semantickitti"
    points, labels = (np.load(folder / f"{part}/000700.npy") for part in ("points", "labels"))
    frame = sg.Frame(points - points.mean(0), {"labels": labels}, sensor=sg.Sensor(kind=kind))
    rest = geometry.remove_plane(frame)
    assert rest.info["plane_distance"] <= 0.2
    assert (rest.attrs["labels"] == 1).sum() > 0.75 * (frame.attrs["labels"] == 1).sum()


@pytest.mark.parametrize("name", ["kitti", "nuscenes"])
def test_nor_does_it_on_thinned_scans(data, name):
    before = after = 0
    for path in sorted((data / "real/ground" / name).glob("*.laz"))[:6]:
        scan = sg.read(path).replace(sensor=sg.Sensor(kind="lidar"))
        frame = geometry.voxel_downsample(scan, 0.2)
        before += int((frame.attrs["user_data"] == 2).sum())  # vehicles and people
        after += int((geometry.remove_plane(frame).attrs["user_data"] == 2).sum())
    assert after > 0.9 * before


def test_hills_do_not_thicken_a_plane():
    x, y = np.random.default_rng(0).uniform(0, 500, (2, 50_000))
    rest = geometry.remove_plane(np.c_[x, y, 3 * np.sin(x / 40) * np.cos(y / 55)])
    assert rest.info["plane_distance"] <= 0.2


@pytest.mark.parametrize("slope", [10, 19, 21, 25, 45])
def test_max_tilt_is_a_limit(slope):
    ramp = noisy(sheet(100), 0.001)
    ramp[:, 2] += ramp[:, 0] * np.tan(np.radians(slope))
    rest = geometry.remove_plane(ramp, max_tilt=20)
    assert len(rest) < 50 if slope < 20 else len(rest) == len(ramp)


def test_max_tilt_holds_on_real_tables(data):
    camera = sg.Intrinsics(width=640, height=480, fx=525, fy=525, cx=319.5, cy=239.5)
    for path in sorted((data / "real/tables").glob("???.png"))[::5]:
        frame = sg.read(path, intrinsics=camera)
        plane = geometry.remove_plane(frame, max_tilt=20).info.get("plane")
        assert plane is None or abs(np.dot(plane[:3], frame.sensor.up)) >= np.cos(np.radians(20))
