import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from streamgeo_drivers import Velodyne
from streamgeo_drivers.packets import scans
from streamgeo_drivers.velodyne.scans import VelodyneAssembler

import streamgeo as sg
from streamgeo.stream import check_source
from tests.drivers import bags
from tests.drivers.helpers import (
    assert_same_points,
    free_port,
    payloads,
    received,
    replayed,
    sending,
    udp_socket,
    write_pcap,
)


@pytest.fixture(scope="module")
def pcap(data, sdk):
    sdk("velodyne_decoder")
    return data / "sensors" / "lidar" / "velodyne" / "sample_velodyne_vlp16_gps.pcap"


@pytest.fixture(scope="module")
def packets(pcap):
    return payloads(pcap)


@pytest.fixture(scope="module")
def expected(pcap):
    return replayed(pcap)


@pytest.fixture(scope="module")
def other_sensor(pcap):
    raw = pcap.with_name("vlp16_udp_payloads.bin").read_bytes()
    return [raw[start : start + 1206] for start in range(0, len(raw), 1206)]


def heard(packets, count):
    port = free_port()
    source = Velodyne(host="127.0.0.1", port=port)
    return received(source, port, packets, count), source.bad_packets


def assembled(packets):
    return list(scans(VelodyneAssembler(), ((packet, 0) for packet in packets), "packets"))


def shifted(packet, microseconds):
    stamp = (int.from_bytes(packet[1200:1204], "little") + microseconds) % (3600 * 10**6)
    return packet[:1200] + stamp.to_bytes(4, "little") + packet[1204:]


def test_a_pcap_equals_the_decoders_own_reading(pcap, expected, sdk):
    assert [len(frame) for frame in expected] == [18790, 18701, 18678, 17317]
    assert [frame.info["completeness"] == 1 for frame in expected] == [True, True, True, False]
    theirs = sdk("velodyne_decoder").read_pcap(pcap)
    for frame, (_, points) in zip(expected, theirs, strict=True):
        np.testing.assert_array_equal(frame.points, points[:, :3])
        np.testing.assert_array_equal(frame.attrs["intensity"], points[:, 3])
        np.testing.assert_allclose(np.diff(frame.attrs["time"]), np.diff(points[:, 4]), atol=2e-6)
        np.testing.assert_array_equal(frame.attrs["ring"], points[:, 6])
        np.testing.assert_array_equal(frame.index % frame.info["width"], points[:, 5])


def test_live_scans_do_not_depend_on_how_fast_packets_come(other_sensor):
    frames, bad = heard(other_sensor, 14)
    assert [len(frame) for frame in frames] == [
        *(15798, 15547, 15528, 15455, 15478, 15492, 15510, 15482, 15486, 15472, 15525, 15532),
        *(15507, 1222),
    ]
    np.testing.assert_allclose(
        frames[1].bounds, [(-7.95, -2.74, -1.08), (2.49, 10.34, 2.04)], atol=0.006
    )
    assert bad == 0


def test_bad_packets_and_a_second_sender_are_counted_and_change_nothing(
    packets, other_sensor, expected
):
    sent = list(packets)
    for at in (0, 40, 75):
        sent[at], sent[at + 4] = sent[at + 4], sent[at]
    unknown_model = packets[100][:-1] + b"\x99"
    sent[200:200] = [packets[3], packets[170], packets[198]]
    sent[100:100] = [b"", packets[9][:-1], bytes(1206), unknown_model, (True, other_sensor[0])]
    frames, bad = heard(sent, 4)
    assert_same_points(frames, expected)
    assert bad == 8


@given(st.integers(0, 2**32), st.integers(0, 3600 * 10**6))
def test_any_local_reordering_at_any_time_of_the_hour_is_undone(packets, expected, seed, shift):
    order = np.argsort(
        np.arange(len(packets)) + np.random.default_rng(seed).uniform(0, 8, len(packets))
    )
    if seed % 2:  # Over the top of the hour.
        shift = -int.from_bytes(packets[seed % 290][1200:1204], "little")
    assert_same_points(assembled(shifted(packets[at], shift) for at in order), expected)


def test_a_clock_that_jumps_back_loses_no_point(packets, expected):
    frames = assembled(packets[:110] + [shifted(packet, -50 * 10**6) for packet in packets[110:]])
    assert sum(map(len, frames)) == sum(map(len, expected))
    assert all(frame.attrs["time"].max() < 0.11 for frame in frames)


def test_lost_packets_lower_the_completeness_and_invent_no_points(packets, expected):
    frames = assembled(packet for at, packet in enumerate(packets) if at % 10 != 3)
    assert [frame.info["completeness"] for frame in frames[:3]] == pytest.approx(
        3 * [0.9], abs=0.02
    )
    truth = KDTree(np.concatenate([frame.points for frame in expected]))
    assert truth.query(np.concatenate([frame.points for frame in frames]))[0].max() == 0


def test_dual_returns_can_be_chosen_and_agree_with_another_decoder(data, pcap, sdk):
    sdk("rosbags")
    bag = data / "sensors" / "ros" / "ros2_vlp16_packets"
    both, strongest, last = (replayed(bag, returns=r)[-1] for r in ("both", "strongest", "last"))
    kinds = both.attrs["return_type"]
    assert_same_points([strongest, last], [both.select(kinds != 2), both.select(kinds != 1)])
    assert len(strongest) < len(both)
    nebula = sdk("pypcd4").PointCloud.from_path(next(pcap.parent.glob("vlp16_reference*")))
    assert np.median(KDTree(nebula.numpy(("x", "y", "z"))).query(both.points)[0]) < 0.02


def test_the_source_conforms(packets):
    port = free_port()
    with sending(Velodyne("127.0.0.1", port), port, packets) as source:
        check_source(source, frames=3)


def test_a_port_in_use_and_silence_are_named(sdk):
    sdk("velodyne_decoder")
    with udp_socket() as taken:
        port = taken.getsockname()[1]
        with pytest.raises(sg.SensorError, match=f"{port}.*holds the port"):
            sg.run(sg.live(f"velodyne://127.0.0.1:{port}"))
    with pytest.raises(sg.SensorTimeoutError, match="Velodyne"):
        sg.run(sg.live(Velodyne("127.0.0.1", port), timeout=0.1))
    with pytest.raises(sg.InputError, match="VLP16"):
        Velodyne("127.0.0.1", port, model="VLP-16")


def test_two_sensors_in_a_pcap_are_never_mixed(packets, other_sensor, expected, sdk, tmp_path):
    flows = {"192.0.2.1": packets, "192.0.2.2": other_sensor[:300]}
    path = write_pcap(sdk("dpkt"), tmp_path / "two.pcap", flows)
    with pytest.raises(sg.InputError, match=r"192\.0\.2\.1.*192\.0\.2\.2"):
        sg.replay(path)
    assert_same_points(replayed(path, sender="192.0.2.1"), expected)


def test_a_truncated_pcap_gives_its_whole_scans_and_then_an_error(pcap, expected, tmp_path):
    (tmp_path / "cut.pcap").write_bytes(pcap.read_bytes()[:300_000])
    frames = []
    with pytest.raises(sg.FormatError, match="truncated"):
        sg.run(sg.replay(tmp_path / "cut.pcap", device="cpu"), frames.append)
    assert_same_points(frames, expected[:2])


@pytest.mark.parametrize(("start", "degrees"), [(270, 180), (0, 30), (100, 120), (45, 270)])
def test_a_narrow_field_of_view_gives_a_frame_a_sweep(other_sensor, start, degrees):
    def azimuth(packet):
        return int.from_bytes(packet[2:4], "little") / 100

    frames = assembled(p for p in other_sensor if (azimuth(p) - start) % 360 < degrees)
    assert 13 <= len(frames) <= 15
    assert max(float(frame.attrs["time"].max()) for frame in frames) < 0.11
    sweeps = [float(frame.attrs["time"].max()) for frame in frames[2:-1]]
    assert sweeps == pytest.approx(len(sweeps) * [degrees / 3600], abs=0.003)


def test_a_burst_of_lost_packets_splits_no_scan(packets, expected):
    assert len(assembled(packets[:90] + packets[120:])) == len(expected)


def dual_vls128(count):
    """Packets whose last echoes are at 12 m and whose strongest are at 10 m, 500 to a turn."""
    return [
        b"".join(
            struct.pack("<HH", bank, n * 72 % 36000) + 32 * struct.pack("<HB", steps, 9)
            for bank in (0xEEFF, 0xDDFF, 0xCCFF, 0xBBFF)
            for steps in (3000, 2500)
        )
        + bytes(400)
        + struct.pack("<IBB", 200 * n, 0x39, 0xA1)
        for n in range(count)
    ]


def test_a_vls128_in_dual_return(sdk, tmp_path):
    sdk("velodyne_decoder")
    frames = replayed(
        write_pcap(sdk("dpkt"), tmp_path / "a.pcap", {"192.0.2.1": dual_vls128(1001)})
    )
    assert [len(frame) for frame in frames] == [501 * 256, 500 * 256]
    for frame in frames:
        metres = np.where(frame.attrs["return_type"] == 1, 10, 12)
        # The lasers sit up to a few centimetres from the origin.
        np.testing.assert_allclose(frame.points.norm(dim=1), metres, atol=0.02)
        assert (metres.mean(), len(frame.attrs["ring"].unique())) == (11, 128)


def test_a_bag_whose_packets_are_all_refused_is_an_error(sdk, tmp_path):
    sdk("velodyne_decoder")
    typesys, store = sdk("rosbags.typesys"), bags.ros1_types()
    packet, scan = "velodyne_msgs/msg/VelodynePacket", "velodyne_msgs/msg/VelodyneScan"
    store.register(typesys.get_types_from_msg("time stamp\nuint8[1206] data", packet))
    store.register(typesys.get_types_from_msg("Header header\nVelodynePacket[] packets", scan))

    def bag(name, *payloads):
        header = bags.header(store)
        packets = [store.types[packet](header.stamp, np.frombuffer(p, "u1")) for p in payloads]
        messages = [("/packets", store.types[scan](header, [each])) for each in packets]
        return bags.write_ros1(tmp_path / name, store, messages)

    with pytest.raises(sg.FormatError, match=r"None of the packets.*laid out"):
        sg.replay(bag("bad.bag", bytes(1206), bytes(1206)))
    frames = replayed(bag("good.bag", bytes(1206), *dual_vls128(1)))
    assert [(len(frame), frame.info["bad_packets"]) for frame in frames] == [(0, 1), (256, 1)]


def test_a_model_that_needs_its_calibration_says_so(pcap):
    with pytest.raises(sg.InputError, match="calibration="):
        sg.replay(pcap, model="HDL64E_S3")


@pytest.mark.parametrize("size", [380, 1080, 1206, 1248])
def test_packets_that_no_driver_knows_are_described(sdk, tmp_path, size):
    path = write_pcap(sdk("dpkt"), tmp_path / "a.pcap", {"192.0.2.1": 9 * [b"\xee" * size]})
    with pytest.raises(sg.FormatError, match=rf"no driver knows.*port=2368 \({size} bytes"):
        sg.replay(path)


def test_an_unknown_or_late_sensor_is_not_passed_over(packets, sdk, tmp_path, caplog, monkeypatch):
    flows = {"192.0.2.1": packets, "192.0.2.2": 200 * [bytes(1080)]}
    assert len(replayed(write_pcap(sdk("dpkt"), tmp_path / "a.pcap", flows))) == 4
    assert "192.0.2.2" in caplog.text
    monkeypatch.setattr("streamgeo_drivers.pcap._SURVEYED_DATAGRAMS", 50)
    flows["192.0.2.2"] = 100 * [b""] + packets
    with pytest.raises(sg.InputError, match=r"192\.0\.2\.1.*192\.0\.2\.2"):
        replayed(write_pcap(sdk("dpkt"), tmp_path / "b.pcap", flows))
