import numpy as np
import pytest
import reactivex
from reactivex import operators

import streamgeo as sg
from streamgeo import ops
from tests.io.helpers import assert_same, numbered

FRAMES = [numbered(number) for number in range(12)]


def test_a_recording_is_whole_when_the_stream_ends(tmp_path):
    path, lengths = tmp_path / "a.zarr", []
    stream = reactivex.from_iterable(FRAMES).pipe(ops.record(path, settings={"k": 16}))
    stream.subscribe(on_completed=lambda: lengths.append(len(sg.Recording(path))))
    assert lengths == [12]
    assert_same(list(sg.Recording(path)), FRAMES)
    with pytest.raises(sg.ExistingFileError):
        sg.run(stream)
    with pytest.raises(sg.ExistingFileError):
        ops.record(path)


def test_an_early_end_or_an_error_keeps_the_frames_and_frees_the_recording(tmp_path):
    path = tmp_path / "a.zarr"
    sg.run(reactivex.from_iterable(FRAMES).pipe(ops.record(path), operators.take(3)))
    failing = reactivex.concat(reactivex.from_iterable(FRAMES[3:]), reactivex.throw(KeyError()))
    with pytest.raises(KeyError):
        sg.run(failing.pipe(ops.record(path, append=True)))
    assert_same(list(sg.Recording(path)), FRAMES)


@pytest.mark.parametrize("name", ["out", "out/scan.pcd", "out/{sequence}.npy"])
def test_write_makes_a_file_a_frame(tmp_path, name):
    stream = reactivex.from_iterable(FRAMES).pipe(ops.write(tmp_path / name))
    sg.run(stream)
    back = list(sg.iterate(sg.replay(tmp_path / "out", device="cpu")))
    assert_same([(f.points, f.attrs) for f in back], [(f.points, f.attrs) for f in FRAMES])
    with pytest.raises(sg.ExistingFileError):
        sg.run(stream)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.doc", {}),
        ("{x}.ply", {}),
        ("a.ply", {"b": 1}),
        ("a.pcd", {"encoding": "x"}),
        ("a.las", {"scale": -1}),
        ("a.ply", {"attrs": 3}),
    ],
)
def test_write_checks_its_options_when_built(tmp_path, name, options):
    with pytest.raises(sg.InputError):
        ops.write(tmp_path / name, **options)


def test_a_recording_keeps_the_operators_that_made_it(tmp_path):
    stream = reactivex.of(sg.Frame(np.eye(3))).pipe(
        ops.crop(np.zeros(3), (np.inf, 2, 2)),
        ops.queue(),
        ops.voxel_downsample(0.5),
        ops.record(tmp_path / "a.zarr"),
        ops.normals(),
    )
    sg.run(stream)
    crop, queue, voxels = sg.Recording(tmp_path / "a.zarr").runs[0]["chain"]
    assert (crop["low"], crop["high"], crop["invert"]) == ([0, 0, 0], ["inf", 2, 2], False)
    assert queue["operator"] == "queue"
    assert voxels == {"operator": "voxel_downsample", "size": 0.5}


@pytest.mark.parametrize("branched", [False, True])
def test_a_stream_cannot_overwrite_the_recording_that_it_replays(tmp_path, monkeypatch, branched):
    monkeypatch.chdir(tmp_path)
    sg.run(reactivex.from_iterable(FRAMES).pipe(ops.record("a.zarr")))
    record = ops.record(tmp_path / "a.zarr", overwrite=True)
    with pytest.raises(sg.InputError, match="another path"):
        sg.run(sg.replay("a.zarr").pipe(ops.queue(), ops.fan_out(record) if branched else record))
    assert_same(list(sg.Recording("a.zarr")), FRAMES)


def test_a_source_that_fails_to_start_leaves_the_path_as_it_was(tmp_path):
    old, new = tmp_path / "old.zarr", tmp_path / "new.zarr"
    sg.run(reactivex.from_iterable(FRAMES).pipe(ops.record(old)))
    absent = reactivex.throw(sg.SensorError("absent"))
    with pytest.raises(sg.SensorError):
        sg.run(absent.pipe(ops.record(old, overwrite=True), ops.record(new)))
    assert_same(list(sg.Recording(old)), FRAMES)
    sg.run(reactivex.empty().pipe(ops.record(new)))
    assert len(sg.Recording(new)) == 0


def test_a_recording_is_not_overwritten_while_it_is_iterated(tmp_path):
    path = tmp_path / "a.zarr"
    sg.run(reactivex.from_iterable(FRAMES).pipe(ops.record(path)))
    record = ops.record(path, overwrite=True)
    trimmed = list(sg.Recording(path)[1:])
    sg.run(reactivex.from_iterable(trimmed).pipe(record))
    with pytest.raises(sg.InputError, match="being read"):
        sg.run(reactivex.from_iterable(sg.Recording(path)[1:]).pipe(record))
    assert_same(list(sg.Recording(path)), FRAMES[1:])


def test_a_wrong_ending_is_refused_by_its_own_name_with_those_that_can_be_written():
    with pytest.raises(sg.InputError, match=r"write typo\.lazz:.*\.laz") as caught:
        ops.write("typo.lazz")
    assert ".e57" not in str(caught.value)
