"""Stand-in sensors, and waits that do not depend on the machine's speed."""

import threading
import time

import numpy as np

import streamgeo as sg
from streamgeo import ops


def frame(sequence=0, *, seconds=None, clock="unix", points=5, **fields):
    """A small frame whose every coordinate is its number."""
    if seconds is not None:
        fields |= {"timestamp_ns": round(seconds * 1e9), "clock": clock}
    return sg.Frame(np.full((points, 3), sequence + 1, np.float32), sequence=sequence, **fields)


def sequences(stream):
    return [item.sequence for item in sg.iterate(stream)]


def eventually(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)


def stream_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("streamgeo ")]


def sleeping(seconds, name="sleep"):
    return ops.lift(name, lambda item: time.sleep(seconds) or item, warm=False)


class FakeSensor:
    """Sends `count` frames an opening, then ends, or does what `then` says: "silence" or raise."""

    def __init__(self, count=10**9, *, rate=200, then=EOFError, make=frame):
        self.count, self.period, self.then, self.make = count, 1 / rate, then, make
        self.events = []
        self.sent = 0

    def open(self):
        assert self.events[-1:] != ["open"], "opened twice"
        self.events.append("open")
        self.sent, self.started = 0, time.monotonic()

    def read(self, timeout):
        if self.sent >= self.count and self.then != "silence":
            raise self.then
        wait = self.started + self.sent * self.period - time.monotonic()
        if self.sent >= self.count or wait > timeout:
            return time.sleep(timeout)
        time.sleep(max(wait, 0))
        self.sent += 1
        return self.make(self.sent - 1)

    def close(self):
        self.events.append("close")
