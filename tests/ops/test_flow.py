import itertools
import logging
import threading
import time

import numpy as np
import pytest
import reactivex
import torch
from hypothesis import given
from hypothesis import strategies as st
from reactivex import operators

import streamgeo as sg
from streamgeo import ops
from tests.stream.helpers import FakeSensor, eventually, frame, sequences, sleeping


def counted(count):
    return reactivex.defer(lambda _: reactivex.from_iterable(map(frame, range(count))))


def stamped(seconds, **fields):
    return reactivex.of(*(frame(n, seconds=s, **fields) for n, s in enumerate(seconds)))


def paired(stream):
    return [tuple(item.sequence for item in pair) for pair in sg.iterate(stream)]


def test_stages_on_either_side_of_a_queue_overlap():
    both = threading.Barrier(2, timeout=10)

    def meets_on(sequence):
        return operators.do_action(lambda item: item.sequence == sequence and both.wait())

    assert sequences(counted(3).pipe(meets_on(1), ops.queue(), meets_on(0))) == [0, 1, 2]


def test_a_queue_holds_back_an_endless_source_and_stops_it():
    made = []
    endless = reactivex.from_iterable(itertools.count()).pipe(operators.do_action(made.append))
    for number in sg.iterate(endless.pipe(ops.queue(3))):
        time.sleep(0.01)
        assert len(made) <= number + 5
        if number == 10:
            break


@pytest.mark.parametrize(
    ("overflow", "expected"),
    [("drop_oldest", [0, 8, 9]), ("drop_newest", [0, 1, 2]), ("error", [0, 1, 2, "full"])],
)
def test_overflow_policies(overflow, expected):
    source, seen, release, reports = reactivex.Subject(), [], threading.Event(), []
    source.pipe(ops.queue(2, overflow=overflow), ops.measure(reports.append)).subscribe(
        lambda item: seen.append(item) or release.wait(),
        lambda error: seen.append("full" if isinstance(error, sg.StreamGeoError) else error),
    )
    source.on_next(0)
    eventually(lambda: seen)
    for number in range(1, 10):
        source.on_next(number)
    source.on_completed()
    release.set()
    eventually(lambda: reports)
    assert seen == expected
    assert reports[0].dropped == (1 if overflow == "error" else 7)


@given(st.lists(st.integers(1, 4), min_size=1, max_size=4), st.integers(0, 40))
def test_any_run_of_queues_is_lossless_and_in_order_without_a_live_source(sizes, count):
    assert sequences(counted(count).pipe(*map(ops.queue, sizes))) == list(range(count))


def test_fan_out_runs_shared_stages_once_and_gives_every_branch_all_of_a_replay():
    calls = []
    branches = ops.fan_out(sleeping(0), sleeping(0.005), ops.queue(2))
    frames = list(sg.iterate(counted(20).pipe(operators.do_action(calls.append), branches)))
    assert len(calls) == 20
    for branch in range(3):
        assert [f.sequence for f in frames if f.info["branch"] == branch] == list(range(20))


def test_a_stuck_branch_does_not_starve_the_others_of_a_live_sensor():
    release, sensor = threading.Event(), FakeSensor(50)
    stuck = operators.do_action(lambda _: release.wait(20))
    free = operators.do_action(lambda item: item.sequence == 49 and release.set())
    frames = list(sg.iterate(sg.live(sensor).pipe(ops.fan_out(stuck, free))))
    assert len([item for item in frames if item.info["branch"] == 0]) <= 2


def test_a_branch_may_end_early_and_its_error_ends_all():
    assert len(sequences(counted(9).pipe(ops.fan_out(operators.take(1), sleeping(0))))) == 10
    sensor = FakeSensor()
    with pytest.raises(ZeroDivisionError):
        sg.run(sg.live(sensor).pipe(ops.fan_out(sleeping(0), operators.map(lambda _: 1 / 0))))
    assert sensor.events == ["open", "close"]


def test_measure_reports_each_stage_in_order_through_threads_and_stock_operators():
    reports = []
    stream = reactivex.merge(counted(5).pipe(sleeping(0.02, "slow"))).pipe(
        operators.filter(lambda item: item.sequence > 0),
        ops.fan_out(sleeping(0, "a"), sleeping(0, "b")),
        ops.measure(reports.append),
        sleeping(0, "after"),
    )
    sg.run(stream)
    sg.run(stream)
    for report in reports:
        timed = [(stage.name, stage.frames) for stage in report.stages if stage.name != "queue"]
        assert timed == [("slow", 5), ("a", 4), ("b", 4)]
        assert 20 <= report.stages[0].p50_ms <= report.stages[0].p99_ms
        assert (report.frames, report.dropped, report.age) == (8, 0, None)
    assert len(reports) == 2


def test_measure_reports_as_it_goes_after_an_error_and_to_the_log(caplog):
    reports = []
    failing = reactivex.concat(counted(3), reactivex.throw(KeyError()))
    with pytest.raises(KeyError):
        sg.run(failing.pipe(sleeping(0.02), ops.measure(reports.append, every=0.01)))
    assert [report.frames for report in reports] == [1, 2, 3, 3]
    with caplog.at_level(logging.INFO, "streamgeo"):
        sg.run(counted(1).pipe(sleeping(0, "nap"), ops.measure()))
    assert "nap" in caplog.text


def test_each_subscription_has_its_own_state():
    def start():
        numbers = itertools.count()
        return lambda item: item.with_info(number=next(numbers))

    stage = ops.lift_stateful("count", start)
    pairs = sg.iterate(reactivex.zip(counted(3).pipe(stage), counted(3).pipe(stage)))
    assert [(a.info["number"], b.info["number"]) for a, b in pairs] == [(0, 0), (1, 1), (2, 2)]


def test_a_card_out_of_memory_is_a_device_error_that_names_the_stage():
    def greedy(_):
        raise torch.OutOfMemoryError

    with pytest.raises(sg.DeviceError, match="memory in greedy"):
        sg.run(counted(1).pipe(ops.lift("greedy", greedy)))


TIMES = st.lists(st.integers(0, 3000), unique=True, max_size=80).map(sorted)


@given(TIMES, TIMES, st.integers(0, 100))
def test_synchronize_equals_a_brute_force_search(ours, theirs, tolerance):
    expected = [
        (n, int(np.argmin(gaps)))
        for n, ms in enumerate(ours)
        if theirs and (gaps := np.abs(np.subtract(theirs, ms))).min() <= tolerance
    ]
    stage = ops.synchronize(stamped(np.divide(theirs, 1e3)), tolerance=tolerance / 1e3)
    assert paired(stamped(np.divide(ours, 1e3)).pipe(stage)) == expected


def test_synchronize_carries_on_when_a_shared_clock_jumps_back():
    ours, theirs = [100, 101, 1, 2], [100, 100.5, 101, 101.5, 102, 0.5, 1, 1.5, 2]
    stream = stamped(ours).pipe(ops.synchronize(stamped(theirs)))
    assert paired(stream) == [(0, 0), (1, 2), (2, 6), (3, 8)]


def test_synchronize_names_unlike_clocks_and_missing_times():
    boot = stamped([1], clock="lidar boot")
    with pytest.raises(sg.InputError, match=r"'unix'.*'lidar boot'"):
        sg.run(stamped([1.7e9]).pipe(ops.synchronize(boot)))
    with pytest.raises(sg.InputError, match="timestamp_ns"):
        sg.run(counted(1).pipe(ops.synchronize(boot)))


def test_live_sensors_of_unlike_clocks_pair_by_arrival_and_both_close():
    lidar = FakeSensor(rate=50, make=lambda n: frame(n, seconds=n, clock="boot"))
    camera = FakeSensor(rate=150, make=lambda n: frame(n, seconds=1e9 + n))
    stream = sg.live(lidar).pipe(ops.synchronize(sg.live(camera), by="arrival", tolerance=0.02))
    pairs = list(sg.iterate(stream.pipe(operators.take(5))))
    assert [abs(a.info["arrival_ns"] - b.info["arrival_ns"]) <= 2e7 for a, b in pairs] == 5 * [True]
    assert lidar.events == camera.events == ["open", "close"]


def test_merging_goes_through_the_extrinsics_and_keeps_shared_attributes(device):
    def one(name, point, stamp, **attrs):
        sensor = sg.Sensor(coordinate_frame=name)
        made = sg.Frame([point], attrs, timestamp_ns=stamp, clock="ptp", sensor=sensor)
        return reactivex.of(made.to(device))

    lidar = one("lidar", [1.0, 0, 0], 0, time=[0.0], ring=[3])
    camera = one("camera", [0, 0, 2.0], 10**7, time=[0.02])
    mount = [[0, 0, 1, 0.5], [-1, 0, 0, 0], [0, -1, 0, 1], [0, 0, 0, 1]]
    [merged] = sg.iterate(lidar.pipe(ops.synchronize(camera, extrinsics=[mount], merge=True)))
    assert merged.points.tolist() == [[1, 0, 0], [2.5, 0, 1]]
    assert merged.attrs.keys() == {"time", "source"}
    assert merged.attrs["source"].tolist() == [0, 1]
    assert merged.attrs["time"].tolist() == pytest.approx([0, 0.03])
    with pytest.raises(sg.InputError, match=r"'camera'.*'lidar'"):
        sg.run(lidar.pipe(ops.synchronize(camera, merge=True)))


@pytest.mark.parametrize(
    ("build", "named"),
    [
        (lambda: ops.queue(0), "size"),
        (lambda: ops.queue(overflow="latest"), "drop_oldest"),
        (lambda: ops.fan_out(), "operators"),
        (lambda: ops.measure(every=0), "every"),
        (lambda: ops.synchronize(), "other streams"),
        (lambda: ops.synchronize(counted(1), tolerance=-1), "tolerance"),
        (lambda: ops.synchronize(counted(1), extrinsics=np.eye(4)), "extrinsics"),
    ],
)
def test_options_are_checked_when_the_operator_is_built(build, named):
    with pytest.raises(sg.InputError, match=named):
        build()
