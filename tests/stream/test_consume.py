import asyncio
import itertools
import subprocess
import sys
import textwrap
import threading
import time
from contextlib import aclosing
from functools import partial
from pathlib import Path

import pytest
import reactivex
from reactivex import operators

import streamgeo as sg
from streamgeo import ops
from streamgeo.stream.runtime.channel import Channel
from streamgeo.stream.runtime.threads import spawn
from tests.stream.helpers import FakeSensor, eventually


def fail_on_5(frame):
    if frame.sequence >= 5:
        raise ZeroDivisionError
    return frame


def test_run_calls_back_on_the_callers_thread_and_takes_an_empty_stream():
    seen = []
    sg.run(reactivex.of(1, 2), lambda item: seen.append((item, threading.current_thread())))
    sg.run(reactivex.empty())
    assert seen == [(1, threading.current_thread()), (2, threading.current_thread())]


@pytest.mark.parametrize("where", ["operator", "behind a queue", "subscriber", "stock thread"])
def test_an_error_anywhere_reaches_the_caller_after_the_device_has_closed(where):
    sensor = FakeSensor()
    stages = {
        "operator": [operators.map(fail_on_5)],
        "behind a queue": [ops.queue(2), operators.map(fail_on_5), ops.queue(2)],
        "subscriber": [],
        "stock thread": [operators.observe_on(reactivex.scheduler.ThreadPoolScheduler(1))],
    }[where]
    in_subscriber = where in ("subscriber", "stock thread")
    with pytest.raises(ZeroDivisionError):
        sg.run(sg.live(sensor).pipe(*stages), fail_on_5 if in_subscriber else None)
    assert sensor.events == ["open", "close"]


def test_a_plain_subscriber_that_raises_is_told_and_unsubscribed():
    sensor, errors = FakeSensor(), []
    sg.live(sensor).pipe(ops.queue()).subscribe(fail_on_5, errors.append)
    eventually(lambda: sensor.events == ["open", "close"])
    assert isinstance(errors[0], ZeroDivisionError)


def test_an_error_in_cleaning_up_is_not_lost():
    stream = sg.live(FakeSensor()).pipe(operators.finally_action(lambda: 1 / 0), operators.take(2))
    with pytest.raises(ZeroDivisionError):
        sg.run(stream)


@pytest.mark.parametrize("after", [[], [ops.queue()]])
def test_a_stream_ended_by_a_stock_timer_is_closed_before_run_returns(after):
    class Slow(FakeSensor):
        def close(self):
            time.sleep(0.2)
            super().close()

    sensor = Slow()
    opened = reactivex.interval(0.01).pipe(operators.filter(lambda _: sensor.sent))
    sg.run(sg.live(sensor).pipe(operators.take_until(opened), *after))
    assert sensor.events == ["open", "close"]


def test_iterate_never_runs_ahead_and_stops_an_endless_synchronous_source():
    made = []
    stream = reactivex.from_iterable(itertools.count()).pipe(operators.do_action(made.append))
    for number in sg.iterate(stream):
        time.sleep(0.005)
        assert made[-1] == number
        if number == 5:
            break
    assert made == list(range(6))


def test_run_works_inside_a_subscriber():
    seen = []
    reactivex.of(1).subscribe(lambda _: sg.run(reactivex.of(2, 3), seen.append))
    assert seen == [2, 3]


def test_aiterate_leaves_the_loop_free_and_closes_on_break_cancel_and_error():
    async def main():
        assert [item async for item in sg.aiterate(reactivex.of(1, 2, 3))] == [1, 2, 3]
        sensor = FakeSensor()
        async with aclosing(sg.aiterate(sg.live(sensor))) as frames:
            async for _ in frames:
                break
        with pytest.raises(ZeroDivisionError):
            async for _ in sg.aiterate(sg.live(sensor).pipe(operators.map(fail_on_5))):
                pass
        sensor.count, sensor.then = 0, "silence"
        waiting = asyncio.ensure_future(anext(sg.aiterate(sg.live(sensor, timeout=None))))
        while len(sensor.events) < 5:
            await asyncio.sleep(0.01)
        waiting.cancel()
        with pytest.raises(asyncio.CancelledError):
            await waiting
        assert sensor.events == 3 * ["open", "close"]

    asyncio.run(main())


@pytest.mark.parametrize("consume", [sg.run, sg.iterate, sg.aiterate])
def test_something_that_is_no_stream_is_refused(consume):
    with pytest.raises(sg.InputError, match=r"sg\.live"):
        consume(FakeSensor())


@pytest.mark.skipif(sys.platform == "win32", reason="sends itself a POSIX signal")
def test_a_real_ctrl_c_and_an_uncaught_error_close_the_device_and_end_the_process(tmp_path):
    script = """
        import os, signal, sys, time
        import streamgeo as sg
        from tests.stream.helpers import FakeSensor

        class Sensor(FakeSensor):
            def close(self):
                super().close()
                print("closed", self.sent, flush=True)

        def interrupt(frame):
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(60)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        sensor = Sensor()
        try:
            sg.run(sg.live(sensor, device="cpu"), interrupt)
        except KeyboardInterrupt:
            print("interrupted", flush=True)
        frames = sg.iterate(sg.live(sensor, record=sys.argv[1], device="cpu"))
        while next(frames).sequence < 5:
            pass
        raise RuntimeError("with a stream still running")
    """
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script), tmp_path / "log.zarr"],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=120,
    )
    words = done.stdout.split()
    assert [word for word in words if word.isalpha()] == ["closed", "interrupted", "closed"]
    assert done.returncode == 1
    assert done.stderr.count("Traceback") == 1, done.stderr
    assert len(sg.Recording(tmp_path / "log.zarr")) == int(words[-1])


def test_a_run_waits_for_threads_that_are_only_freeing_their_memory():
    freed = []

    class Slow:
        def __del__(self):
            time.sleep(0.2)
            freed.append(True)

    def subscribe(observer, _):
        spawn("test", partial(id, Slow()), Channel(1))
        observer.on_completed()

    sg.run(reactivex.create(subscribe))
    assert freed
