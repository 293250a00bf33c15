import shutil
import socket
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest.mock import MagicMock

import numpy as np
import pytest
from reactivex import operators
from streamgeo_drivers import Ouster
from streamgeo_drivers.ouster import sensor
from streamgeo_drivers.ouster.metadata import parse

import streamgeo as sg
from streamgeo.stream import check_source
from tests.drivers.helpers import (
    assert_same_points,
    free_port,
    payloads,
    received,
    replayed,
    sending,
    write_pcap,
)

BIG = "OS-1-128_v2.3.0_1024x10"
DUAL, LEGACY = "OS-0-32-U1_v2.2.0_1024x10", "OS-1-32-G_v2.1.1_1024x10"


@pytest.fixture(scope="module")
def folder(data, sdk):
    sdk("ouster.sdk")
    return data / "sensors" / "lidar" / "ouster"


@pytest.fixture(scope="module")
def packets(folder):
    return payloads(folder / f"{BIG}_lb_n3.pcap")


@pytest.fixture(scope="module")
def scans(folder):
    return replayed(folder / f"{BIG}_lb_n3.osf")


def heard(folder, packets, count):
    port = free_port()
    source = Ouster("127.0.0.1", metadata=folder / f"{BIG}.json", port=port)
    return received(source, port, packets, count), source.bad_packets


def test_both_returns_and_every_attribute_equal_the_sdks(folder, sdk):
    core = sdk("ouster.sdk.core")
    info = core.SensorInfo((folder / f"{DUAL}.json").read_text())
    path = folder / f"{DUAL}.pcap"
    [[scan]] = sdk("ouster.sdk.pcap").PcapFrameSetSource(str(path), sensor_info=[info])
    [both] = replayed(path, returns="both")
    for number, suffix in ((1, ""), (2, "2")):
        frame, ranges = both.select(both.attrs["return"] == number), scan.field("RANGE" + suffix)
        rows, columns = np.nonzero(ranges)
        assert len(rows) > 0
        np.testing.assert_array_equal(frame.index, rows * 1024 + columns)
        np.testing.assert_allclose(
            frame.points, core.XYZLut(info)(ranges)[rows, columns], atol=1e-4
        )
        expected = {
            "ring": rows,
            "intensity": scan.field("SIGNAL" + suffix)[rows, columns],
            "reflectivity": scan.field("REFLECTIVITY" + suffix)[rows, columns],
            "near_ir": scan.field("NEAR_IR")[rows, columns],
            "time": (scan.timestamp[columns] - np.uint64(frame.timestamp_ns)) / 1e9,
        }
        for name, values in expected.items():
            np.testing.assert_allclose(frame.attrs[name], values, atol=1e-7)
    assert_same_points(replayed(path, returns="second"), [frame])
    with pytest.raises(sg.InputError, match="dual-return"):
        sg.replay(folder / f"{LEGACY}.pcap", returns="both")


def test_live_equals_the_recording_and_goes_on_when_clock_and_count_jump_back(
    folder, packets, scans
):
    frames, bad = heard(folder, 2 * packets, 6)
    assert_same_points(frames, 2 * scans)
    assert [frame.sequence for frame in frames] == list(range(1795, 1801))
    assert frames[3].timestamp_ns == frames[0].timestamp_ns
    assert bad == 0


def test_lost_packets_lower_the_completeness_and_invent_no_points(folder, packets, scans):
    kept = np.random.default_rng(0).random(192) > 0.1
    frames, _ = heard(
        folder, [packet for packet, keep in zip(packets, kept, strict=True) if keep], 3
    )
    for frame, whole, sent in zip(frames, scans, kept.reshape(3, 64), strict=True):
        assert frame.info["completeness"] == sent.mean() < 1
        assert_same_points([frame], [whole.select(sent[whole.index % 1024 // 16])])


def test_short_foreign_repeated_and_reordered_packets_change_nothing(folder, packets, scans):
    sent = list(packets)
    for at in (5, 63, 127):  # Also across the ends of scans.
        sent[at], sent[at + 3] = sent[at + 3], sent[at]
    noise = np.random.default_rng(0).bytes(len(packets[0]))
    foreign = payloads(folder / f"{DUAL}.pcap")[0]
    sent[90:90] = [
        b"",
        packets[9][:-1],
        noise,
        foreign,
        packets[80],
        packets[2],
        (True, packets[99]),
    ]
    frames, bad = heard(folder, sent, 3)
    assert_same_points(frames, scans)
    assert bad == 7


def test_the_sensor_is_only_ever_asked_for_its_metadata(folder, packets, scans):
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write((folder / f"{BIG}.json").read_bytes())

        def log_request(self, *_):
            requests.append((self.command, self.path))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        port = free_port()
        with sending(
            Ouster("127.0.0.1", port=port, http_port=server.server_port), port, packets
        ) as source:
            check_source(source, frames=3)
            [frame] = sg.iterate(sg.live(source).pipe(operators.take(1)))
        server.shutdown()
    assert len(frame) in map(len, scans)
    assert set(requests) == {("GET", "/api/v1/sensor/metadata")}
    start = time.monotonic()
    with pytest.raises(sg.SensorError, match=r"127\.0\.0\.1.*metadata="):
        sg.run(sg.live(source))
    assert time.monotonic() - start < 1


def test_the_wrong_metadata_is_named_in_the_timeout(folder, packets):
    port = free_port()
    source = Ouster("127.0.0.1", metadata=folder / f"{LEGACY}.json", port=port)
    with (
        sending(source, port, packets),
        pytest.raises(sg.SensorTimeoutError, match="metadata says"),
    ):
        sg.run(sg.live(source, timeout=0.2))


def test_a_capture_without_its_own_metadata_is_refused(folder, tmp_path):
    path = tmp_path / "drive.pcap"
    shutil.copy(folder / f"{LEGACY}.pcap", path)
    # It fits the packets, but nothing says that it is this sensor's.
    shutil.copy(folder / f"{LEGACY}.json", tmp_path / "other.json")
    for options in ({}, {"metadata": folder / f"{BIG}.json"}):
        with pytest.raises(sg.FormatError, match="metadata="):
            sg.replay(path, **options)
    with pytest.raises(sg.FormatError, match="not Ouster metadata"):
        sg.replay(path, metadata=path)
    with pytest.raises(sg.FileError, match=r"none\.json"):
        Ouster("127.0.0.1", metadata=tmp_path / "none.json")
    assert len(replayed(path, metadata=tmp_path / "other.json")[0]) == 27310


def test_a_pcapng_of_fragments_is_put_together(folder, packets, scans, sdk, tmp_path):
    path = write_pcap(sdk("dpkt"), tmp_path / "a.PCAPNG", {"192.0.2.1": packets}, ng=True, mtu=1480)
    assert_same_points(replayed(path, metadata=folder / f"{BIG}.json"), scans)


@pytest.mark.parametrize("name", [LEGACY, DUAL])
def test_a_sensor_without_metadata_is_not_passed_over(folder, packets, sdk, tmp_path, name):
    flows = {"192.0.2.1": packets[:64], "192.0.2.2": payloads(folder / f"{name}.pcap")}
    path = write_pcap(sdk("dpkt"), tmp_path / "two.pcap", flows)
    shutil.copy(folder / f"{BIG}.json", tmp_path)
    with pytest.raises(sg.InputError, match=r"192\.0\.2\.1.*192\.0\.2\.2"):
        sg.replay(path)
    assert len(replayed(path, sender="192.0.2.1")[0]) == 107647
    with pytest.raises(sg.FormatError, match="needs its Ouster metadata"):
        sg.replay(path, sender="192.0.2.2")


def made_up(core, profile="RNG19_RFL8_SIG16_NIR16", udp_dest=None):
    info = core.SensorInfo.from_default(core.LidarMode("512x10"))
    info.format.udp_profile_lidar = getattr(core.UDPProfileLidar, profile)
    info.config.udp_profile_lidar = info.format.udp_profile_lidar
    info.config.udp_port_lidar, info.config.udp_dest = 7502, udp_dest
    return info


def filled(scan):
    scan.frame_id, scan.status[:], scan.packet_timestamp[:] = 7, 1, 1
    scan.measurement_id[:], scan.timestamp[:] = np.arange(512), 10**9 + 195_312 * np.arange(512)
    return scan


@pytest.mark.parametrize("dtype", [np.int32, np.uint16, np.float32, np.uint64, None])
def test_an_osf_with_an_odd_range_field(sdk, tmp_path, dtype):
    core, path = sdk("ouster.sdk.core"), tmp_path / "odd.osf"
    info = made_up(core)
    scan = filled(core.LidarFrame(info))
    scan.del_field("RANGE")
    if dtype:
        scan.add_field("RANGE", np.full((64, 512), 4000, dtype))
    with closing(sdk("ouster.sdk.osf").Writer(str(path), info)) as writer:
        writer.save(0, scan)
    if dtype:
        expected = core.XYZLut(info)(np.full((64, 512), 4000, np.uint32)).reshape(-1, 3)
        np.testing.assert_allclose(replayed(path)[0].points, expected, atol=1e-5)
    else:
        with pytest.raises(sg.InputError, match=r"odd\.osf.*RANGE"):
            sg.replay(path)


@pytest.mark.parametrize("suffix", ["", "_DUAL"])
def test_an_rgb_profile_gives_the_colours_that_the_sdk_shows(sdk, tmp_path, suffix):
    core = sdk("ouster.sdk.core")
    info = made_up(core, f"RNG19_RFL8_SIG16_NIR16_RGB16{suffix}")
    scan = filled(core.LidarFrame(info))
    scan.field("RANGE")[::2] = 5000
    scan.field("RGB")[:] = np.random.default_rng(0).random((64, 512, 3)) * [4, 2, 1]
    sent = [p.buf.tobytes() for p in core.frame_to_packets(scan, core.PacketFormat(info), 0, 0)]
    (tmp_path / "a.json").write_text(info.to_json_string())
    [frame] = replayed(write_pcap(sdk("dpkt"), tmp_path / "a.pcap", {"192.0.2.1": sent}))
    shown = core.stagger(
        info, core.LocalToneMapper().update(core.destagger(info, scan.field("RGB")))
    )
    colors = frame.attrs["colors"].numpy()
    assert colors.dtype == np.uint8
    np.testing.assert_allclose(colors, 255 * shown[::2].reshape(-1, 3).clip(0, 1), atol=0.51)
    assert (np.diff(colors.mean(axis=0)) < -10).all()


@pytest.mark.parametrize(
    ("udp_dest", "cause"),
    [("", "not set"), ("fe80::1", "IPv6"), ("192.0.2.9", "not this machine"), ("127.0.0.1", None)],
)
def test_silence_names_a_wrong_udp_dest(sdk, monkeypatch, udp_dest, cause):
    info = made_up(sdk("ouster.sdk.core"), udp_dest=udp_dest)
    monkeypatch.setattr(sensor, "fetch", lambda *_: parse(info.to_json_string(), "the sensor"))
    with pytest.raises(
        sg.SensorError, match=f"udp_dest.*{cause}" if cause else r"'\) sent no"
    ) as e:
        sg.run(sg.live(Ouster("127.0.0.1", port=free_port()), timeout=0.05))
    assert ("cable" in str(e.value)) == (cause is None)


@pytest.mark.parametrize(("interface", "joined"), [(None, "127.0.0.5"), ("127.0.0.7", "127.0.0.7")])
def test_a_multicast_group_is_shared_and_joined_on_the_sensors_network(
    sdk, tmp_path, monkeypatch, interface, joined
):
    info = made_up(sdk("ouster.sdk.core"), udp_dest="239.201.201.201")
    (tmp_path / "a.json").write_text(info.to_json_string())
    udp = MagicMock(**{"getsockopt.return_value": 2**25})
    udp.__enter__().getsockname.return_value = ("127.0.0.5", 1)
    monkeypatch.setattr(socket, "socket", lambda *_: udp)
    Ouster("127.0.0.1", metadata=tmp_path / "a.json", interface=interface).open()
    membership = socket.inet_aton("239.201.201.201") + socket.inet_aton(joined)
    udp.setsockopt.assert_any_call(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
    udp.setsockopt.assert_any_call(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    with pytest.raises(sg.InputError, match="IPv4"):
        Ouster("127.0.0.1", interface="eth0")
