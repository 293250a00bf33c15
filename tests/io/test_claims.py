"""No run replaces its own input or its own earlier output, and no reader gets another's frames."""

import json
import os
import signal
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import reactivex
from reactivex import operators

import streamgeo as sg
from streamgeo import ops


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def frames(*values):
    return [sg.Frame(np.full((5, 3), value, "f4")) for value in values]


def save(path, *values, overwrite=False):
    sink = ops.record if path.endswith(".zarr") else ops.write
    sg.run(reactivex.from_iterable(frames(*values)).pipe(sink(path, overwrite=overwrite)))


def values_at(path):
    return [int(frame.points[0, 0]) for frame in sg.io.open_frames(path)]


def contents():
    found = (path for path in Path().rglob("*") if path.is_file() and path.name != ".lock")
    return {path: path.read_bytes() for path in found}


def finished(stream):
    sg.run(stream)
    return stream


STREAMS = {
    "alone": lambda a, b: sg.replay(b),
    "whole": lambda a, b: sg.replay(b).pipe(operators.take_last(9)),
    "later": lambda a, b: reactivex.concat(sg.replay(a), sg.replay(b)),
    "earlier": lambda a, b: reactivex.concat(sg.replay(b).pipe(operators.skip(9)), sg.replay(a)),
    "again": lambda a, b: reactivex.concat(sg.replay(a), finished(sg.replay(b))),
    "made later": lambda a, b: reactivex.of(a, b).pipe(operators.concat_map(sg.replay)),
    "queued": lambda a, b: reactivex.concat(sg.replay(a), sg.replay(b)).pipe(ops.queue(2)),
}


@pytest.mark.parametrize("stream", STREAMS)
@pytest.mark.parametrize(("output", "sink"), [("b.zarr", ops.record), ("b", ops.write)])
def test_a_stream_that_reads_its_output_is_refused_and_loses_nothing(stream, output, sink):
    save("a.zarr", 1, 2, 3, 4), save(output, 7, 8)
    before = contents()
    with pytest.raises(sg.InputError, match="another path"):
        sg.run(STREAMS[stream]("a.zarr", output).pipe(sink(output, overwrite=True)))
    assert contents() == before


@pytest.mark.parametrize("path", ["b.zarr", "b"])
def test_other_replays_do_not_block_an_overwrite_and_nothing_is_left_over(path):
    save(path, 7, 8)
    names = contents().keys()
    kept = finished(sg.replay(path)), sg.replay(path)
    save(path, 1, 2, overwrite=True)
    assert contents().keys() == names
    assert [[int(f.points[0, 0]) for f in sg.iterate(one)] for one in kept] == [[1, 2]] * 2


def test_a_link_to_an_input_is_that_input():
    save("in", 1, 2)
    os.symlink("in", "linked"), os.mkdir("out"), os.symlink("../in/000001.ply", "out/000001.ply")
    for output in ("linked", "out", "linked/{number:06d}.ply"):
        with pytest.raises(sg.InputError, match="source itself"):
            sg.run(sg.replay("in").pipe(ops.write(output, overwrite=True)))
    assert values_at("in") == [1, 2] and os.listdir("out") == ["000001.ply"]


@pytest.mark.parametrize("overwrite", [False, True])
def test_frames_with_one_name_get_a_file_each(overwrite):
    save("out/{sequence}.ply", 1, 2, 3, overwrite=overwrite)
    assert [values_at(f"out/{name}.ply") for name in ("0", "0_2", "0_3")] == [[1], [2], [3]]


def test_a_files_name_in_a_recording_stays_inside_the_folder():
    sg.run(reactivex.of(frames(1)[0].with_info(file="../up.pcd")).pipe(ops.write("out")))
    assert list(contents()) == [Path("out/up.pcd")]


@pytest.mark.parametrize("values", [(4, 5, 6), (4,)])
def test_an_open_recording_never_gives_the_frames_of_its_successor(values):
    save("a.zarr", 1, 2, 3)
    recording = sg.Recording("a.zarr")
    with sg.io.RecordingWriter("a.zarr", append=True) as writer:
        writer.write(*frames(9))
    assert recording.refresh() == 4
    # The reader knows of the writer only from the disk, as it would of another process.
    save("a.zarr", *values, overwrite=True)
    for use in (lambda: recording[2], recording.refresh, recording.damaged):
        with pytest.raises(sg.StreamGeoError, match="overwritten since"):
            use()
    with pytest.raises(sg.StreamGeoError, match="overwritten since"):
        list(recording.frames(skip_damaged=True))


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_results_file_has_one_writer(overwrite):
    first, second = (sg.io.ResultWriter("r.jsonl", overwrite=overwrite) for _ in range(2))
    with first:
        first.write({"run": 1})
        with pytest.raises(sg.ExistingFileError, match="Another run"):
            second.write({"run": 2})
        first.write({"run": 1})
    assert Path("r.jsonl").read_text() == '{"run": 1}\n' * 2
    sg.io.ResultWriter("r.jsonl", overwrite=True).finish()
    assert Path("r.jsonl").read_text() == ""


@contextmanager
def disk_of(size):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("name", ["r.jsonl", "r.csv"])
def test_a_full_disk_leaves_whole_lines(name):
    with (
        pytest.raises(sg.FileError, match="full"),
        sg.io.ResultWriter(name) as writer,
        disk_of(999),
    ):
        for _ in range(99):
            writer.write({"text": "x" * 70})
    text = Path(name).read_text()
    assert text.endswith("\n") and text.count("x" * 70) == 12
    assert name == "r.csv" or json.loads(text.splitlines()[-1])


@pytest.mark.parametrize("ending", ["laz", "las", "ply", "pcd", "npy", "bin"])
def test_a_full_disk_is_our_error_and_keeps_the_old_file(ending):
    points = np.random.default_rng(0).random((100_000, 3), "f4")
    sg.write(f"a.{ending}", points[:9])
    before = contents()
    for size in (99, 9_999, 99_999, 300_000):
        with pytest.raises(sg.FileError, match="full"), disk_of(size):
            sg.write(f"a.{ending}", points)
    assert contents() == before
