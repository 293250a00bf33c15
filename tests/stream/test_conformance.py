import time

import numpy as np
import pytest
import torch

import streamgeo as sg
from streamgeo.stream import check_source
from tests.stream.helpers import FakeSensor, frame

POOL = torch.zeros(16, 5, 3)


def recycled(number):
    return frame(number).replace(points=POOL[number % 16].fill_(number + 1))


class OneShot(FakeSensor):
    def open(self):
        if self.events:
            raise sg.SensorError("busy")
        super().open()


def test_a_sound_source_passes_and_is_left_closed():
    sensor = FakeSensor(rate=5000)
    check_source(sensor)
    assert sensor.events == 2 * ["open", "close"]


def test_frames_built_from_a_recycled_pool_outlive_it():
    sensor = FakeSensor(100, rate=5000, make=lambda n: sg.Frame(recycled(n).points, sequence=n))
    check_source(sensor, frames=100)


@pytest.mark.parametrize(
    ("source", "rule"),
    [
        (object(), "methods"),
        (FakeSensor(make=recycled), "copy out"),
        (OneShot(), "second open"),
        (FakeSensor(0, then="silence"), "No frame"),
        (FakeSensor(0), "ended with no frame"),
        (FakeSensor(make=lambda n: time.sleep(1.1)), "took"),
        (FakeSensor(make=lambda n: np.ones((3, 3))), r"not an sg\.Frame"),
        (FakeSensor(make=lambda n: frame(0)), "sequence"),
        (FakeSensor(make=lambda n: frame(n, timestamp_ns=5)), "clock"),
        (FakeSensor(make=lambda n: sg.Frame(np.zeros((2, 3)))), "no-return"),
        (FakeSensor(make=lambda n: frame(n, info={"a": np.ones(2)})), "JSON"),
    ],
)
def test_each_breach_is_named(source, rule):
    with pytest.raises(AssertionError, match=rule):
        check_source(source, timeout=0.5)
