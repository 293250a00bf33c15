import subprocess
import sys

import imageio.v3 as iio
import numpy as np
from typer.testing import CliRunner

import streamgeo as sg
from streamgeo import sim
from streamgeo.cli.app import app
from streamgeo.models.files import SHIPPED


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=300)


def test_the_demo_labels_its_scans_and_keeps_an_older_picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "streamgeo-demo.png").write_text("mine")
    result = CliRunner().invoke(app, ["demo"], catch_exceptions=False)
    lines = [line for line in result.stdout.splitlines() if line.startswith("frame ")]
    assert len(lines) == 5 and "street" in lines[0] and "room" in lines[1]
    assert (tmp_path / "streamgeo-demo.png").read_text() == "mine"
    picture = iio.imread(tmp_path / "streamgeo-demo-2.png").astype(float)
    before, after = (np.abs(np.diff(half, axis=1)).mean() for half in np.split(picture, 2, axis=1))
    assert after < 0.6 * before


def test_run_prints_a_line_a_frame_and_a_row_a_stage(tmp_path):
    for number in range(3):
        scan = sim.Lidar(beams=32).scan(sim.scene("street", seed=number))
        sg.write(tmp_path / f"{number}.ply", scan)
    arguments = ["run", str(tmp_path), "--voxel", "0.1", "--frames", "2"]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert [line.split()[0] for line in result.stdout.splitlines() if line][:10] == [
        *("frame", "frame", "stage", "read", "voxel_downsample"),
        *("knn_graph", "learn_metric", "denoise", "persistence", "classify"),
    ]


def test_a_missing_path_is_one_line_and_a_failure(tmp_path):
    done = python("-m", "streamgeo", "run", str(tmp_path / "nothing.zarr"))
    assert done.returncode == 1
    assert done.stderr.count("\n") == 1 and "nothing.zarr" in done.stderr


def test_the_command_starts_without_torch():
    done = python("-c", "import sys, streamgeo.cli; sys.exit('torch' in sys.modules)")
    assert done.returncode == 0, done.stderr


def test_run_takes_a_model_of_the_users(tmp_path):
    sg.write(tmp_path / "scan.ply", sim.Lidar(beams=16).scan(sim.scene("street")))
    arguments = ["run", str(tmp_path / "scan.ply"), "--model", str(SHIPPED["objects"])]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.stdout.splitlines()[0].endswith("unknown")
