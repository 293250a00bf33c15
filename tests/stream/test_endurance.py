import gc
import threading
from contextlib import nullcontext
from importlib.util import find_spec

import psutil

import streamgeo as sg
from benchmarks.endurance import FLAWS, OUTAGES, FaultySensor, endure
from benchmarks.interfaces import watched
from tests.stream.helpers import eventually


def test_a_faulty_sensor_loses_no_frame_and_leaves_nothing_open(tmp_path, caplog):
    lidar = sg.sim.Lidar(beams=8, columns=128)
    scans = [lidar.scan(sg.sim.scene(name, seed=1)) for name in ("street", "corridor")]

    def run(chain, viewer):
        sensor = FaultySensor(scans, 0, rate=40, flaw_every=3, outage_every=6)
        rows = endure(sensor, chain, tmp_path / f"{chain}.zarr", viewer)
        assert [row for row in rows if row[1] != row[2]] == []
        assert sensor.injected.keys() == {*FLAWS, *OUTAGES} and sensor.opened > 3

    def held():
        gc.collect()
        return threading.active_count(), psutil.Process().num_fds()

    page = sg.viewer.Viewer(port=0, effort=0.5) if find_spec("viser") else nullcontext()
    with page as viewer, watched(viewer, "reading" if viewer else "absent"):
        run("obstacles", viewer)
    # The first run has started whatever pools the libraries keep.
    before = held()
    run("denoising", None)
    eventually(lambda: all(now <= then for now, then in zip(held(), before, strict=True)))
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []
