import os
import subprocess
import sys

import pytest

SEARCH = """
import os, torch
from concurrent.futures import ThreadPoolExecutor
from streamgeo import kernels
points = torch.rand(20_000, 3)
search = lambda _=None: kernels.nearest_neighbors(points, 8)[1].numpy()
"""


def run(script, **environment):
    command = [sys.executable, "-c", SEARCH + script]
    done = subprocess.run(
        command, env={**os.environ, **environment}, capture_output=True, timeout=300
    )
    assert done.returncode == 0, done.stderr.decode()


def test_threads_share_the_pool_that_aborts_when_shared():
    run(
        "results = list(ThreadPoolExecutor(3).map(search, range(30)))\n"
        "assert all((result == results[0]).all() for result in results)",
        NUMBA_THREADING_LAYER="workqueue",
    )


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_kernels_work_in_a_forked_child():
    run(
        "expected = search()\n"
        "if os.fork() == 0: os._exit(int((search() != expected).any()))\n"
        "assert os.wait()[1] == 0"
    )


def test_the_users_thread_count_stands():
    run("torch.set_num_threads(1); search(); assert torch.get_num_threads() == 1")
