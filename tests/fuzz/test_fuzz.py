"""A short run of the fuzzer, and what longer ones and a reading of the parsers have found."""

import json
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from streamgeo_drivers import from_depth_image, from_pointcloud2

import streamgeo as sg
from streamgeo.stream.drivers.plugins import source_from_url
from tests.fuzz import captures, targets

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def patched(path, at, layout, *values):
    data = bytearray(Path(path).read_bytes())
    struct.pack_into(layout, data, at, *values)
    Path(path).write_bytes(data)
    return path


@pytest.mark.skipif(sys.platform != "linux", reason="the limit on memory needs Linux")
def test_only_our_errors_come_out_of_spoiled_input():
    command = [sys.executable, "-m", "tests.fuzz.run", "--cases", "12"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and "0 findings" in done.stdout, done.stdout + done.stderr[-3000:]


@pytest.mark.parametrize("part", ["table", "chunks", "layer", "point", "chunk size"])
def test_a_laz_that_would_abort_its_decoder_is_refused(part):
    targets.cloud("a.laz", None, 50_001, attrs=[])
    data = Path("a.laz").read_bytes()
    [start], record = struct.unpack_from("<I", data, 96), data.index(b"laszip encoded") + 52
    at, layout, value = {
        "table": (start, "<q", start + 8),
        "chunks": (struct.unpack_from("<q", data, start)[0] + 4, "<I", 2**32 - 1),
        "layer": (start + 8 + 30 + 4, "<I", 2**32 - 1),
        "point": (record + 36, "<H", 65535),
        "chunk size": (record + 12, "<I", 2**31),
    }[part]
    with pytest.raises(sg.FormatError, match=r"chunk|size"):
        sg.read(patched("a.laz", at, layout, value))


def test_a_laz_may_say_at_its_end_where_its_table_is():
    targets.cloud("a.laz", None)
    data, whole = Path("a.laz").read_bytes(), sg.read("a.laz")
    [start] = struct.unpack_from("<I", data, 96)
    Path("a.laz").write_bytes(data + data[start : start + 8])
    assert sg.read(patched("a.laz", start, "<q", -1)).points.equal(whole.points)


@pytest.mark.parametrize("read", [sg.read, lambda path: sg.Chain([targets.CHAIN[1]])])
def test_an_array_cannot_claim_more_than_its_file(read):
    np.save("pose.npy", np.eye(4))
    data = Path("pose.npy").read_bytes()
    with pytest.raises(sg.FormatError, match="claims 4,294,967,295 bytes"):
        read(patched("pose.npy", 6, "<BBI", 2, 0, 2**32 - 1))
    Path("pose.npy").write_bytes(data.replace(b"(4, 4), }" + 12 * b" ", b"(4000000, 4000000), }"))
    with pytest.raises(sg.FormatError):
        read("pose.npy")


def test_sizes_in_a_header_and_one_long_word_cost_no_more_than_the_file():
    fields = "FIELDS x y z a\nSIZE 4 4 4 1\nTYPE F F F U\nCOUNT 1 1 1 1000000000\n"
    Path("a.pcd").write_text(f"{fields}WIDTH 0\nDATA ascii\n")
    assert len(sg.read("a.pcd")) == 0
    Path("a.csv").write_text(
        "x,y,z,kind\n" + 5000 * "1,2,3,oak\n" + "1,2,3," + 100_000 * "e" + "\n"
    )
    assert sg.read("a.csv").attrs["kind"].sum() == 5000
    Path("a.txt").write_text("a" + 120_000 * " " + "b\n1 2 3\n")
    assert len(sg.read("a.txt")) == 1


def test_intrinsics_that_give_no_finite_points_are_refused():
    targets.depth("depth.png", None)
    with pytest.raises(sg.InputError, match="not finite"):
        sg.read("depth.png", intrinsics=(1e-300, 20, 7.5, 5.5))


@pytest.mark.parametrize(
    "change",
    [{"sequence": "4"}, {"timestamp_ns": []}, {"points": {"shape": [7, 0], "dtype": "f4"}}],
)
def test_a_record_of_the_wrong_types_is_damaged(change):
    path, _, read = targets.record(2)
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | change))
    with pytest.warns(UserWarning, match="Skipped frame 0"):
        read(path)


def test_a_recordings_runs_are_checked():
    path = Path(targets.recording("zarr.json", None)[0])
    path.write_text(path.read_text().replace('"runs": [', '"runs": [5, '))
    with pytest.raises(sg.FormatError, match="no settings"):
        sg.Recording("a.zarr")


@pytest.mark.parametrize(
    "step", ['"sample", n = ' + 5000 * "9", f'"save_results", path = "{5000 * "a"}.csv"'], ids=len
)
def test_what_python_or_the_system_refuses_in_a_chain_is_our_error(step):
    Path("a.toml").write_text(f"chain = [{{operator = {step}}}]")
    with pytest.raises(sg.StreamGeoError, match=r"digits|too long"):
        sg.Chain.load("a.toml")


@pytest.mark.parametrize(
    "url",
    ["ouster://127.0.0.1?metadata=%00", *(f"sim://room?rate={2000 * c}" for c in "[9")],
    ids=["null", "nested", "long"],
)
def test_odd_options_in_a_url(url):
    with pytest.raises(sg.StreamGeoError, match=r"metadata|rate"):
        source_from_url(url)


@pytest.mark.parametrize("path", ["~nobody of that name", "\0"])
def test_a_models_path_may_be_any_text(path):
    with pytest.raises(sg.StreamGeoError):
        sg.models.load(path)


def test_a_pcap_record_cannot_claim_gigabytes(sdk):
    sdk("dpkt"), sdk("velodyne_decoder")
    captures.pcap(captures.velodyne_packets)
    with pytest.raises(sg.FormatError, match="claims 4294967295 bytes"):
        sg.replay(patched("a.pcap", 32, "<I", 2**32 - 1))


@pytest.mark.parametrize(
    "change", [{"columns_per_packet": 255}, {"columns_per_frame": 10**8}, {"pixels_per_column": 0}]
)
def test_ouster_metadata_of_no_real_sensor_is_refused(sdk, change):
    sdk("ouster.sdk")
    captures.ouster_packets()
    values = json.loads(Path("a.json").read_text())
    values["lidar_data_format"] |= change
    Path("a.json").write_text(json.dumps(values))
    with pytest.raises(sg.FormatError, match="not Ouster metadata"):
        captures.metadata.load("a.json")


def test_ros_messages_that_contradict_themselves(sdk):
    sdk("rosbags")
    cloud, image, _, camera = captures.ros_messages("16UC1")[1].values()
    cloud.fields *= 5
    with pytest.raises(sg.InputError, match="on top of one another"):
        from_pointcloud2(cloud)
    cloud.fields[0].count = 3
    with pytest.raises(sg.InputError, match="x has 3 values"):
        from_pointcloud2(cloud)
    camera.K[0] = 1e-300
    with pytest.raises(sg.InputError, match="not finite"):
        from_depth_image(image, camera)
    image.step, image.height = 0, 2**32 - 1
    with pytest.raises(sg.InputError, match="too few"):
        from_depth_image(image, camera)
