import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import streamgeo as sg
from streamgeo import sim
from streamgeo.cli.app import app
from streamgeo.cli.entry import execute
from streamgeo.models.files import SHIPPED
from tests.conftest import ROOT
from tests.shapes.flaws import ball

STREET = str(ROOT / "recordings/simulated_street.zarr")


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=300)


def test_the_demo_tracks_and_denoises_and_keeps_an_older_picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "streamgeo-demo.png").write_text("mine")
    result = CliRunner().invoke(app, ["demo"], catch_exceptions=False)
    lines = [line for line in result.stdout.splitlines() if line.startswith("frame ")]
    assert len(lines) == 11 and " car" in lines[7] and "moved" in lines[8]
    assert (tmp_path / "streamgeo-demo.png").read_text() == "mine"
    picture = iio.imread(tmp_path / "streamgeo-demo-2.png").astype(float)
    panels = np.array_split(picture, 3, axis=1)[1:]
    before, after = (np.abs(np.diff(panel, axis=1)).mean() for panel in panels)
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


def test_help_and_info_start_without_torch():
    code = f"""
import sys
from streamgeo.cli.entry import execute
sys.exit(execute(["--help"]) or execute(["info", {STREET!r}]) or "torch" in sys.modules)
"""
    done = python("-c", code)
    assert done.returncode == 0 and "10 Hz" in done.stdout, done.stderr


def test_run_takes_a_model_of_the_users(tmp_path):
    sg.write(tmp_path / "scan.ply", sim.Lidar(beams=16).scan(sim.scene("street")))
    arguments = ["run", str(tmp_path / "scan.ply"), "--model", str(SHIPPED["objects"])]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.stdout.splitlines()[0].endswith("unknown")


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command that has to succeed, and gives the JSON that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        assert execute([*arguments, "--json"]) == 0, capsys.readouterr().err
        lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
        return lines[0] if len(lines) == 1 else lines

    return run


def test_record_takes_exactly_the_frames_asked_for(command):
    sensor = "sim://street?rate=200"
    assert command("record", sensor, "a.zarr", "--frames", "3", "--label", "x")["frames"] == 3
    command("record", sensor, "a.zarr", "--frames", "2", "--append")
    assert [frame.label for frame in sg.Recording("a.zarr")] == ["x"] * 3 + ["street"] * 2
    facts = command("info", "a.zarr")
    assert (facts["frames"], facts["labels"]) == (5, {"x": 3, "street": 2})
    assert facts["points"]["most"] == max(map(len, sg.Recording("a.zarr")))


def test_convert_goes_between_recordings_files_and_meshes(command):
    command("convert", STREET, "scans/s.pcd")
    assert command("info", "scans")["frames"] == 5
    command("convert", "scans", "back.zarr", "--label", "yard")
    for ours, theirs in zip(sg.Recording("back.zarr"), sg.Recording(STREET), strict=True):
        assert torch.equal(ours.points, theirs.points) and ours.label == "yard"
    command("convert", "scans/s_000001.pcd", "one.ply")
    command("convert", "one.ply", "one.obj")
    assert len(sg.read("one.obj")) == len(sg.Recording(STREET)[1])
    sg.write_mesh("m.off", mesh := sim.shape("box"))
    command("convert", "m.off", "m.ply")
    assert torch.equal(sg.read_mesh("m.ply").faces, mesh.faces)


def test_denoise_flattens_a_plane(command):
    rng = np.random.default_rng(0)
    sg.write("noisy.xyz", np.c_[rng.random((3000, 2)), rng.normal(0, 0.004, 3000)])
    assert 0.002 < command("denoise", "noisy.xyz", "clean.ply")["moved"] < 0.005
    assert sg.read("clean.ply").points[:, 2].std() < 0.002


@pytest.mark.parametrize(("name", "more"), [("m.obj", ()), ("m.stl", ("--even", "--temporal"))])
def test_denoise_keeps_a_meshs_faces(command, name, more):
    mesh = ball(4)
    radii = np.random.default_rng(0).normal(1, 0.01, (len(mesh.vertices), 1))
    sg.write_mesh(name, sg.Mesh(mesh.vertices.numpy() * radii, mesh.faces))
    before = sg.read_mesh(name)
    command("denoise", name, f"clean_{name}", *more)
    after = sg.read_mesh(f"clean_{name}")
    assert (after.vertices[after.faces] - before.vertices[before.faces]).abs().max() < 0.1
    assert after.vertices.norm(dim=1).std() < 0.005


def test_info_takes_its_bounds_from_a_frame_with_points(command):
    sg.write("scans/0.ply", sg.Frame([]))
    sg.write("scans/1.ply", np.eye(3) + 5)
    assert command("info", "scans")["bounds"] == [[5, 5, 5], [6, 6, 6]]


def test_overwriting_spares_a_source_inside_the_output(command):
    for path in ("a.zarr", "a.zarr/b.zarr"):
        command("convert", STREET, path, "--frames", "1")
    assert execute(["convert", "a.zarr/b.zarr", "a.zarr", "--overwrite"]) == 1
    assert len(sg.Recording("a.zarr/b.zarr")[0]) > 0


def test_run_saves_results_and_raw_frames(command):
    Path("c.toml").write_text('chain = [{operator = "sample", n = 50}]')
    rows = command("run", STREET, "-c", "c.toml", "-o", "r.zarr", "--record", "raw.zarr")
    assert rows == [sg.io.result(frame) for frame in sg.Recording("r.zarr")]
    assert [row["points"] for row in rows] == [50] * 5 and len(sg.Recording("raw.zarr")[4]) > 50


def test_evaluate_counts_unknown_as_right_for_an_untaught_class(command):
    command("convert", STREET, "scans/street/a.zarr", "--frames", "3")
    command("convert", STREET, "scans/room/a.zarr", "--frames", "1")
    sg.write("scans/speck/a.ply", np.eye(3))
    scores = command("evaluate", "scenes", "scans")
    assert scores["recall"] == {"room": 0, "street": 1, "speck": 1} and scores["accuracy"] == 0.8
    assert scores["confusion"]["room"]["street"] == 1


def test_doctor_and_devices_say_how_to_get_what_is_missing(command, monkeypatch):
    for module in ("pyrealsense2", "viser", "distributed", "open3d"):
        monkeypatch.setitem(sys.modules, module, None)
    facts = command("doctor")
    assert 'pip install ".[viewer]"' in facts["extras"]["viewer"]["remedy"]
    assert facts["device"] == ("cuda:0" if torch.cuda.is_available() else "cpu")
    notes = {sensor["url"]: sensor["note"] for sensor in command("devices")["sensors"]}
    assert ".[realsense]" in notes["realsense://"] and "sim://" in notes


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run SOURCE -o mine.csv", "--overwrite"),
        ("run SOURCE --record mine.zarr", "--overwrite"),
        ("run SOURCE -o mine.csv --workers 2", "--overwrite"),
        ("run mine.csv -o mine.csv --overwrite", "the source itself"),
        ("convert SOURCE mine.zarr", "--overwrite"),
        ("convert SOURCE mine.zarr --overwrite", "not a recording"),
        ("convert SOURCE mine.csv --frames 1", "--overwrite"),
        ("convert SOURCE mine.ply", "--overwrite"),
        ("denoise mine.csv mine.csv --overwrite", "source itself"),
        ("record sim:// mine.zarr", "--overwrite"),
        ("demo --picture mine.csv", "--overwrite"),
        ("run sim://nowhere -c wrong.toml", "Did you mean 'denoise'"),
        ("run simm://", "Did you mean 'sim'"),
        ("run SOURCE -o r.txt", ".jsonl, .csv, .zarr, .mcap or .rrd"),
        ("run SOURCE --workers 2", "needs --output"),
        ("run SOURCE --set speed", "NAME=VALUE"),
        ("run SOURCE --set colour=1", "not an option"),
        ("run SOURCE --voxl 1", "--voxel"),
        ("record SOURCE new.zarr", "streamgeo convert"),
        ("info mine.zarr", "mine.zarr"),
        ("info \x1b[2J", r"at \x1b[2J."),
    ],
)
def test_a_refusal_is_one_line_and_changes_nothing(line, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    files = dict.fromkeys(["mine.csv", "mine.zarr", "mine_000000.ply"], "1,2,3\n")
    files["wrong.toml"] = 'chain = [{operator = "denoize"}]'
    for name, text in files.items():
        Path(name).write_text(text)
    assert execute([STREET if word == "SOURCE" else word for word in line.split()]) in (1, 2)
    printed = capsys.readouterr().err
    assert printed.startswith("error: ") and printed.count("\n") == 1 and message in printed
    assert {name: Path(name).read_text() for name in os.listdir()} == files


def test_a_label_cannot_steer_the_terminal(command, capsys):
    command("convert", STREET, "a.zarr", "--frames", "1", "--label", "[red]a\x1b]0;b\x07\nc")
    execute(["info", "a.zarr"])
    assert r"[red]a\x1b]0;b\x07\nc (1)" in capsys.readouterr().out


@pytest.mark.parametrize(("stop", "status"), [("pipe", 141), (signal.SIGINT, 0)])
def test_a_stop_is_quiet_and_leaves_the_recording_whole(stop, status, tmp_path):
    (tmp_path / "c.toml").write_text("chain = []")
    line = "run sim://street?rate=50 -c c.toml --device cpu --record raw.zarr -o r.jsonl --json"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A shell's background jobs ignore SIGINT, and pass that on.
    pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    arguments = [sys.executable, "-m", "streamgeo", *line.split()]
    with subprocess.Popen(arguments, cwd=tmp_path, **pipes) as run:
        try:
            seen = [json.loads(run.stdout.readline())["sequence"] for _ in range(3)]
            run.stdout.close() if stop == "pipe" else run.send_signal(stop)
            assert run.wait(60) == status
        finally:
            run.kill()
        assert "Error" not in run.stderr.read()
    sequences = [frame.sequence for frame in sg.Recording(tmp_path / "raw.zarr")]
    assert sequences == list(range(len(sequences))) and seen[-1] in sequences
    saved = (tmp_path / "r.jsonl").read_text().splitlines()
    assert [json.loads(row)["sequence"] for row in saved][:3] == seen


@pytest.mark.parametrize(("name", "is_tracked"), [("street", True), ("tabletop", False)])
def test_a_lidars_objects_are_tracked(name, is_tracked, tmp_path):
    source, output = ROOT / f"recordings/simulated_{name}.zarr", tmp_path / "objects.jsonl"
    assert execute(["run", str(source), "--objects", "--frames", "2", "-o", str(output)]) == 0
    largest = json.loads(output.read_text().splitlines()[1])["objects"][0]
    assert len(largest["box"]["size"]) == 3
    assert largest.get("track", {}).get("against") == ("world" if is_tracked else None)
