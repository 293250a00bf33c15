"""Every real capture, against the figures that its vendor's own tools give."""

import numpy as np
import pytest

import streamgeo as sg
from tests.drivers.helpers import replayed

OS128 = [107647, 107357, 107532], [(-216.55, -42.05, -4.31), (181.14, 64.75, 17.42)]
SICK_BOX = [(-0.284, -2.868, 0), (1.410, 1.276, 0)]
CAPTURES = {
    "lidar/ouster/OS-1-128_v2.3.0_1024x10_lb_n3.pcap": (["ouster.sdk"], *OS128),
    "lidar/ouster/OS-1-128_v2.3.0_1024x10_lb_n3.osf": (["ouster.sdk"], *OS128),
    "lidar/ouster/OS-0-32-U1_v2.2.0_1024x10.pcap": (
        ["ouster.sdk"],
        [21631],
        [(-8.96, -38.49, -2.14), (29.36, 44.95, 43.23)],
    ),
    "lidar/ouster/OS-1-32-G_v2.1.1_1024x10.pcap": (
        ["ouster.sdk"],
        [27310],
        [(-204.15, -100.30, -5.13), (117.58, 154.44, 12.13)],
    ),
    "lidar/ouster/osf_fw_3.2_10scans.osf": (
        ["ouster.sdk"],
        [6156, 6145, 6180, 6173, 6186, 6151, 6079, 6097, 6085, 6104],
        [(-5.54, -25.63, -1.41), (97.86, 23.30, 10.30)],
    ),
    "ros/luminar_pointcloud2.bag": (
        ["rosbags"],
        [35707, 36055, 36267, 36457, 36336],
        [(-200.435, 4.552, -17.019), (192.974, 250.787, 6.450)],
    ),
    "ros/ros2_vlp16_packets": (
        ["rosbags", "velodyne_decoder"],
        [14885, 14845, 14868, 14816],
        [(-8.11, -12.54, -0.70), (2.46, 8.11, 2.19)],
    ),
    "ros/ouster_packets_512x10.bag": (
        ["rosbags", "ouster.sdk"],
        [28751],
        [(-9.65, -2.08, -0.95), (3.41, 10.90, 2.95)],
    ),
}


@pytest.mark.parametrize("name", CAPTURES)
def test_counts_and_boxes(data, sdk, name):
    modules, counts, box = CAPTURES[name]
    for module in modules:
        sdk(module)
    frames = replayed(data / "sensors" / name)
    assert [len(frame) for frame in frames] == counts
    np.testing.assert_allclose(frames[0].bounds, box, atol=0.006)
    assert (np.diff([frame.timestamp_ns for frame in frames]) > 0).all()
    assert all(0.05 < np.ptp(frame.attrs["time"].numpy()) < 0.11 for frame in frames)


@pytest.mark.parametrize(
    "name",
    [
        "sick_lidar_radar.bag",
        "converted_sick_mcap",
        "converted_sick_sqlite3",
        "converted_sick_mcap/converted_sick_mcap.mcap",
        "converted_sick_sqlite3/converted_sick_sqlite3.db3",
    ],
)
def test_a_bag_of_several_topics_lists_them_and_plays_the_one_chosen(data, sdk, name):
    sdk("rosbags")
    path = data / "sensors" / "ros" / name
    for options in ({}, {"topic": "/clod"}):
        with pytest.raises(sg.InputError, match=r"/cloud \(.*/cloud_radar_rawtarget"):
            sg.replay(path, **options)
    frames = replayed(path, topic="/cloud")
    assert (len(frames), len(frames[0])) == (89, 541 - 34)
    np.testing.assert_allclose(frames[0].bounds, SICK_BOX, atol=0.001)
    assert len(replayed(path, topic="/cloud_radar_rawtarget")) == 139


@pytest.mark.parametrize(
    ("name", "module"),
    [
        ("lidar/velodyne/sample_velodyne_vlp16_gps.pcap", "velodyne_decoder"),
        ("lidar/ouster/osf_fw_3.2_10scans.osf", "ouster.sdk"),
        ("ros/luminar_pointcloud2.bag", "rosbags"),
        ("depth/realsense_bag/single_depth_color_640x480.bag", "pyrealsense2"),
    ],
)
@pytest.mark.parametrize("damage", ["cut", "empty", "junk"])
def test_a_damaged_capture_is_an_error_that_names_it(data, sdk, tmp_path, name, module, damage):
    sdk(module), sdk("rosbags")
    whole = (data / "sensors" / name).read_bytes()
    path = (tmp_path / "damaged").with_suffix((data / name).suffix)
    path.write_bytes(
        {"cut": whole[: len(whole) * 2 // 3], "empty": b"", "junk": whole[::-1]}[damage]
    )
    with pytest.raises(sg.FormatError, match="damaged"):
        replayed(path)


def test_an_option_that_the_format_lacks_is_refused_with_those_it_has(data, sdk):
    sdk("velodyne_decoder")
    with pytest.raises(sg.InputError, match=r"topic.*returns"):
        sg.replay(data / "sensors/lidar/velodyne/sample_velodyne_vlp16_gps.pcap", topic="/a")
