"""The three jobs in examples/, briefly trained, on a source given as an argument."""

import runpy
import sys

import imageio.v3 as iio
import pytest

import streamgeo as sg
from streamgeo import sim
from tests.conftest import ROOT

ROOM = ROOT / "recordings/simulated_room.zarr"


@pytest.fixture
def example(tmp_path, monkeypatch, capsys, sdk):
    def run(name, *arguments):
        sdk("matplotlib").use("agg")
        monkeypatch.setattr(sys, "argv", [name, "out.png", *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        assert iio.imread("out.png")[..., :3].std() > 10
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    return run


def test_tote_states_labels_a_tote_that_it_has_not_seen(example, sdk):
    sdk("matplotlib")
    job = runpy.run_path(str(ROOT / "examples/tote_states.py"))
    for state in ("empty", "jammed"):
        for seed in range(7):
            path = f"scans/{state}/{seed}.zarr" if seed < 6 else f"{state}.zarr"
            with sg.io.RecordingWriter(path) as writer:
                writer.write(job["CAMERA"].scan(job["simulated_tote"](state, seed), seed=seed))
    printed = example("tote_states.py", "--source=empty.zarr", "--scans=scans", "--steps=30")
    assert "empty.zarr: empty" in printed


def test_the_robot_logs_a_live_lidar_and_fuses_it_with_a_camera(example):
    for kind in ("corridor", "room"):
        sg.write(f"scans/{kind}/1.ply", sim.Lidar(beams=16).scan(sim.scene(kind)))
    sensors = "--lidar=sim://corridor", "--camera=sim://room"
    options = "--scans=scans", "--steps=2", "--frames=4", "--log=log.zarr"
    assert "persistence" in example("mobile_robot.py", *sensors, *options)
    assert [frame.sequence for frame in sg.Recording("log.zarr")][:4] == [0, 1, 2, 3]


def test_the_comparison_ranks_denoisers_and_keeps_its_settings(example):
    printed = example("compare_denoisers.py", "--source", ROOM, "--frames=1", "--results=out")
    chamfer = {line[:18].strip(): float(line[18:36]) for line in printed.splitlines()[1:]}
    assert chamfer["learned metric"] < chamfer["noisy"]
    assert sg.Recording("out/learned metric.zarr").settings["noise"] == 0.02


def test_bin_inspection_gives_each_parts_size_and_pose(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr("sys.argv", ["bin_inspection.py"])
    runpy.run_path("examples/bin_inspection.py")
    assert capsys.readouterr().out.count(" mm, at ") > 5
