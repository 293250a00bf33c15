"""Stock operators and schedulers change nothing about how a chain drops, measures or records."""

import asyncio
import itertools
import time

import pytest
import reactivex
from reactivex import operators
from reactivex.scheduler import EventLoopScheduler, NewThreadScheduler, ThreadPoolScheduler

import streamgeo as sg
from streamgeo import ops
from tests.conftest import ROOT
from tests.io.helpers import save
from tests.stream.helpers import FakeSensor, frame, sequences, sleeping


def afresh(old):
    return sg.Frame(old.points, sequence=old.sequence, info=old.info)


STOCK = {
    "subscribe_on": lambda: [operators.subscribe_on(ThreadPoolScheduler(1))],
    "subscribe_on a loop": lambda: [operators.subscribe_on(EventLoopScheduler(exit_if_empty=True))],
    "observe_on": lambda: [operators.observe_on(ThreadPoolScheduler(1))],
    "delay": lambda: [operators.delay(0.001)],
    "delay_subscription": lambda: [operators.delay_subscription(0.001)],
    "share": lambda: [operators.share()],
    "retry": lambda: [operators.retry(2)],
    "new frames": lambda: [operators.map(afresh)],
    "new frames on a thread": lambda: [
        operators.observe_on(NewThreadScheduler()),
        operators.map(afresh),
        operators.observe_on(NewThreadScheduler()),
    ],
    "buffers": lambda: [
        operators.buffer_with_count(2),
        operators.flat_map(reactivex.from_iterable),
    ],
    "merge": lambda: [lambda frames: reactivex.merge(frames, reactivex.empty())],
    "concat": lambda: [lambda frames: reactivex.concat(reactivex.empty(), frames)],
}


@pytest.fixture(params=STOCK)
def stock(request):
    return STOCK[request.param]()


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return save(tmp_path_factory.mktemp("route") / "a.zarr", map(frame, range(12)))


def test_a_live_queue_drops(stock):
    source = sg.live(FakeSensor(rate=500))
    seen = sequences(source.pipe(*stock, ops.queue(2), sleeping(0.05), operators.take(8)))
    # A queue that blocked would hand over a backlog of consecutive frames.
    assert seen[-1] - seen[-3] > 6


def test_a_replay_is_measured_and_recorded_whole(stock, recording, tmp_path):
    reports = []
    chain = ops.sample(3), *stock, ops.queue(), sleeping(0.002), ops.record(tmp_path / "b.zarr")
    sg.run(sg.replay(recording).pipe(*chain, ops.measure(reports.append)))
    rows = [(stage.name, stage.frames) for stage in reports[-1].stages]
    assert rows == [(name, 12) for name in ("read", "sample", "queue", "sleep", "record")]
    saved = sg.Recording(tmp_path / "b.zarr")
    assert sorted(one.sequence for one in saved) == list(range(12))
    assert [step["operator"] for step in saved.runs[0]["chain"]] == ["sample", "queue", "sleep"]


def test_run_returns_only_once_the_sensor_and_its_recording_are_closed(stock, tmp_path):
    sensor = FakeSensor()
    close, sensor.close = sensor.close, lambda: time.sleep(0.05) or close()
    source = sg.live(sensor, record=tmp_path / "a.zarr")
    sg.run(source.pipe(*stock, operators.take(4)))
    assert sensor.events == ["open", "close"]
    assert len(sg.Recording(tmp_path / "a.zarr")) == source.stats.produced >= 4


def test_a_chain_is_warmed_before_its_sensor_opens(stock):
    sensor = FakeSensor()
    note = ops.lift("note", lambda item: sensor.events.append("note") or item)
    sg.run(sg.live(sensor).pipe(*stock, note, operators.take(1)))
    assert sensor.events[0] == "note"


def test_items_that_are_not_frames_keep_their_route():
    reports = []
    numbers = sg.live(FakeSensor(rate=500)).pipe(operators.map(lambda one: one.sequence))
    slow = operators.do_action(lambda _: time.sleep(0.03))
    sg.run(numbers.pipe(ops.queue(), slow, ops.measure(reports.append), operators.take(5)))
    assert [stage.name for stage in reports[0].stages] == ["sensor", "queue"]
    assert reports[0].stages[1].dropped > 0


@pytest.mark.parametrize("by_subscriber", [False, True])
def test_frames_kept_from_a_sensor_replay_without_loss(by_subscriber):
    kept, reports, source = [], [], sg.live(FakeSensor()).pipe(ops.sample(3), operators.take(20))
    if by_subscriber:
        sg.run(source.pipe(operators.do_action(kept.append)))
    else:
        kept = list(source)
    again = reactivex.from_iterable(kept).pipe(ops.queue(), sleeping(0.003))
    assert len(sequences(again.pipe(ops.measure(reports.append)))) == 20
    assert [stage.name for stage in reports[0].stages] == ["queue", "sleep"]


def test_a_stage_that_is_subscribed_again_stays_one_row(recording, tmp_path):
    reports = []
    each = operators.concat_map(lambda one: reactivex.of(one).pipe(ops.sample(3)))
    twice = reactivex.concat(sg.replay(recording), sg.replay(recording))
    sg.run(twice.pipe(each, ops.record(tmp_path / "b.zarr"), ops.measure(reports.append)))
    rows = {stage.name: stage.frames for stage in reports[0].stages}
    assert rows == {"read": 24, "sample": 24, "record": 24} and len(reports[0].stages) <= 4
    assert len(sg.Recording(tmp_path / "b.zarr").runs[0]["chain"]) == 1


def test_an_operator_states_its_name_options_and_memory():
    operator = ops.stabilize(window=5)
    assert (operator.name, operator.memory) == ("stabilize", 10)
    assert operator.options == {"window": 5, "reach": None}
    assert ops.record("unused.zarr").memory is None


@pytest.mark.parametrize("error", [StopIteration, StopAsyncIteration, EOFError, SystemExit])
@pytest.mark.parametrize("threaded", [False, True])
def test_no_error_passes_for_the_end(recording, error, threaded):
    def fail(_):
        raise error

    for step in ops.lift("fail", fail), operators.map(fail):
        with pytest.raises((error, RuntimeError)) as raised:
            for _ in sg.replay(recording).pipe(step, *[ops.queue()] * threaded):
                pass
        assert error.__name__ in repr(raised.value)


@pytest.mark.parametrize("error", [StopIteration, SystemExit])
def test_nor_does_a_sensors(error):
    with pytest.raises((error, RuntimeError)):
        sg.run(sg.live(FakeSensor(3, then=error)))


def test_a_for_loop_gives_frames(recording):
    frames = sg.replay(recording)
    assert [type(one) for one in itertools.islice(frames, 20)] == [sg.Frame] * 12
    assert [one.sequence for one in frames.pipe(operators.skip(10), ops.sample(3))] == [10, 11]
    assert [one.sequence for one in frames.filter(lambda one: one.sequence < 2)] == [0, 1]
    assert [one.sequence for one in frames[:2]] == [0, 1]
    sensor = FakeSensor()
    for _ in sg.live(sensor):
        break
    assert sensor.events == ["open", "close"]

    async def count():
        return len([one async for one in frames])

    assert asyncio.run(count()) == 12


def test_a_stage_whose_frames_never_reach_measure_is_still_reported():
    frames, reports = reactivex.of(sg.Frame([[0.0, 0, 1]])), []
    sg.run(frames.pipe(ops.sample(1), operators.ignore_elements(), ops.measure(reports.append)))
    assert [(stage.name, stage.frames) for stage in reports[0].stages] == [("sample", 1)]


def test_a_branch_that_emits_nothing_is_still_reported():
    starved, reports = reactivex.compose(ops.sample(1), operators.ignore_elements()), []
    frames = sg.replay(ROOT / "recordings/simulated_room.zarr", part=slice(2))
    sg.run(frames.pipe(ops.fan_out(ops.crop(max_range=1), starved), ops.measure(reports.append)))
    assert [stage.name for stage in reports[0].stages][-4:] == ["queue", "crop", "queue", "sample"]
