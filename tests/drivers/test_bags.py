"""Bags in every container, and the sensor of their clouds."""

import shutil

import numpy as np
import pytest
from streamgeo_drivers import from_livox
from streamgeo_drivers.ros.reader import Bag

import streamgeo as sg
from streamgeo.geometry import remove_outliers
from tests.drivers import bags
from tests.drivers.helpers import assert_same_points, replayed


@pytest.fixture(scope="module")
def store(sdk):
    sdk("rosbags"), sdk("mcap")
    return bags.ros2_types()


def numbered(store, numbers):
    return [("/points", bags.point_cloud(store, np.full((400, 3), n + 1.0))) for n in numbers]


def numbers_in(frames):
    return [int(frame.points[0, 0]) - 1 for frame in frames]


@pytest.mark.parametrize("name", ["converted_sick_mcap", "converted_sick_sqlite3"])
def test_jazzys_bags_bare_folders_and_lone_files(data, store, tmp_path, name):
    expected = replayed(data / "sensors/ros/sick_lidar_radar.bag", topic="/cloud")
    bag = shutil.copytree(
        data / "sensors/ros" / name, tmp_path / "a", copy_function=shutil.copyfile
    )
    bag.chmod(0o700)
    metadata = bag / "metadata.yaml"
    metadata.write_text(metadata.read_text().replace("version: 8", "version: 9"))
    assert_same_points(replayed(bag, topic="/cloud"), expected)
    metadata.unlink()
    for path in (bag, *bag.iterdir()):
        assert_same_points(replayed(path, topic="/cloud"), expected)


@pytest.mark.parametrize("suffix", [".mcap", ".db3"])
def test_split_files_play_in_order_and_none_may_be_missing(store, tmp_path, suffix):
    paths = [
        bags.write_ros2(tmp_path / f"a_{n}{suffix}", store, numbered(store, [n])) for n in range(11)
    ]
    assert numbers_in(replayed(tmp_path)) == list(range(11))
    listed = f"rosbag2_bagfile_information: {{relative_file_paths: {[p.name for p in paths[:3]]}}}"
    (tmp_path / "metadata.yaml").write_text(listed)
    assert numbers_in(replayed(paths[1])) == [0, 1, 2]
    assert numbers_in(replayed(paths[5])) == [5]
    paths[2].unlink()
    with pytest.raises(sg.FormatError, match=rf"a_2\{suffix} is missing"):
        sg.replay(tmp_path)


def test_a_folder_of_clouds_is_no_bag(store, tmp_path):
    bags.write_ros2(tmp_path / "a.mcap", store, numbered(store, [0]))
    sg.write(tmp_path / "a.ply", np.full((3, 3), 8.0))
    assert numbers_in(replayed(tmp_path)) == [7]


def test_compressed_messages_and_files(store, sdk, tmp_path):
    pack = sdk("zstandard").compress
    path = bags.write_ros2(tmp_path / "a.db3", store, numbered(store, [0, 1]), pack=pack)
    assert numbers_in(replayed(path)) == [0, 1]
    (tmp_path / "b.db3.zstd").write_bytes(pack(path.read_bytes()))
    assert numbers_in(replayed(tmp_path / "b.db3.zstd")) == [0, 1]


@pytest.mark.parametrize("options", [{"chunk_size": 1}, {"use_chunking": False}])
def test_a_cut_mcap_gives_its_whole_messages_and_then_an_error(store, tmp_path, options):
    path = bags.write_ros2(tmp_path / "a.mcap", store, numbered(store, range(40)), **options)
    assert numbers_in(replayed(path)) == list(range(40))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    frames = []
    with pytest.raises(sg.FormatError, match="truncated"):
        sg.run(sg.replay(path, device="cpu"), frames.append)
    assert 10 < len(frames) < 40
    assert numbers_in(frames) == list(range(len(frames)))


def test_messages_of_any_type_are_read_from_a_real_lone_mcap(data, store):
    [path] = (data / "sensors/ros/tf").glob("*.mcap")
    with Bag(path) as bag:
        assert sum(len(m.transforms) > 0 for *_, m in bag.messages("/tf")) == 5422
    with pytest.raises(sg.InputError, match=r"no point clouds.*/odom \(Odometry\)"):
        sg.replay(path)


@pytest.mark.parametrize("name", ["a.bag", "a.mcap", "a.db3"])
@pytest.mark.parametrize("frame_id", ["livox", "livox_frame"])
def test_livox_messages(store, sdk, tmp_path, name, frame_id):
    is_ros1 = name == "a.bag"
    store = bags.ros1_types() if is_ros1 else bags.ros2_types()
    package = "livox_ros_driver" if is_ros1 else "livox_ros_driver2"
    definitions = {
        "CustomPoint": "uint32 offset_time\nfloat32 x\nfloat32 y\nfloat32 z\n"
        "uint8 reflectivity\nuint8 tag\nuint8 line",
        "CustomMsg": "std_msgs/Header header\nuint64 timebase\nuint32 point_num\n"
        "uint8 lidar_id\nuint8[3] rsvd\nCustomPoint[] points",
    }
    for kind, text in definitions.items():
        store.register(sdk("rosbags.typesys").get_types_from_msg(text, f"{package}/msg/{kind}"))
    points = [
        bags.make(store, f"{package}/CustomPoint", n * 2_000_000, n, 2 * n, 0, 100 + n, 16, n % 4)
        for n in range(50)
    ]
    start = bags.header(store, frame_id), bags.STAMP * 10**9, 50, 0, np.zeros(3, np.uint8)
    messages = [bags.make(store, f"{package}/CustomMsg", *start, part) for part in (points, [])]
    write = bags.write_ros1 if is_ros1 else bags.write_ros2
    read, empty = replayed(write(tmp_path / name, store, [("/livox", m) for m in messages]))
    n = np.arange(1, 50)  # The first is at the origin, so no return.
    for frame in (read, from_livox(messages[0])):
        np.testing.assert_array_equal(frame.points, np.c_[n, 2 * n, 0 * n])
        for attr, values in {"time": n * 0.002, "intensity": 100 + n, "ring": n % 4}.items():
            np.testing.assert_allclose(frame.attrs[attr], values, rtol=1e-6)
        assert (frame.sensor.kind, frame.sensor.coordinate_frame) == ("lidar", frame_id)
    assert len(empty) == 0


def test_a_real_lidar_keeps_its_far_points(data, store):
    def far_fraction_lost(frame):
        far = frame.points.norm(dim=1).quantile(0.9)
        return 1 - (remove_outliers(frame).points.norm(dim=1) > far).sum() / (len(frame) / 10)

    path = data / "sensors/ros/luminar_pointcloud2.bag"
    frames = replayed(path)
    assert {(frame.sensor.kind, *frame.sensor.up) for frame in frames} == {("lidar", 0, 0, 1)}
    assert far_fraction_lost(frames[0]) < far_fraction_lost(replayed(path, sensor="unknown")[0]) / 2


def test_a_topic_has_one_sensor_and_the_user_may_name_it(data, store, tmp_path):
    view = sg.read(min((data / "sensors/depth/d435_room_fixed").rglob("*.png")))
    grid = np.full((480 * 640, 3), np.nan)
    grid[view.index] = view.points
    clouds = [np.zeros((0, 3)), grid.reshape(480, 640, 3), np.array([[1.0, 0, 0]])]
    messages = [("/points", bags.point_cloud(store, points)) for points in clouds]
    path = bags.write_ros2(tmp_path / "a.db3", store, messages)
    sensors = [frame.sensor for frame in replayed(path)]
    assert {(s.kind, s.coordinate_frame, *s.up) for s in sensors} == {("depth", "top", 0, -1, 0)}
    assert [s.intrinsics and s.intrinsics.fx for s in sensors] == [None, 617.25, None]
    for given, up in (("lidar", (0, 0, 1)), (sg.Sensor(kind="lidar", up=(1, 0, 0)), (1, 0, 0))):
        sensors = [frame.sensor for frame in replayed(path, sensor=given)]
        assert {(s.kind, s.coordinate_frame, *s.up) for s in sensors} == {("lidar", "top", *up)}
    with pytest.raises(sg.InputError, match="sensor must be"):
        sg.replay(path, sensor="sonar")
