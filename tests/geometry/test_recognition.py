import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import streamgeo as sg
from streamgeo.geometry import recognize_sensor, with_sensor

OPTICAL_TO_BODY = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])


def cloud(points, organized=True, **fields):
    """A frame of (H, W, 3) points, a fifth of them missing."""
    points = points.astype(np.float32)
    points[np.random.default_rng(1).random(points.shape[:2]) < 0.2] = np.nan
    info = dict(zip(("height", "width"), points.shape, strict=False)) if organized else {}
    return sg.Frame(points.reshape(-1, 3), info=info, **fields)


def camera_points():
    rows, columns = np.mgrid[:48, :64]
    rays = np.dstack([(columns - 30.5) / 60, (rows - 25) / 55, np.ones(rows.shape)])
    return rays * np.random.default_rng(0).uniform(1, 4, (48, 64, 1))


def lidar_points(degrees=360):
    up, turn = np.meshgrid(np.linspace(-15, 15, 16), np.linspace(-0.5, 0.5, 200) * degrees)
    up, turn = np.radians(up.T), np.radians(turn.T)
    rays = np.dstack([np.cos(up) * np.cos(turn), np.cos(up) * np.sin(turn), np.sin(up)])
    return rays * np.random.default_rng(0).uniform(2, 9, (16, 200, 1))


def seen(frame, **options):
    sensor = recognize_sensor(frame, **options)
    return sensor.kind, sensor.up.tolist()


@pytest.mark.parametrize("organized", [True, False])
def test_a_camera_is_told_in_optical_and_in_body_coordinates(organized):
    assert seen(cloud(camera_points(), organized)) == ("depth", [0, -1, 0])
    assert seen(cloud(camera_points() @ OPTICAL_TO_BODY.T, organized)) == ("depth", [0, 0, 1])


def test_a_tilted_camera_is_told_by_its_grid():
    turn = Rotation.from_euler("yz", [25, 130], degrees=True).as_matrix() @ OPTICAL_TO_BODY
    assert seen(cloud(camera_points() @ turn.T)) == ("depth", [0, 0, 1])


def test_an_exact_pinhole_gives_its_intrinsics():
    lens = sg.Intrinsics(width=64, height=48, fx=60, fy=55, cx=30.5, cy=25)
    assert recognize_sensor(cloud(camera_points())).intrinsics == lens


@pytest.mark.parametrize("degrees", [360, 120, 70])
def test_a_lidar_is_told_whichever_way_its_grid_lies(degrees):
    points = lidar_points(degrees)
    assert seen(cloud(points)) == seen(cloud(points.swapaxes(0, 1))) == ("lidar", [0, 0, 1])
    assert seen(cloud(points, organized=False), guess=True) == ("lidar", [0, 0, 1])


def test_beam_numbers_outweigh_geometry():
    assert seen(cloud(camera_points(), attrs={"Ring": np.zeros(48 * 64)}))[0] == "lidar"


@pytest.mark.parametrize("corner", [(0, 0, 0), (-20, -20, 0), (4e5, 5e6, 300)])
def test_a_height_map_is_no_sensor(corner):
    rows, columns = np.mgrid[:40, :40]
    heights = np.random.default_rng(0).random((40, 40))
    assert seen(cloud(np.dstack([columns, rows, heights]) + corner))[0] == "unknown"


@pytest.mark.parametrize("count", [0, 1, 100])
def test_a_cloud_without_evidence_is_guessed_only_on_request(count):
    frame = sg.Frame(np.zeros((count, 3)), info={"height": 10, "width": 10})
    assert (seen(frame)[0], seen(frame, guess=True)[0]) == ("unknown", "lidar")


def test_real_clouds(data):
    def bare(name):
        frame = sg.read(data / "sensors" / name)
        return sg.Frame(frame.points, index=frame.index, info=frame.info)

    office = recognize_sensor(bare("formats/pcd/pcl_office1.pcd"))
    assert (office.kind, office.up.tolist(), office.intrinsics.fx) == ("depth", [0, -1, 0], 525)
    assert seen(bare("formats/pcd/cloudini_lidar.pcd"), guess=True) == ("lidar", [0, 0, 1])
    [scan] = sg.iterate(sg.replay(data / "sensors/lidar/ouster/OS-0-32-U1_v2.2.0_1024x10.pcap"))
    assert seen(sg.Frame(scan.points, index=scan.index, info=scan.info))[0] == "lidar"


def test_the_users_sensor_overrides():
    frame = cloud(camera_points(), sensor=sg.Sensor(coordinate_frame="head"))
    camera = with_sensor(frame, "depth")
    assert (camera.sensor.kind, camera.sensor.up.tolist()) == ("depth", [0, -1, 0])
    lidar = with_sensor(camera, "LiDAR").sensor
    assert (lidar.kind, lidar.up.tolist()) == ("lidar", [0, 0, 1])
    given = with_sensor(frame, sg.Sensor(kind="lidar", up=(1, 0, 0))).sensor
    assert given == sg.Sensor(kind="lidar", up=(1, 0, 0), coordinate_frame="head")
    assert with_sensor(frame, None) is frame
    for wrong in ("radar", 3):
        with pytest.raises(sg.InputError, match=r"sensor must be.*lidar"):
            with_sensor(frame, wrong)
