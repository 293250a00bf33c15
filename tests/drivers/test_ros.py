import inspect
from types import SimpleNamespace

import imageio.v3 as imageio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from streamgeo_drivers import from_pointcloud2

import streamgeo as sg
from tests.drivers.helpers import replayed

TYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"]
STAMP = 1_700_000_000


def cloud(columns, *, height=1, order="<", gap=0, row_gap=0):
    """A PointCloud2 of `columns`, with `gap` bytes before a field and `row_gap` after a row."""
    fields, parts, offset = [], [], 0
    for name, values in columns.items():
        count = values[0].size
        raw = values.astype(values.dtype.newbyteorder(order)).reshape(len(values), -1).view("u1")
        kind = TYPES.index(values.dtype.str[1:]) + 1
        fields.append(SimpleNamespace(name=name, offset=offset + gap, datatype=kind, count=count))
        parts.append(np.pad(raw, ((0, 0), (gap, 0)), constant_values=255))
        offset += parts[-1].shape[1]
    rows = np.pad(np.hstack(parts).reshape(height, -1), ((0, 0), (0, row_gap)))
    return SimpleNamespace(
        header=SimpleNamespace(stamp=SimpleNamespace(sec=STAMP, nanosec=0), frame_id="top"),
        height=height,
        width=len(parts[0]) // height,
        fields=fields,
        is_bigendian=order == ">",
        point_step=offset,
        row_step=rows.shape[1],
        data=rows.tobytes(),
    )


def xyz(count=2):
    return {axis: np.ones(count, "f4") for axis in "xyz"}


@given(
    st.sampled_from("<>"),
    st.integers(0, 3),
    st.integers(0, 5),
    st.sampled_from(["f4", "f8"]),
    st.integers(0, 99),
)
def test_any_layout_keeps_each_attribute_with_its_point(order, gap, row_gap, kind, seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(12, 3)).astype(kind)
    points[2], points[7, 1] = 0, np.nan
    attrs = {f"as_{t}": rng.integers(0, 100, 12).astype(t) for t in TYPES}
    attrs["histogram"] = rng.random((12, 4)).astype("f4")
    columns = {**dict(zip("xyz", points.T, strict=True)), **attrs}
    shuffled = {name: columns[name] for name in rng.permutation(list(columns)).tolist()}
    frame = from_pointcloud2(cloud(shuffled, height=3, order=order, gap=gap, row_gap=row_gap))
    kept = np.delete(np.arange(12), [2, 7])
    np.testing.assert_array_equal(frame.index, kept)
    np.testing.assert_array_equal(frame.points, points[kept], strict=True)
    for name, values in attrs.items():
        np.testing.assert_array_equal(frame.attrs[name], values[kept], strict=True)


@pytest.mark.parametrize("order", "<>")
def test_packed_colours_and_normals_are_unpacked(order):
    rgb = np.array([0xFF801020, 0x00010203], "u4").view("f4")  # The first is a NaN as a float.
    normals = {f"normal_{axis}": np.full(2, n, "f4") for n, axis in enumerate("xyz")}
    frame = from_pointcloud2(cloud({**xyz(), "rgb": rgb, **normals}, order=order))
    assert frame.attrs["colors"].tolist() == [[128, 16, 32], [1, 2, 3]]
    assert frame.attrs["normals"].tolist() == 2 * [[0, 1, 2]]


@pytest.mark.parametrize(
    "fields",
    [
        {"t": np.array([0, 5e7], "u4")},
        {"time": np.array([0, 0.05], "f4")},
        {"timestamp": STAMP + np.array([0, 0.05])},
        {"timestamp": 1e9 * (STAMP + np.array([0, 0.05]))},
        {"time_sec": np.full(2, STAMP, "u4"), "time_nsec": np.array([0, 5e7], "u4")},
    ],
)
def test_each_drivers_point_time_becomes_seconds_after_the_stamp(fields):
    frame = from_pointcloud2(cloud({**xyz(), **fields}))
    assert frame.attrs["time"].tolist() == pytest.approx([0, 0.05], abs=1e-6)


def test_an_empty_cloud_passes_and_a_broken_one_is_named():
    message = cloud(xyz())
    message.data = message.data[:-1]
    with pytest.raises(sg.InputError, match="too few"):
        from_pointcloud2(message)
    message.width = 0
    assert len(from_pointcloud2(message)) == 0
    with pytest.raises(sg.InputError, match="x, y and z"):
        from_pointcloud2(cloud({"range": np.ones(2, "f4")}))


def test_a_real_unaligned_message(data, sdk):
    typesys = sdk("rosbags.typesys")
    raw = (data / "sensors" / "ros" / "pointcloud2_message.cdr").read_bytes()
    store = typesys.get_typestore(typesys.Stores.LATEST)
    message = store.deserialize_cdr(raw, "sensor_msgs/msg/PointCloud2")
    frame = from_pointcloud2(message)
    assert len(frame) == 64000 - 4578
    np.testing.assert_allclose(
        frame.bounds, [(-77.489, -14.607, -7.218), (9.913, 97.826, 4.448)], atol=1e-3
    )
    rows = message.data.view("3f4, f4, u2, f8")[frame.index]
    for name, column in (("intensity", "f1"), ("ring", "f2"), ("timestamp", "f3")):
        np.testing.assert_array_equal(frame.attrs[name], rows[column])


def write_depth_bag(sdk, path, images, *, info_width=640, info_topic="/camera/depth/camera_info"):
    """A ROS 1 bag if `path` ends in .bag, and otherwise a ROS 2 one."""
    typesys, ros1 = sdk("rosbags.typesys"), path.suffix == ".bag"
    store = typesys.get_typestore(typesys.Stores.ROS1_NOETIC if ros1 else typesys.Stores.LATEST)
    serialize = store.serialize_ros1 if ros1 else store.serialize_cdr

    def make(name, *values):
        return store.types[name.replace("/", "/msg/")](*values)

    k = np.array([617.25, 0, 317.3921, 0, 617.5486, 245.9802, 0, 0, 1])
    p = np.pad(k.reshape(3, 3), ((0, 0), (0, 1))).ravel()
    roi = make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    writer = sdk("rosbags.rosbag1" if ros1 else "rosbags.rosbag2").Writer
    # Newer releases need to be told the version, and the one that ouster-sdk pins cannot be.
    version = {"version": 8} if "version" in inspect.signature(writer).parameters else {}
    with writer(path, **version) as bag:
        topics = {"Image": "/camera/depth/image_rect_raw", "CameraInfo": info_topic}
        types = {kind: f"sensor_msgs/msg/{kind}" for kind in topics}
        links = {
            kind: bag.add_connection(topic, types[kind], typestore=store)
            for kind, topic in topics.items()
        }
        for number, image in enumerate(images):
            stamp = make("builtin_interfaces/Time", STAMP + number, 5)
            header = make("std_msgs/Header", *[2 * number][:ros1], stamp, "depth_optical_frame")
            encoding = "16UC1" if image.dtype == np.uint16 else "32FC1"
            values = {
                "Image": (480, 640, encoding, 0, image.strides[0], image.view("u1").ravel()),
                "CameraInfo": (
                    480,
                    info_width,
                    "plumb_bob",
                    np.zeros(5),
                    k,
                    np.eye(3).ravel(),
                    p,
                    0,
                    0,
                    roi,
                ),
            }
            for kind, link in links.items():
                raw = serialize(make(f"sensor_msgs/{kind}", header, *values[kind]), types[kind])
                bag.write(link, (STAMP + number) * 10**9, raw)
    return path


@pytest.mark.parametrize("name", ["ros1.bag", "ros2"])
@pytest.mark.parametrize("metres", [False, True])
def test_real_depth_images_become_the_same_points_from_any_bag(data, sdk, tmp_path, name, metres):
    paths = sorted((data / "sensors/depth/d435_room_fixed").rglob("*.png"))[:3]
    images = [imageio.imread(path) for path in paths]
    written = [np.float32(np.where(i, i / 1000, np.nan)) for i in images] if metres else images
    frames = replayed(write_depth_bag(sdk, tmp_path / name, written))
    assert [len(frame) for frame in frames] == [np.count_nonzero(image) for image in images]
    np.testing.assert_allclose(
        frames[0].bounds, [(-1.232, -1.346, 1.407), (1.291, 0.6, 3.919)], atol=1e-3
    )
    assert [frame.sequence for frame in frames] == ([0, 2, 4] if name == "ros1.bag" else [0, 1, 2])
    assert (frames[1].timestamp_ns, frames[1].clock) == ((STAMP + 1) * 10**9 + 5, "ros")
    assert frames[0].sensor.up.tolist() == [0, -1, 0]


def test_a_depth_image_needs_a_camera_info_of_its_own_size(sdk, tmp_path):
    images = [np.ones((480, 640), np.uint16)]
    with pytest.raises(sg.FormatError, match=r"640x480.*320x480"):
        sg.replay(write_depth_bag(sdk, tmp_path / "a.bag", images, info_width=320))
    path = write_depth_bag(sdk, tmp_path / "b.bag", images, info_topic="/elsewhere")
    with pytest.raises(sg.InputError, match=r"camera_info=.*/elsewhere"):
        sg.replay(path)
    [frame] = replayed(path, camera_info="/elsewhere", depth_unit=0.25)
    assert frame.points[:, 2].unique().tolist() == [0.25]


@pytest.mark.parametrize(
    ("name", "kind", "scale", "start", "wild"),
    [
        ("t", "u4", 1e9, 0, 3.6e9),
        ("time", "f4", 1, 0, np.nan),
        ("time", "f4", 1, 0, -3600),
        ("timestamp", "f8", 1, STAMP, 0),
        ("timestamp", "f8", 1, STAMP, 1e300),
        ("timestamp", "f8", 1e9, STAMP, 0),
    ],
)
def test_wild_times_spoil_no_others(name, kind, scale, start, wild):
    seconds = np.arange(100) * 1e-3
    values = ((start + seconds) * scale).astype(kind)
    values[[40, 98, 99]] = wild
    frame = from_pointcloud2(cloud({**xyz(100), name: values}))
    np.testing.assert_allclose(frame.attrs["time"], seconds.clip(max=0.097), atol=2e-6)
