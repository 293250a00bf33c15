"""Writing ROS messages and bags, as the recorders of ROS 1 and ROS 2 do."""

import sqlite3
from contextlib import closing
from importlib import import_module

import numpy as np

STAMP = 1_700_000_000


def ros1_types():
    typesys = import_module("rosbags.typesys")
    return typesys.get_typestore(typesys.Stores.ROS1_NOETIC)


def ros2_types():
    typesys = import_module("rosbags.typesys")
    return typesys.get_typestore(typesys.Stores.LATEST)


def make(store, name, *values):
    return store.types[name.replace("/", "/msg/")](*values)


def header(store, frame_id="top", second=0):
    counts = "seq" in store.types["std_msgs/msg/Header"].__dataclass_fields__
    stamp = make(store, "builtin_interfaces/Time", STAMP + second, 0)
    return make(store, "std_msgs/Header", *[0] * counts, stamp, frame_id)


def point_cloud(store, points, **options):
    """A PointCloud2 of (N, 3) or (H, W, 3) points."""
    height, width = (1, *points.shape[:-1])[-2:]
    fields = [
        make(store, "sensor_msgs/PointField", name, 4 * n, 7, 1) for n, name in enumerate("xyz")
    ]
    data = points.astype("<f4").ravel().view(np.uint8)
    layout = height, width, fields, False, 12, 12 * width
    return make(store, "sensor_msgs/PointCloud2", header(store, **options), *layout, data, False)


def write_ros1(path, store, messages):
    """Write (topic, message) pairs to a .bag."""
    with import_module("rosbags.rosbag1").Writer(path) as bag:
        links = {}
        for number, (topic, message) in enumerate(messages):
            kind = message.__msgtype__
            if topic not in links:
                links[topic] = bag.add_connection(topic, kind, typestore=store)
            bag.write(links[topic], STAMP * 10**9 + number, store.serialize_ros1(message, kind))
    return path


def write_ros2(path, store, messages, *, pack=bytes, **mcap_options):
    """Write (topic, message) pairs to a lone .mcap, or to a .db3 without definitions."""
    kinds = {topic: message.__msgtype__ for topic, message in messages}
    records = [
        (topic, STAMP * 10**9 + number, pack(bytes(store.serialize_cdr(message, kinds[topic]))))
        for number, (topic, message) in enumerate(messages)
    ]
    if path.suffix == ".db3":
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("CREATE TABLE topics(id, name, type, serialization_format)")
            database.execute("CREATE TABLE messages(topic_id, timestamp, data)")
            database.executemany("INSERT INTO topics VALUES (?1, ?1, ?2, 'cdr')", kinds.items())
            database.executemany("INSERT INTO messages VALUES (?, ?, ?)", records)
        return path
    with path.open("wb") as file:
        writer, channels = import_module("mcap.writer").Writer(file, **mcap_options), {}
        writer.start(profile="ros2")
        for topic, kind in kinds.items():
            text = store.generate_msgdef(kind, ros_version=2)[0].encode()
            schema = writer.register_schema(kind, "ros2msg", text)
            channels[topic] = writer.register_channel(topic, "cdr", schema)
        for topic, time_ns, raw in records:
            writer.add_message(channels[topic], time_ns, raw, time_ns)
        writer.finish()
    return path
