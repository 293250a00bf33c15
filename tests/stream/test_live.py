import sys
import threading
import time
from itertools import pairwise

import numpy as np
import pytest
import reactivex
from reactivex import operators

import streamgeo as sg
from streamgeo import ops
from streamgeo.stream import SimulatedSensor, check_source
from streamgeo.stream.sources import recorder
from tests.stream.helpers import FakeSensor, eventually, frame, sequences, sleeping


def test_a_slow_stage_gets_the_newest_frame_and_every_frame_is_accounted_for():
    sensor, lags, reports = FakeSensor(150, rate=300), [], []
    live = sg.live(sensor)
    turn = threading.Lock()

    def stage(item):
        with turn:
            lags.append(newest_before[0] - item.sequence)
            time.sleep(0.03)
            newest_before[0] = live.stats.produced - 1
        return item

    newest_before = [0]
    frames = list(sg.iterate(live.pipe(operators.map(stage), ops.measure(reports.append))))
    stats = live.stats
    assert max(lags) <= 0
    assert frames[-1].sequence == 149
    assert (stats.produced, stats.delivered) == (150, len(frames))
    assert stats.dropped == 150 - len(frames) == frames[-1].info["dropped"] == reports[0].dropped
    assert stats.dropped > 0
    assert reports[0].age.p50_ms >= 30


def test_the_device_closes_once_however_the_stream_ends_and_then_reopens():
    sensor = FakeSensor()
    live = sg.live(sensor)

    def interrupt(_):
        raise KeyboardInterrupt

    assert len(sequences(live.pipe(operators.take(3)))) == 3
    assert sensor.events == ["open", "close"]
    with pytest.raises(KeyboardInterrupt):
        sg.run(live, interrupt)
    with pytest.raises(ZeroDivisionError):
        sg.run(live.pipe(operators.map(lambda _: 1 / 0)))
    seen = []
    subscription = live.subscribe(seen.append)
    eventually(lambda: seen)
    subscription.dispose()
    assert sensor.events == 4 * ["open", "close"]
    sensor.count = 2
    sg.run(live)
    sensor.then = sg.SensorError("unplugged")
    with pytest.raises(sg.SensorError, match="unplugged"):
        sg.run(live)
    assert sensor.events == 6 * ["open", "close"]
    assert live.stats.delivered + live.stats.dropped == live.stats.produced


def test_subscribers_share_the_device_and_a_stuck_one_holds_up_no_other():
    sensor, fast, release = FakeSensor(), [], threading.Event()
    live = sg.live(sensor)
    stuck, other = live.subscribe(lambda _: release.wait()), live.subscribe(fast.append)
    eventually(lambda: len(fast) > 20)
    stuck.dispose()
    release.set()
    count = len(fast)
    eventually(lambda: len(fast) > count + 5)
    other.dispose()
    assert sensor.events == ["open", "close"]


def test_subscribing_and_leaving_from_many_threads_never_opens_twice():
    sensor = FakeSensor(rate=2000)
    live, counts = sg.live(sensor), []

    def visit():
        counts.extend(len(sequences(live.pipe(operators.take(2)))) for _ in range(15))

    threads = [threading.Thread(target=visit) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert counts == 60 * [2]
    assert sensor.events == len(sensor.events) // 2 * ["open", "close"]


def test_silence_is_a_named_timeout_even_while_a_stage_is_busy():
    sensor = FakeSensor(3, then="silence")
    with pytest.raises(sg.SensorTimeoutError, match=r"FakeSensor.*no frame for 0\.1 s") as caught:
        sg.run(sg.live(sensor, timeout=0.1).pipe(sleeping(0.05)))
    assert isinstance(caught.value, TimeoutError)
    assert sensor.events == ["open", "close"]


@pytest.mark.parametrize("outage", ["silence", sg.SensorError("unplugged")])
def test_reconnection_backs_off_resumes_and_shows_the_gap(outage, tmp_path):
    attempts = []

    class Flaky(FakeSensor):
        def open(self):
            attempts.append(time.monotonic())
            if len(attempts) in (2, 3):
                raise sg.SensorError("still gone")
            self.then = outage if len(attempts) == 1 else EOFError
            super().open()

    sensor = Flaky(5)
    live = sg.live(sensor, record=tmp_path / "r.zarr", timeout=0.2, reconnect=True)
    sg.run(live)
    frames = list(sg.Recording(tmp_path / "r.zarr"))
    steps = np.diff([item.sequence for item in frames])
    assert (steps > 1).tolist() == [n == 4 for n in range(9)]
    assert frames[5].info["gap_seconds"] >= 0.7
    assert [item.info["reconnections"] for item in frames] == 5 * [0] + 5 * [1]
    assert (np.diff(attempts) >= [0.1, 0.2, 0.4]).all()
    assert live.stats.reconnections == 1
    assert sensor.events == 2 * ["open", "close"]


def test_an_absent_sensor_is_reported_despite_reconnect_and_leaves_no_recording(tmp_path):
    class Absent(FakeSensor):
        def open(self):
            raise sg.SensorError("no such device")

    sensor = Absent()
    with pytest.raises(sg.SensorError, match="no such device"):
        sg.run(sg.live(sensor, tmp_path / "r.zarr", reconnect=True))
    assert sensor.events == list(tmp_path.iterdir()) == []


def test_a_clock_and_a_count_that_jump_back_end_nothing(tmp_path):
    sensor = FakeSensor(6, make=lambda n: frame(n % 3, seconds=100 - 50 * (n // 3) + n))
    sg.run(sg.live(sensor, tmp_path / "r.zarr"))
    assert sequences(sg.replay(tmp_path / "r.zarr")) == list(range(6))


def test_kernels_warm_before_the_sensor_opens_without_touching_real_state():
    sensor, calls = FakeSensor(3, rate=50), []

    def start():
        mine = []

        def method(item):
            calls.append((len(item), len(sensor.events)))
            mine.append(item)
            return item.with_info(seen=len(mine))

        return method

    effects = []
    stream = reactivex.merge(sg.live(sensor)).pipe(
        ops.lift("needs more", lambda item: item if len(item) < 10 else 1 / 0),
        ops.queue(),
        ops.fan_out(ops.lift_stateful("remembers", start)),
        ops.lift("writes", lambda item: effects.append(len(item)) or item, warm=False),
    )
    frames = list(sg.iterate(stream))
    assert calls[0] == (19_200, 0)
    assert frames[0].info["seen"] == 1
    assert set(effects) == {5}


def test_the_recording_gets_every_frame_beside_a_slow_viewer(tmp_path):
    live = sg.live(FakeSensor(60), record=tmp_path / "r.zarr")
    assert len(sequences(live.pipe(sleeping(0.1)))) < 60
    assert [item.points[0, 0] for item in sg.Recording(tmp_path / "r.zarr")] == list(range(1, 61))
    with pytest.raises(FileExistsError):
        sg.live(FakeSensor(), record=tmp_path / "r.zarr")
    sg.run(live.pipe(operators.take(1)))
    assert len(sg.Recording(tmp_path / "r.zarr")) == live.stats.produced > 60


def test_a_slow_disk_fails_loudly_and_keeps_what_came_before(tmp_path, monkeypatch):
    write = sg.io.RecordingWriter.write
    monkeypatch.setattr(sg.io.RecordingWriter, "write", lambda *a: time.sleep(0.05) or write(*a))
    monkeypatch.setattr(recorder, "BACKLOG_BYTES", 20_000)
    live = sg.live(FakeSensor(rate=1000), record=tmp_path / "r.zarr", reconnect=True)
    with pytest.raises(sg.FileError, match="cannot keep up"):
        sg.run(live)
    assert sequences(sg.replay(tmp_path / "r.zarr")) == list(range(live.stats.produced))


@pytest.mark.parametrize("method", ["write", "close"])
def test_a_full_disk_is_raised_even_when_it_shows_only_at_the_end(tmp_path, monkeypatch, method):
    original = getattr(sg.io.RecordingWriter, method)

    def full(*arguments):
        original(*arguments)
        raise sg.FileError("no space left")

    monkeypatch.setattr(sg.io.RecordingWriter, method, full)
    with pytest.raises(sg.FileError, match="no space"):
        sg.run(sg.live(FakeSensor(), record=tmp_path / "r.zarr").pipe(operators.take(3)))


def test_one_sensor_failing_leaves_the_other_running():
    broken = sg.live(FakeSensor(0, then=sg.SensorError("gone")))
    both = reactivex.merge(broken.pipe(operators.catch(reactivex.empty())), sg.live(FakeSensor(20)))
    assert sequences(both)[-1] == 19


def test_the_interpreters_switch_interval_is_put_back():
    before = sys.getswitchinterval()
    sg.run(reactivex.merge(sg.live(FakeSensor(3)), sg.live(FakeSensor(9))))
    assert sys.getswitchinterval() == before


def test_a_callback_source_copies_a_burst_from_another_thread_and_loses_none(tmp_path):
    source, buffer = sg.CallbackSource(), np.zeros((4, 3), np.float32)
    source.push(buffer)

    def burst():
        for number in range(1, 200):
            buffer[:] = number
            source.push(buffer, {"intensity": buffer[:, 0]})
        source.finish()

    thread = threading.Thread(target=burst)
    sg.run(sg.live(source, tmp_path / "r.zarr"), lambda item: item.sequence or thread.start())
    assert [item.points[0, 0] for item in sg.Recording(tmp_path / "r.zarr")] == list(range(200))
    source.finish(KeyError("from the application"))
    with pytest.raises(KeyError):
        sg.run(sg.live(source))


def test_the_simulated_sensor_conforms_and_opens_by_url(device):
    small = sg.sim.DepthCamera(width=64, height=48)
    check_source(SimulatedSensor(sensor=small, rate=200))
    stream = sg.live("sim://street?rate=100", device=device).pipe(operators.take(3))
    frames = list(sg.iterate(stream))
    assert all(len(item) > 10_000 and item.sensor.kind == "lidar" for item in frames)
    assert frames[0].device.type == device.type
    for a, b in pairwise(frames):
        assert b.timestamp_ns - a.timestamp_ns == pytest.approx((b.sequence - a.sequence) * 1e7)


@pytest.mark.parametrize(
    ("source", "options", "named"),
    [
        (FakeSensor, {}, "source must be"),
        ("drive.zarr", {}, "velodyne://"),
        ("sim://room?speed=2", {}, "rate"),
        ("velodyne://127.0.0.1:port", {}, "URL"),
        (FakeSensor(), {"timeout": 0}, "timeout"),
        (FakeSensor(), {"device": "tpu"}, "device"),
    ],
)
def test_bad_arguments_fail_at_the_call(source, options, named):
    with pytest.raises(sg.InputError, match=named):
        sg.live(source, **options)
