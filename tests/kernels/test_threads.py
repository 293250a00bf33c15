"""The kernels' own threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from streamgeo import kernels
from streamgeo.core.threads import kernel_threads, serial_torch
from streamgeo.kernels import compiling
from streamgeo.kernels.jit import parallel


@pytest.fixture(autouse=True)
def five_threads():
    threads = torch.get_num_threads()
    torch.set_num_threads(5)
    yield
    torch.set_num_threads(threads)


@parallel
def visit(start, stop, visits, room):
    for index in range(start, stop):
        visits[index] += len(np.empty(room, np.uint8))


def test_each_piece_is_done_once_and_before_the_call_returns():
    def calls(seed):
        for count, grain in np.random.default_rng(seed).integers(1, (3000, 99), (2000, 2)).tolist():
            visit(count, grain, visits := np.zeros(count, np.int64), 1)
            assert (visits == 1).all()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(calls, range(3)))


def test_a_piece_that_fails_is_an_error_and_the_threads_go_on():
    with pytest.raises(MemoryError):
        visit(99, 1, np.zeros(99, np.int64), 2**62)
    visit(99, 1, visits := np.zeros(99, np.int64), 1)
    assert (visits == 1).all()


def test_a_search_does_not_depend_on_the_threads():
    points = torch.rand(20_000, 3)
    shared = kernels.nearest_neighbors(points, 8)
    torch.set_num_threads(1)
    torch.testing.assert_close(kernels.nearest_neighbors(points, 8), shared, rtol=0, atol=0)
    assert torch.get_num_threads() == 1


def test_kernels_keep_their_threads_while_torch_has_one():
    assert serial_torch(kernel_threads)() == 5 and torch.get_num_threads() == 5


def test_a_cached_kernel_is_dropped_once_a_helper_has_changed(monkeypatch):
    def doubled(number):
        return 2 * number

    def hits():
        kernel = compiling.serial(doubled)
        assert kernel(2) == 4
        return sum(kernel.stats.cache_hits.values())

    hits()
    assert hits() == 1
    monkeypatch.setattr(compiling, "_helper_dates", lambda: 0.0)
    assert hits() == 0
