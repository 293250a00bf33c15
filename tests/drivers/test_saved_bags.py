"""Bags and messages that we write, read by rosbags' own decoder and by mcap's own reader."""

import runpy
import sys
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
import reactivex
import streamgeo_drivers as ros
import torch
from reactivex import operators
from scipy.spatial.transform import Rotation
from streamgeo_drivers.ros import cdr, exact

import streamgeo as sg
from streamgeo import ops
from streamgeo.cli.entry import execute
from tests.conftest import ROOT
from tests.io.helpers import assert_same, every_kind
from tests.viewer.obstacles import CENTERS, HOSTILE, SIZE, VELOCITY, YAW, tracked


@pytest.fixture(autouse=True)
def typesys(sdk):
    sdk("mcap")
    return sdk("rosbags.typesys")


def save(path, frames, **options):
    sg.run(reactivex.from_iterable(frames).pipe(ops.save_bag(path, **options)))
    return path


def decoded(typesys, data, name, text=None):
    store = typesys.get_typestore(typesys.Stores.EMPTY)
    store.register(typesys.get_types_from_msg(text or cdr.definition(name), name))
    message = store.deserialize_cdr(data, name)
    assert bytes(store.serialize_cdr(message, name)) == data
    return message


def xyz(vector):
    return [vector.x, vector.y, vector.z]


def turned(quaternion, vector):
    return Rotation.from_quat([*xyz(quaternion), quaternion.w]).apply(vector)


def test_definitions_are_those_that_rosbags_knows(typesys):
    known = typesys.get_typestore(typesys.Stores.LATEST).types
    for name in ("sensor_msgs/msg/PointCloud2", "tf2_msgs/msg/TFMessage", exact.TYPE):
        store = typesys.get_typestore(typesys.Stores.EMPTY)
        store.register(typesys.get_types_from_msg(cdr.definition(name), name))
        for inner, kind in store.types.items():
            theirs = {n: t for n, t in known[inner].__annotations__.items() if n.islower()}
            assert list(kind.__annotations__.items()) == list(theirs.items())


def test_another_reader_finds_the_clouds_poses_boxes_and_markers(tmp_path, sdk, typesys):
    frame = tracked(4).with_attrs(colors=np.tile(np.uint8([1, 2, 3]), (900, 1)))
    with save(tmp_path / "a.mcap", [frame]).open("rb") as file:
        reader = sdk("mcap.reader").make_reader(file, validate_crcs=True)
        assert reader.get_header().profile == "ros2" and reader.get_summary().chunk_indexes
        found = {
            channel.topic: decoded(typesys, message.data, schema.name, schema.data.decode())
            for schema, channel, message in reader.iter_messages()
        }
    cloud = ros.from_pointcloud2(found["/points"])
    assert (cloud.timestamp_ns, cloud.sensor.coordinate_frame) == (frame.timestamp_ns, "lidar")
    assert cloud.points.equal(frame.points) and cloud.attrs["colors"].equal(frame.attrs["colors"])
    [link] = found["/tf"].transforms
    assert (link.header.frame_id, link.child_frame_id) == ("world", "lidar")
    assert xyz(link.transform.translation) == [4, 0, 0]
    detections = found["/detections"].detections
    assert [one.id for one in detections] == ["7", "8", "9"]
    assert [one.results[0].hypothesis.class_id for one in detections] == ["car", "car", HOSTILE]
    for one, center in zip(detections, CENTERS, strict=True):
        assert np.allclose([xyz(one.bbox.center.position), xyz(one.bbox.size)], [center, SIZE])
        assert np.allclose(turned(one.bbox.center.orientation, (1, 0, 0))[1], np.sin(YAW))
    clear, *markers = found["/markers"].markers
    assert clear.action == 3 and len({(one.ns, one.id) for one in markers}) == 7
    assert f"{HOSTILE} #9" in [one.text for one in markers]
    [arrow] = [one for one in markers if one.ns == "velocities"]
    assert np.allclose(turned(arrow.pose.orientation, (arrow.scale.x, 0, 0)), VELOCITY)


def test_replay_gives_back_every_frame_exactly_and_in_order(tmp_path):
    odd = {"x": [1, 2], "big": [2**60 + 1, -1], "flag": [True, False], "é\0": [np.nan, 1.0]}
    odd |= {"rgb": [5, 6], "colors": np.eye(2, 3), "half": torch.ones(2).bfloat16()}
    survey = sg.Frame(np.array([[0, 0, 0], [5e5, 4e6, 1e-3]]), odd, timestamp_ns=-5, label=HOSTILE)
    frames = [tracked(3), tracked(1), survey, *every_kind()]
    again = list(sg.replay(save(tmp_path / "a.mcap", frames), device="cpu"))
    assert len(again) == len(frames)
    for first, second in zip(frames[2:], again[2:], strict=True):
        assert_same(first, second)
    assert again[1].objects[2].track.id == 9 and again[1].pose.equal(frames[1].pose)
    assert again[1].object_boxes.rotation.equal(frames[1].object_boxes.rotation)


def test_runs_of_an_index_and_a_table_of_predictions_come_back_exactly(tmp_path):
    rng, frame = np.random.default_rng(0), tracked()
    gappy = np.flatnonzero(rng.random(2000) < 0.95)[:900]
    novel = [replace(one, novelty=rng.random()) for one in frame.object_predictions]
    mixed = [replace(novel[0], label=None, probabilities=torch.rand(3).double()), *novel[1:]]
    frames = [
        frame.replace(index=torch.tensor(index.copy()), object_predictions=tuple(answers))
        for index in (gappy, np.roll(gappy, 5) - 2**40, gappy[::-1])
        for answers in (frame.object_predictions, novel, mixed)
    ]
    again = sg.replay(save(tmp_path / "a.mcap", frames), device="cpu")
    for first, second in zip(frames, again, strict=True):
        assert first.index.equal(second.index)
        for one, other in zip(first.object_predictions, second.object_predictions, strict=True):
            assert (one.label, one.classes, one.novelty) == (
                other.label,
                other.classes,
                other.novelty,
            )
            torch.testing.assert_close(one.probabilities, other.probabilities, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["a", "ab", "abc", "abcd", "lidar"])
def test_messages_decode_whatever_their_texts_do_to_the_alignment(typesys, name):
    plain = tracked().replace(sensor=sg.Sensor(coordinate_frame=name))
    bare = plain.replace(object_predictions=None, object_tracks=None, object_boxes=None)
    for frame, markers in ((plain, 8), (bare, 4), (plain[:0], 1)):
        found = decoded(typesys, ros.to_detections(frame), "vision_msgs/msg/Detection3DArray")
        assert [one.header.frame_id for one in found.detections] == [name] * len(frame.objects)
        found = decoded(typesys, ros.to_markers(frame), "visualization_msgs/msg/MarkerArray")
        assert len(found.markers) == markers


def test_quaternions_are_those_of_scipy():
    turns = Rotation.concatenate(
        [Rotation.random(200, rng=0), Rotation.from_rotvec(np.pi * np.eye(3))]
    )
    found = sg.geometry.to_quaternions(3 * turns.as_matrix())
    assert np.allclose(abs((found * turns.as_quat()).sum(axis=1)), 1, atol=1e-12, rtol=0)


def test_a_killed_run_keeps_all_but_its_last_two_frames(tmp_path, caplog):
    path, states = tmp_path / "a.mcap", []
    frames = reactivex.from_iterable(map(tracked, range(6))).pipe(ops.save_bag(path))
    sg.run(frames, on_next=lambda _: states.append(path.exists() and path.read_bytes()))
    path.write_bytes(states[5])
    whole = [frame.sequence for frame in sg.replay(path)]
    assert whole[:4] == [0, 1, 2, 3]
    path.write_bytes(states[5][:-5000])
    assert [frame.sequence for frame in sg.replay(path)] in (whole, whole[:-1])
    assert "was not closed" in caplog.text
    path.write_bytes(states[5][:9000] + b"damage" + states[5][9006:])
    with pytest.raises(sg.FormatError):
        list(sg.replay(path))


def test_nothing_is_replaced_unasked_and_never_the_source(tmp_path):
    path = save(tmp_path / "a.mcap", map(tracked, range(9)))
    before = path.read_bytes()
    with pytest.raises(sg.ExistingFileError):
        ops.save_bag(path)
    with pytest.raises(sg.InputError, match="source itself"):
        sg.run(sg.replay(path).pipe(ops.save_bag(path, overwrite=True)))
    with pytest.raises(sg.InputError, match=r"end in \.mcap"):
        ops.save_bag(tmp_path / "a.bag")
    assert path.read_bytes() == before
    sg.run(sg.replay(path).pipe(ops.save_bag(tmp_path / "b.mcap"), operators.take(2)))
    assert (tmp_path / "b.mcap").read_bytes()[-8:] == before[:8]


def test_a_frame_that_cannot_be_saved_is_an_error_after_those_before_it(tmp_path):
    with pytest.raises(sg.InputError, match="info cannot be recorded"):
        save(tmp_path / "a.mcap", [tracked(), tracked(1).with_info(odd=object()), tracked(2)])
    assert [frame.sequence for frame in sg.replay(tmp_path / "a.mcap")] == [0]


def test_the_command_line_saves_a_bag(tmp_path):
    (chain := tmp_path / "c.toml").write_text('[[chain]]\noperator = "crop"\nmax_range = 7')
    source, output = save(tmp_path / "a.mcap", [tracked()]), tmp_path / "b.mcap"
    assert execute(["run", str(source), "-c", str(chain), "-o", str(output)]) == 0
    assert [len(frame) for frame in sg.replay(output)] == [
        (tracked().points.norm(dim=1) <= 7).sum()
    ]


def test_the_example_node_publishes_for_each_cloud(monkeypatch, typesys):
    rclpy, sent = MagicMock(), {}
    for name in ("", ".executors", ".qos"):
        monkeypatch.setitem(sys.modules, f"rclpy{name}", rclpy)
    for package in ("sensor", "tf2", "vision", "visualization"):
        monkeypatch.setitem(sys.modules, f"{package}_msgs.msg", MagicMock())
    node, scan = (
        rclpy.create_node(),
        next(iter(sg.replay(ROOT / "recordings/simulated_street.zarr"))),
    )
    cloud = decoded(typesys, ros.to_pointcloud2(scan), "sensor_msgs/msg/PointCloud2")
    node.create_publisher = lambda _, topic, __: SimpleNamespace(
        publish=lambda data: sent.update({topic: data})
    )
    rclpy.ExternalShutdownException = KeyboardInterrupt
    rclpy.spin = lambda _: node.create_subscription.call_args.args[2](cloud)
    runpy.run_path(str(ROOT / "examples/ros_node.py"), run_name="__main__")
    found = decoded(typesys, sent["~/detections"], "vision_msgs/msg/Detection3DArray").detections
    assert len(sent) == 4 and len(found) > 3
    assert decoded(typesys, sent["/tf"], "tf2_msgs/msg/TFMessage").transforms
