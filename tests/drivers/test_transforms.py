import numpy as np
import pytest
import reactivex
from scipy.spatial.transform import Rotation

import streamgeo as sg
from streamgeo import ops
from tests.drivers import bags
from tests.drivers.bags import STAMP, header, make


@pytest.fixture
def store(sdk):
    sdk("rosbags"), sdk("mcap")
    return bags.ros2_types()


def turn(store, yaw):
    return make(store, "geometry_msgs/Quaternion", 0.0, 0.0, np.sin(yaw / 2), np.cos(yaw / 2))


def tf(store, parent, child, second, x, yaw=0.0):
    shift = make(store, "geometry_msgs/Vector3", float(x), 0.0, 0.0)
    pose = make(store, "geometry_msgs/Transform", shift, turn(store, yaw))
    link = make(store, "geometry_msgs/TransformStamped", header(store, parent, second), child, pose)
    return make(store, "tf2_msgs/TFMessage", [link])


def odom(store, second, x):
    place = make(store, "geometry_msgs/Point", float(x), 0.0, 0.0)
    pose = make(store, "geometry_msgs/Pose", place, turn(store, 0))
    still = make(store, "geometry_msgs/Vector3", 0.0, 0.0, 0.0)
    twist = make(store, "geometry_msgs/Twist", still, still)
    pose = make(store, "geometry_msgs/PoseWithCovariance", pose, np.zeros(36))
    twist = make(store, "geometry_msgs/TwistWithCovariance", twist, np.zeros(36))
    return make(store, "nav_msgs/Odometry", header(store, "odom", second), "base", pose, twist)


def place(bag, seconds, name="top", **options):
    sensor = sg.Sensor(coordinate_frame=name)
    frame = sg.Frame(
        [], timestamp_ns=STAMP * 10**9 + round(seconds * 1e9), clock="ros", sensor=sensor
    )
    [frame] = sg.iterate(reactivex.of(frame).pipe(ops.poses(bag, **options)))
    return pytest.approx(frame.pose[:2, 3].tolist(), abs=1e-6)


def test_poses_follow_the_tree(store, tmp_path):
    messages = [
        ("/tf_static", tf(store, "base", "/top", 0, 1)),
        *(("/tf", tf(store, "odom", "base", at, 10 * at, at * np.pi / 2)) for at in (2, 0, 1, 1)),
        *(("/tf", tf(store, "map", "odom", at, 100)) for at in (0, 2)),
        *(("/wheels", odom(store, at, 7 * at)) for at in (0, 2)),
    ]
    bag = bags.write_ros2(tmp_path / "a.mcap", store, messages)
    assert place(bag, 0.5) == [5 + 0.5**0.5, 0.5**0.5]
    assert place(bag, 1, world="map") == [110, 1]
    assert place(bag, 1, topic="/wheels") == [8, 0]
    assert place(bag, 2.1, topic="/wheels") == [15.7, 0]
    assert place(bag, 1, "other", coordinate_frame="base") == [10, 0]
    for seconds, options, named in [
        (3, {}, "span every"),
        (1, {"name": "tops"}, "no transform for 'tops'.*'top'"),
        (1, {"world": "earth"}, "no transform for 'earth'"),
        (1, {"topic": "/gps"}, "no poses on '/gps'.*/wheels"),
    ]:
        with pytest.raises(sg.InputError, match=named):
            place(bag, seconds, **options)


def test_transforms_before_poses_leave_the_points_where_they_are_in_the_world(store, tmp_path):
    messages = [("/tf_static", tf(store, "base", "top", 0, 1, 0.5))]
    messages += [("/tf", tf(store, "odom", "base", at, 10 * at, at)) for at in (0, 2)]
    bag = bags.write_ros2(tmp_path / "a.mcap", store, messages)
    sensor = sg.Sensor(coordinate_frame="top")
    scan = sg.Frame([[3.0, 2, 1]], timestamp_ns=(STAMP + 1) * 10**9, clock="ros", sensor=sensor)
    mount = sg.motion.se3_exp(np.r_[1, 0, 0, 0, 0, 0]) @ sg.motion.se3_exp(np.r_[np.zeros(5), 0.5])
    unnamed, named = ops.transform(mount), ops.transform(mount, coordinate_frame="base")

    def in_world(frames, poses=bag, **options):
        [frame] = sg.iterate(frames.pipe(ops.poses(poses, **options), ops.to_world()))
        return pytest.approx(frame.points[0].tolist(), abs=1e-5)

    expected = in_world(reactivex.of(scan)).expected
    for steps in [unnamed], [named], [unnamed, unnamed], [named, unnamed]:
        assert in_world(reactivex.of(scan).pipe(*steps)) == expected
    moved = reactivex.of(scan).pipe(unnamed)
    assert in_world(moved, coordinate_frame="base") == expected
    recording, saved = tmp_path / "moved.zarr", tmp_path / "moved.mcap"
    sg.run(moved.pipe(ops.poses(bag), ops.record(recording), ops.save_bag(saved)))
    assert in_world(sg.replay(recording)) == expected
    assert in_world(sg.replay(saved), saved, world="world") == expected


def test_odometry_moves_what_tf_does_not(store, tmp_path):
    mount = [("/tf_static", tf(store, "base", "top", 0, 1))]
    wheels = [("/odom", odom(store, at, 7 * at)) for at in (0, 2)]
    assert place(bags.write_ros2(tmp_path / "a.db3", store, mount + wheels), 1) == [8, 0]
    cloud = [("/points", bags.point_cloud(store, np.ones((1, 3))))]
    for name, messages, named in [("b.db3", mount, "Nothing in"), ("c.db3", cloud, "has no /tf")]:
        with pytest.raises(sg.InputError, match=named):
            place(bags.write_ros2(tmp_path / name, store, messages), 1)


@pytest.mark.parametrize(
    ("name", "child"), [("nav2_turtlebot.mcap", "base_link"), ("tf_example.bag", "base_footprint")]
)
def test_real_bags_give_their_own_messages_poses(store, data, name, child):
    from streamgeo_drivers.ros.messages import nanoseconds
    from streamgeo_drivers.ros.reader import Bag

    with Bag(path := data / "sensors/ros/tf" / name) as bag:
        links = [link for *_, message in bag.messages("/tf") for link in message.transforms]
    link = [link for link in links if link.child_frame_id == child][400]
    sensor = sg.Sensor(coordinate_frame=child)
    frame = sg.Frame([], timestamp_ns=nanoseconds(link.header.stamp), clock="ros", sensor=sensor)
    [frame] = sg.iterate(reactivex.of(frame).pipe(ops.poses(path)))
    shift, q = link.transform.translation, link.transform.rotation
    np.testing.assert_allclose(frame.pose[:3, 3], [shift.x, shift.y, shift.z], atol=1e-6)
    expected = Rotation.from_quat([q.x, q.y, q.z, q.w]).as_matrix()
    np.testing.assert_allclose(frame.pose[:3, :3], expected, atol=1e-6)
