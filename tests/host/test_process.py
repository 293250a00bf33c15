"""What streamgeo does to the process that hosts it, and needs of it."""

import os
import subprocess
import sys

import pytest

from tests.conftest import ROOT

CHAIN = f"""
import multiprocessing, os, threading, psutil, reactivex, torch
before = dict(os.environ), torch.get_num_threads()
import streamgeo as sg
from streamgeo import ops, sim
scan = sim.Lidar(beams=64, columns=1024).scan(sim.scene("street", seed=1))
steps = ops.knn_graph(), ops.learn_metric(), ops.denoise(), ops.persistence(), ops.classify()
def work():
    frames = [scan, next(sg.io.open_frames({str(ROOT / "recordings/simulated_room.zarr")!r}))]
    labels = []
    chain = reactivex.from_iterable(frames).pipe(ops.voxel_downsample(0.01), *steps)
    chain.subscribe(lambda frame: labels.append(frame.prediction.label))
    return labels
assert work() == ["street", "room"]
print("unchanged", before == (dict(os.environ), torch.get_num_threads()))

# OpenMP starts threads of its own for each thread that makes a parallel call.
def count_new_threads():
    threads = psutil.Process().num_threads()
    work()
    print("openmp", psutil.Process().num_threads() - threads)
(thread := threading.Thread(target=count_new_threads)).start()
thread.join()

def in_worker(_):
    return work() == ["street", "room"] and torch.ones(2**22).sum().item() == 2**22
torch.ones(2**22).sum()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print("forked", pool.apply_async(in_worker, (0,)).get(60) and in_worker(0))
"""


def python(program, **environment):
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, timeout=400)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


@pytest.fixture(scope="module")
def facts():
    if not hasattr(os, "fork"):
        pytest.skip("needs fork")
    printed = python(CHAIN, OMP_NUM_THREADS="2", MKL_NUM_THREADS="2")
    return dict(map(str.split, printed.splitlines()))


def test_the_hosts_environment_and_thread_count_stand(facts):
    assert facts["unchanged"] == "True"


def test_the_chain_makes_no_parallel_call_to_openmp(facts):
    assert facts["openmp"] == "0"


def test_a_forked_worker_does_not_hang(facts):
    assert facts["forked"] == "True"


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "a.csv").write_text("x,y,z\n1,2,3\n4,5,6\n")
    program = f"""
import numba, streamgeo as sg
from streamgeo.kernels import team
assert team._lead.stats.cache_path is None
print(len(sg.geometry.voxel_downsample(sg.read({str(tmp_path / "a.csv")!r}), 1)))
"""
    # Root may write anywhere, so numba is left with no place to look instead.
    assert python(program, NUMBA_CACHE_LOCATOR_CLASSES="IPythonCacheLocator") == "2\n"


def test_a_warmed_obstacle_chain_loads_no_kernel_on_a_sensors_frames():
    program = """
import gc, threading, numba, reactivex.subject
from streamgeo import ops, sim
from streamgeo.stream.sources.warming import warm
def loaded():
    kind = numba.core.dispatcher.Dispatcher
    return {(k, s) for k in gc.get_objects() if type(k).__mro__.count(kind) for s in k.signatures}
lidar, street = sim.Lidar(beams=64, columns=1024), sim.scene("street", seed=1)
scans, frames = [lidar.scan(street, seed=n) for n in range(3)], reactivex.subject.Subject()
steps = ops.odometry(), ops.remove_ground(), ops.split_objects(), ops.classify("objects")
frames.pipe(*steps, ops.track()).subscribe(lambda frame: print(len(frame.objects) > 3))
warm("cpu", threading.Event())
before = loaded()
for number, scan in enumerate(scans):
    frames.on_next(scan.replace(timestamp_ns=number * 10**8, clock="unix"))
print([kernel.__name__ for kernel, _ in loaded() - before])
"""
    assert python(program, OMP_NUM_THREADS="2").split() == ["True", "True", "True", "[]"]
