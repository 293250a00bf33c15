import time

import numpy as np
import pytest
import reactivex
from reactivex import operators

import streamgeo as sg
from tests.stream.helpers import eventually, frame, sequences, sleeping, stream_threads


def recording(path, seconds):
    writer = sg.io.RecordingWriter(path)
    for number, stamp in enumerate(seconds):
        writer.write(frame(number, seconds=stamp))
    writer.close()
    return path


@pytest.fixture(scope="module")
def hundred(tmp_path_factory):
    return recording(tmp_path_factory.mktemp("replay") / "r.zarr", np.arange(100) / 10)


def test_a_slow_subscriber_gets_every_frame_every_time(hundred):
    stream = sg.replay(hundred).pipe(sleeping(0.002))
    assert sequences(stream) == sequences(stream) == list(range(100))


def test_reading_stays_just_ahead_of_the_consumer(hundred):
    reports = []
    for _ in sg.iterate(sg.replay(hundred).pipe(sg.ops.measure(reports.append))):
        time.sleep(0.2)
        break
    assert reports[0].stages[0].frames <= 4


def test_disposing_an_endless_replay_ends_its_threads(hundred):
    seen, before = [], set(stream_threads())
    subscription = sg.replay(hundred, loop=True).subscribe(seen.append)
    eventually(lambda: len(seen) > 100)
    subscription.dispose()
    eventually(lambda: before.issuperset(stream_threads()), seconds=1)


def test_a_loop_keeps_counting_and_its_clock_keeps_rising(tmp_path):
    stream = sg.replay(recording(tmp_path / "r.zarr", [1, 1.5, 2]), loop=True)
    frames = list(sg.iterate(stream.pipe(operators.take(7))))
    assert [item.sequence for item in frames] == list(range(7))
    assert [item.timestamp_ns / 1e9 for item in frames] == [1, 1.5, 2, 2.5, 3, 3.5, 4]
    assert [item.points[0, 0] for item in frames] == [1, 2, 3, 1, 2, 3, 1]


def test_an_empty_recording_ends_even_when_looped(tmp_path):
    assert sequences(sg.replay(recording(tmp_path / "r.zarr", []), loop=True)) == []


def test_pacing_follows_the_timestamps_and_survives_a_clock_that_jumps_back(tmp_path):
    stream = sg.replay(recording(tmp_path / "r.zarr", [5000, 5020, 3, 13]), speed=100)
    start = time.monotonic()
    assert sequences(stream) == [0, 1, 2, 3]
    assert 0.3 <= time.monotonic() - start < 10


def test_a_long_pause_does_not_hold_up_a_stop(tmp_path):
    stream = sg.replay(recording(tmp_path / "r.zarr", [0, 3600]), speed=1)
    assert sequences(stream.pipe(operators.delay(0.1), operators.take(1))) == [0]


def test_stock_share_gives_both_sides_every_frame(hundred):
    shared = sg.replay(hundred).pipe(operators.share())
    pairs = list(sg.iterate(reactivex.zip(shared, shared)))
    assert [(a.sequence, b.sequence) for a, b in pairs] == [(n, n) for n in range(100)]


def test_frames_land_on_the_device_asked_for(hundred, device):
    assert next(sg.iterate(sg.replay(hundred, device=device))).device.type == device.type


@pytest.mark.parametrize(
    ("options", "named"),
    [({"speed": 0}, "speed"), ({"loop": "yes"}, "loop"), ({"topik": 1}, "topik")],
)
def test_a_bad_option_fails_at_the_call(hundred, options, named):
    with pytest.raises(sg.InputError, match=named):
        sg.replay(hundred, **options)


@pytest.mark.parametrize("name", ["none.zarr", "none.pcap", "none.bag", "none.osf", "none.db3"])
def test_a_missing_path_fails_at_the_call(tmp_path, name):
    with pytest.raises(FileNotFoundError, match=name):
        sg.replay(tmp_path / name)
