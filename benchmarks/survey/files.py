"""Jobs on files and recordings, flow control, and the commands."""

import itertools
import subprocess
import sys
from functools import partial

import laspy
import numpy as np
import open3d as o3d
import reactivex

import streamgeo as sg
from benchmarks.survey.jobs import Calls, job
from streamgeo import ops

# Each file's name, our options, Open3D's, and the most points.
FORMATS = {
    "binary.ply": ({}, {}, 3_000_000),
    "binary.pcd": ({}, {}, 3_000_000),
    "compressed.pcd": ({"encoding": "binary_compressed"}, {"compressed": True}, 300_000),
    "ascii.ply": ({"encoding": "ascii"}, {"write_ascii": True}, 300_000),
    "text.xyz": ({}, {}, 300_000),
}
OPEN3D = {"Open3D": o3d.io, "Open3D tensor": o3d.t.io}
SMOOTH = """
import sys, open3d as o3d
cloud = o3d.io.read_point_cloud(sys.argv[1])
search = o3d.geometry.KDTreeSearchParamHybrid(float(sys.argv[2]), 30)
o3d.io.write_point_cloud("theirs.ply", cloud.smooth_mls(search))
"""


def read(case, name):
    path = case.file(name, **FORMATS[name][0])
    against = {peer: partial(io.read_point_cloud, path) for peer, io in OPEN3D.items()}
    return Calls(partial(sg.read, path), None, against)


def write(case, name):
    path, (ours, theirs, _) = str(case.folder / f"written.{name}"), FORMATS[name]
    against = {
        peer: partial(io.write_point_cloud, path, cloud, **theirs)
        for (peer, io), cloud in zip(OPEN3D.items(), (case.legacy, case.tensor), strict=True)
    }
    operator = ops.write(case.folder / f"{{sequence}}.{name}", overwrite=True, **ours)
    return Calls(partial(sg.write, path, case.frame, **ours), operator, against)


for _name, _verb in itertools.product(FORMATS, (read, write)):
    # LZF is a library's work.
    _limits = {"most": FORMATS[_name][2], "target": 0.9 if "compressed" in _name else 2.0}
    job(partial(_verb, name=_name), name=f"{_verb.__name__}_{_name}", plain=True, **_limits)


@job(plain=True, target=0.9, most=300_000)
def read_laz(case):
    path = case.file("cloud.laz")
    return Calls(partial(sg.read, path), None, {"laspy": lambda: np.array(laspy.read(path).xyz)})


@job(plain=True)
def record(case):
    return Calls(None, ops.record(case.folder / "timed.zarr"))


@job(plain=True)
def recording(case):
    with sg.io.RecordingWriter(case.folder / "read.zarr") as writer:
        writer.write(case.frame)
    return Calls(lambda: sg.Recording(case.folder / "read.zarr")[0])


@job(plain=True)
def save_results(case):
    return Calls(None, ops.save_results(case.folder / "results.jsonl"))


@job(plain=True)
def open3d_round_trip(case):
    return Calls(lambda: sg.from_open3d(sg.to_open3d(case.frame)))


@job(plain=True)
def flow(case):
    """Ten frames through `queue`, `fan_out` and `measure`."""
    stages = ops.queue(), ops.fan_out(ops.queue(), ops.queue()), ops.measure()
    return Calls(lambda: sg.run(reactivex.of(*[case.frame] * 10).pipe(*stages)))


@job(plain=True, most=30_000)
def command_info(case):
    return Calls(case.command("info", case.file("binary.ply")))


@job(plain=True)
def command_convert(case):
    return Calls(case.command("convert", case.file("binary.ply"), "out.pcd", "--overwrite"))


@job(plain=True)
def command_run(case):
    return Calls(case.command("run", case.file("binary.ply")))


@job(plain=True)
def command_denoise(case):
    path = case.file("binary.ply")
    script = [sys.executable, "-c", SMOOTH, path, str(4 * case.radius)]
    against = {"Open3D script": partial(subprocess.run, script, cwd=case.folder, check=True)}
    return Calls(case.command("denoise", path, "out.ply", "--overwrite"), None, against)
