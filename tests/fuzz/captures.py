"""Made-up captures of each sensor. A writer returns the name of a file, the way to spoil its
bytes, and a function from that name to frames."""

import struct
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import torch
from streamgeo_drivers import from_depth_image, from_pointcloud2
from streamgeo_drivers.ouster import metadata
from streamgeo_drivers.ouster.scans import OusterAssembler
from streamgeo_drivers.packets import scans
from streamgeo_drivers.velodyne.scans import VelodyneAssembler

import streamgeo as sg
from streamgeo.stream.sources.replay import opener
from tests.drivers.bags import point_cloud, ros2_types, write_ros2
from tests.drivers.helpers import encode_rvl, write_pcap
from tests.fuzz.mutations import any_bytes, any_json


def replayed(path):
    return opener(path, torch.device("cpu"), {})()


def velodyne_packets():
    """A VLP-16's turn and a half, in coarse steps."""
    echoes = 32 * struct.pack("<HB", 2500, 9)
    return [
        b"".join(struct.pack("<HH", 0xEEFF, (12 * n + k) * 200 % 36000) + echoes for k in range(12))
        + struct.pack("<IBB", 1327 * n, 0x37, 0x22)
        for n in range(22)
    ]


def ouster_packets():
    """Most of a scan, and its metadata in a.json."""
    core = import_module("ouster.sdk.core")
    info = core.SensorInfo.from_default(core.LidarMode("512x10"))
    info.config.udp_port_lidar = 7502
    Path("a.json").write_text(info.to_json_string())
    scan = core.LidarFrame(info)
    scan.frame_id, scan.status[:], scan.field("RANGE")[::8] = 7, 2**32 - 1, 5000
    scan.measurement_id[:], scan.timestamp[:] = np.arange(512), 10**9 + 195_312 * np.arange(512)
    scan.packet_timestamp[:] = 1
    packets = core.frame_to_packets(scan, core.PacketFormat(info), 0, 0)
    return [packet.buf.tobytes() for packet in packets[:4]]


def pcap(make, name="a.pcap", spoil=any_bytes, **options):
    write_pcap(import_module("dpkt"), Path("a.pcap"), {"127.0.0.1": make()}, **options)
    return name, spoil, lambda _: replayed("a.pcap")


def packets(make, assembler):
    """As a live sensor's socket hands them over."""
    valid = make()
    size = len(valid[0])
    Path("packets").write_bytes(b"".join(valid))

    def spoil(_, random):
        spoiled = [any_bytes(each, random) if random.random() < 0.3 else each for each in valid]
        spoiled.insert(random.randrange(len(valid)), random.choice(valid))
        return b"".join(each[:size].ljust(size) for each in spoiled)

    def frames(path):
        data = Path(path).read_bytes()
        arrivals = ((data[at : at + size], 10**18 + at) for at in range(0, len(data), size))
        return scans(assembler(), arrivals, path)

    return "packets", spoil, frames


def ros_messages(encoding="32FC1"):
    """The ROS 1 type store, and a message of each kind by its topic."""
    typesys = import_module("rosbags.typesys")
    store = typesys.get_typestore(typesys.Stores.ROS1_NOETIC)

    def make(name, *values):
        return store.types[name.replace("/", "/msg/")](*values)

    header = make("std_msgs/Header", 1, make("builtin_interfaces/Time", 1_700_000_000, 5), "top")
    names = ["x", "y", "z", "rgb", "time_sec", "time_nsec", "normal_x", "normal_y", "normal_z", "t"]
    fields = [make("sensor_msgs/PointField", name, 4 * n, 7, 1) for n, name in enumerate(names)]
    data = np.arange(60, dtype=np.float32).view(np.uint8)
    k, roi = np.array([5.0, 0, 2, 0, 5, 1, 0, 0, 1]), make("sensor_msgs/RegionOfInterest", *[0] * 5)
    lens = "plumb_bob", np.full(5, 0.01), k, np.eye(3).ravel(), np.zeros(12)
    rvl = np.frombuffer(bytes(12) + encode_rvl(np.arange(60).reshape(6, 10) % 7 * 300), np.uint8)
    return store, {
        "/points": make("sensor_msgs/PointCloud2", header, 2, 3, fields, 0, 40, 120, data, 1),
        "/depth/image": make("sensor_msgs/Image", header, 6, 10, encoding, 0, 40, data),
        "/depth/rvl": make(
            "sensor_msgs/CompressedImage", header, "16UC1; compressedDepth rvl", rvl
        ),
        "/depth/camera_info": make("sensor_msgs/CameraInfo", header, 6, 10, *lens, 0, 0, roi),
    }


def message(convert, topic, *others, **options):
    """One message as it is sent, spoiled in ways that rosbags still reads."""
    store, messages = ros_messages(**options)
    kind = messages[topic].__msgtype__
    Path("message").write_bytes(store.serialize_ros1(messages[topic], kind))

    def spoil(data, random):
        while True:
            try:
                store.deserialize_ros1(spoiled := any_bytes(data, random), kind)
            except Exception:
                continue
            return spoiled

    def frames(path):
        given = messages | {topic: store.deserialize_ros1(Path(path).read_bytes(), kind)}
        return [convert(*(given[name] for name in messages if name in (topic, *others)))]

    return "message", spoil, frames


def bag(*topics):
    store, messages = ros_messages()
    with import_module("rosbags.rosbag1").Writer("a.bag") as writer:
        for topic in topics:
            kind = messages[topic].__msgtype__
            link = writer.add_connection(topic, kind, typestore=store)
            writer.write(link, 10**18, store.serialize_ros1(messages[topic], kind))

    def spoil(data, random):
        # The header is padded to 4 kB.
        at = random.choice((0, 4096, random.randrange(4096, len(data))))
        return data[:at] + any_bytes(data[at:], random)

    return "a.bag", spoil, bag_frames


def bag_frames(path):
    try:
        yield from replayed(path)
    except sg.FormatError as error:
        # rosbags and mcap reserve, but never touch, the bytes that a record's header claims.
        raise error from None


def ros2_bag(name):
    store = ros2_types()
    message = point_cloud(store, np.arange(30, dtype=np.float32).reshape(10, 3))
    write_ros2(Path(name), store, [("/points", message)])
    return name, any_bytes, bag_frames


_DEPTH = "/depth/image", "/depth/camera_info"
_VELODYNE, _OUSTER = ("velodyne_decoder", "dpkt"), ("ouster", "dpkt")

# Each writer, and the packages that it needs.
WRITERS = {
    "velodyne.pcap": (partial(pcap, velodyne_packets), *_VELODYNE),
    "velodyne.pcapng": (partial(pcap, velodyne_packets, ng=True, mtu=504), *_VELODYNE),
    "velodyne_packets": (partial(packets, velodyne_packets, VelodyneAssembler), *_VELODYNE),
    "ouster.pcap": (partial(pcap, ouster_packets, mtu=1480), *_OUSTER),
    "ouster.json": (partial(pcap, ouster_packets, "a.json", any_json), *_OUSTER),
    "ouster_packets": (
        partial(packets, ouster_packets, lambda: OusterAssembler(metadata.load("a.json"))),
        *_OUSTER,
    ),
    "PointCloud2": (partial(message, from_pointcloud2, "/points"), "rosbags"),
    "Image": (partial(message, from_depth_image, *_DEPTH), "rosbags"),
    "CameraInfo": (partial(message, from_depth_image, *_DEPTH[::-1]), "rosbags"),
    "rvl": (partial(message, from_depth_image, "/depth/rvl", _DEPTH[1]), "rosbags"),
    "16UC1": (partial(message, from_depth_image, *_DEPTH[::-1], encoding="16UC1"), "rosbags"),
    "points.bag": (partial(bag, "/points"), "rosbags"),
    "points.mcap": (partial(ros2_bag, "a.mcap"), "rosbags", "mcap"),
    "points.db3": (partial(ros2_bag, "a.db3"), "rosbags"),
    "depth.bag": (partial(bag, *_DEPTH), "rosbags"),
}
