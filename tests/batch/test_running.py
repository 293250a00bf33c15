"""Batch runs on a real scheduler with two worker processes."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import imageio.v3 as iio
import numpy as np
import psutil
import pytest
import torch

import streamgeo as sg
from streamgeo import ops, sim
from streamgeo.batch.cluster import connected
from streamgeo.cli.entry import execute

COUNT = 24


@pytest.fixture(scope="module")
def client(sdk):
    sdk("distributed")
    with connected(None, 2) as client:
        yield client


@pytest.fixture
def address(client, sdk, monkeypatch):
    """The cluster's address, with its key in dask's settings, as a user would give it."""
    key, certificate = client.security.tls_client_key, client.security.tls_client_cert
    tls = {"ca-file": certificate, "client": {"key": key, "cert": certificate}}
    settings = sdk("dask.config").serialize({"distributed": {"comm": {"tls": tls}}})
    monkeypatch.setenv("DASK_INTERNAL_INHERIT_CONFIG", settings)
    with sdk("dask.config").set({f"distributed.comm.tls.{key}": tls[key] for key in tls}):
        yield client.scheduler.address


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path, scene = tmp_path_factory.mktemp("batch") / "drive.zarr", sim.scene("tabletop")
    with sg.io.RecordingWriter(path) as writer:
        for n in range(COUNT):
            writer.write(sim.DepthCamera(width=80, height=60).scan(scene, seed=n, sequence=n))
    return path


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def alone(source, *chain):
    return list(sg.iterate(sg.replay(source, device="cpu").pipe(*chain)))


def rows(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def test_everything_listens_on_loopback(client):
    processes = {os.getpid(), *client.run(os.getpid).values()}
    sockets = [c for c in psutil.net_connections() if c.status == "LISTEN" and c.pid in processes]
    assert len(processes) == 3 and {c.laddr.ip for c in sockets} == {"127.0.0.1"}


def test_only_this_run_gets_into_its_cluster(client, sdk):
    distributed = sdk("distributed")
    addresses = [client.scheduler.address, *client.nthreads()]
    assert all(address.startswith("tls://") for address in addresses)
    with pytest.raises(OSError):
        distributed.Client(addresses[0], security=distributed.Security.temporary(), timeout=1)
    ports = [client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.http_server.port)]
    ports += client.run(lambda dask_worker: dask_worker.http_server.port).values()
    for port in ports:
        for page in ("status", "health", "metrics", "json/identity.json", "info/main/logs.html"):
            with pytest.raises(HTTPError, match="404"):
                build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/{page}")


@pytest.mark.parametrize("changed", ["camera.json", "color/1.png", "given.json"])
def test_a_run_does_not_resume_after_a_file_that_shapes_its_frames_changed(client, source, changed):
    os.mkdir("depth"), os.mkdir("color")
    frames = sg.Recording(source)[:3]
    for number, frame in enumerate(frames):
        iio.imwrite(f"depth/{number}.png", frame.depth.numpy())
        iio.imwrite(f"color/{number}.png", np.zeros((60, 80, 3), np.uint8))
    options = {"intrinsics": Path(changed).absolute()} if changed == "given.json" else {}
    camera = Path(options.get("intrinsics", "camera.json"))
    camera.write_text('{"fx": 70, "fy": 70, "cx": 40, "cy": 30}')

    def stop_at_the_last(frame):
        if frame.sequence == 2:
            raise ValueError("stopped")
        return frame

    def run():
        chain = ops.lift("stop", stop_at_the_last)
        sg.batch.run("depth", chain, "r.jsonl", scheduler=client, range_frames=1, **options)

    for _ in range(2):
        with pytest.raises(ValueError, match="stopped"):
            run()
    if changed.endswith(".png"):
        iio.imwrite(changed, np.full((60, 80, 3), 9, np.uint8))
    else:
        camera.write_text('{"fx": 75, "fy": 75, "cx": 40, "cy": 30}')
    with pytest.raises(sg.ExistingFileError, match="calibration"):
        run()


@pytest.mark.parametrize("suffix", [".jsonl", ".csv"])
def test_a_stateless_chain_file_gives_the_bytes_of_one_process(address, source, suffix):
    steps = '{operator = "denoise"}, {operator = "persistence"}, {operator = "classify"}'
    Path("c.toml").write_text(f"chain = [{steps}]")
    command = ["run", str(source), "-c", "c.toml", "--device", "cpu", "-o"]
    assert execute([*command, f"one{suffix}"]) == 0
    assert execute([*command, f"two{suffix}", "--scheduler", address]) == 0
    assert Path(f"one{suffix}").read_bytes() == Path(f"two{suffix}").read_bytes()
    assert sorted(os.listdir()) == ["c.toml", f"one{suffix}", f"two{suffix}"]


def test_overlap_gives_operators_their_past(client, source):
    chain = [ops.denoise_temporal(memory=3)]
    expected = alone(source, *chain)

    def error(name, **options):
        options |= {"scheduler": client, "range_frames": 8, "device": "cpu"}
        sg.batch.run(source, chain, name, **options)
        pairs = list(zip(sg.Recording(name), expected, strict=True))
        assert all(ours.info.keys() == theirs.info.keys() for ours, theirs in pairs)
        return max(float((a.points - b.points).norm(dim=1).mean()) for a, b in pairs)

    assert error("with.zarr") < 0.05 * error("without.zarr", overlap=0)
    assert sg.Recording("with.zarr").runs[0]["chain"][0]["memory"] == 3


def test_a_folder_and_an_empty_recording(client):
    for n in range(5):
        sg.write(f"scans/{n}.ply", np.ones((n + 1, 3)))
    sg.batch.run("scans", [], "r.jsonl", scheduler=client, range_frames=2)
    assert [(row["sequence"], row["points"]) for row in rows("r.jsonl")] == [
        (n, n + 1) for n in range(5)
    ]
    sg.io.RecordingWriter("none.zarr").close()
    assert sg.batch.run("none.zarr", [], "r.jsonl", scheduler=client, overwrite=True).frames == 0
    assert rows("r.jsonl") == []


def test_a_failed_run_resumes_only_with_the_same_chain(client, source, tmp_path):
    def chain(weights):
        def method(frame):
            if frame.sequence == 20 and not (tmp_path / "mended").exists():
                raise sg.InputError("frame 20")
            return frame.with_info(weight=float(weights[0]))

        return ops.lift("weigh", method)

    options = {"scheduler": client, "range_frames": 4}
    with pytest.raises(sg.InputError, match="frame 20"):
        sg.batch.run(source, chain(torch.ones(1)), "r.jsonl", **options)
    assert not Path("r.jsonl").exists()
    Path("mended").touch()
    with pytest.raises(sg.ExistingFileError, match="another chain"):
        sg.batch.run(source, chain(torch.zeros(1)), "r.jsonl", **options)
    assert sg.batch.run(source, chain(torch.ones(1)), "r.jsonl", scheduler=client).resumed >= 20
    assert [row["sequence"] for row in rows("r.jsonl")] == list(range(COUNT))


SCRIPT = """
import os, sys, time
import streamgeo as sg
gate = os.path.abspath("open")
def held(frame):
    while frame.sequence == 12 and not os.path.exists(gate):
        time.sleep(0.05)
    return frame
chain = sg.ops.lift("held", held)
print(sg.batch.run(sys.argv[1], chain, "r.zarr", scheduler=sys.argv[2], range_frames=4).resumed)
"""


def test_a_killed_run_resumes(client, address, source):
    command = [sys.executable, "-c", SCRIPT, source, address]
    with subprocess.Popen(command) as run:
        try:
            deadline = time.monotonic() + 120
            while len(list(Path().glob("r.zarr.parts/*-*"))) < 3:
                assert run.poll() is None and time.monotonic() < deadline
                time.sleep(0.05)
            with pytest.raises(sg.ExistingFileError, match="Another run"):
                sg.batch.run(source, [], "r.zarr", scheduler=client)
        finally:
            run.kill()
            Path("open").touch()
    assert not Path("r.zarr").exists()
    assert (
        int(subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=120).stdout) >= 12
    )
    for ours, theirs in zip(sg.Recording("r.zarr"), sg.Recording(source), strict=True):
        assert torch.equal(ours.points, theirs.points)


def test_a_killed_workers_range_runs_again(client, source, tmp_path):
    def fatal_once(frame):
        if frame.sequence == 10 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return frame

    sg.batch.run(source, ops.lift("fatal", fatal_once), "r.jsonl", scheduler=client, range_frames=4)
    assert Path("killed").exists()
    assert rows("r.jsonl") == [sg.io.result(frame) for frame in alone(source)]


def test_what_cannot_be_split_is_refused_before_any_worker_starts(source, sdk):
    sdk("distributed")
    for given, chain, output, message in [
        (source, ops.learn_metric(freeze_after=3), "r.csv", "learn_metric needs the whole"),
        (source, ops.fan_out(ops.record("side.zarr")), "r.csv", "record needs the whole"),
        (source, ops.write("side"), "r.csv", "write needs the whole"),
        ("sim://", [], "r.csv", "cannot be split"),
        (source, [], "r.txt", r"use \.jsonl"),
        (source, [], source, "the source itself"),
    ]:
        with pytest.raises(sg.InputError, match=message):
            sg.batch.run(given, chain, output, workers=2, overwrite=True)
    assert os.listdir() == []


def test_a_scheduler_that_is_not_there_leaves_nothing_behind(source, sdk, monkeypatch):
    sdk("distributed")
    monkeypatch.setattr("streamgeo.batch.cluster._CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(sg.StreamGeoError, match="No dask scheduler"):
            sg.batch.run(source, [], "r.csv", scheduler=f"127.0.0.1:{deaf.getsockname()[1]}")
    with pytest.raises(sg.InputError, match="must be an address"):
        sg.batch.run(source, [], "r.csv", scheduler="nonsense://127.0.0.1")
    assert os.listdir() == []
