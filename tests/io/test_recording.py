import errno
import json
import pickle
import shutil
import subprocess
import sys
import time
from pathlib import Path

import fsspec
import numpy as np
import pytest
import torch
import zarr

import streamgeo as sg
from streamgeo.io import RecordingWriter, open_frames
from streamgeo.io.recording import shards
from tests.io.helpers import assert_same, every_kind, kill_writer, numbered, save

FIXTURE = Path(__file__).parents[1] / "fixtures" / "format_1.zarr"


@pytest.fixture
def path(tmp_path):
    return save(tmp_path / "drive.zarr", map(numbered, range(20)), settings={"voxel": 0.02})


def test_every_field_comes_back_to_the_bit(tmp_path, device):
    dtypes = (torch.bfloat16, torch.float16, torch.complex64, torch.uint64, torch.int8)
    odd = numbered(3, 5).with_attrs(
        **{str(dtype): torch.arange(10).reshape(5, 2).to(dtype) for dtype in dtypes},
        nan=torch.full((5,), torch.nan),
        hollow=torch.empty(5, 0),
    )
    depth = every_kind()[-1]
    frames = [*every_kind(), odd, depth.replace(points=depth.points + 1, diagrams=())]
    path = save(tmp_path / "a.zarr", [frame.to(device) for frame in frames])
    assert_same(list(sg.Recording(path)), frames)
    assert list(tmp_path.iterdir()) == [path]


def test_format_1_still_opens():
    assert_same(list(sg.Recording(FIXTURE)), every_kind())


def test_plain_zarr_reads_frames_of_any_length(tmp_path):
    frames = [numbered(n, size) for n, size in enumerate([0, 1, 7, 300_000])] + every_kind()[-1:]
    root = zarr.open_group(save(tmp_path / "a.zarr", frames), mode="r")

    def load(place):
        if "array" not in place:
            return np.empty(place["shape"])
        return root[place["array"]][place["start"] : place["start"] + place["shape"][0]]

    assert root["frames"].shape[0] == root.attrs["streamgeo"]["frames"] == 5
    for frame, (start, stop, _) in zip(frames, root["frames"][:], strict=True):
        record = json.loads(root["records"][start:stop].tobytes())
        if frame.depth is None:
            assert np.array_equal(load(record["points"]), frame.points)
        else:
            assert record["points"] is None
            assert np.array_equal(load(record["depth"])[0], frame.depth)
    assert_same(list(sg.Recording(tmp_path / "a.zarr")), frames)


def test_index_slice_seek_and_settings(path):
    recording = sg.Recording(path)
    assert_same(recording[-3], numbered(17))
    assert [frame.sequence for frame in recording[2:12:3][1:]] == [5, 8, 11]
    start = recording[0].timestamp_ns
    assert [recording.seek(start + step) for step in (-5, 0, 1, 700, 10**6)] == [0, 0, 1, 7, 20]
    assert recording[5:].seek(start + 700) == 2
    assert recording.settings == {"voxel": 0.02}
    with pytest.raises(IndexError, match="no frame 20"):
        recording[20]


def test_a_slow_subscriber_gets_the_same_frames_twice(tmp_path):
    path = save(tmp_path / "a.zarr", map(numbered, range(100)))
    for _ in range(2):
        seen = []
        for frame in sg.iterate(sg.replay(path, device="cpu")):
            time.sleep(0.002)
            seen.append(frame)
        assert_same(seen, [numbered(number) for number in range(100)])
    assert_same(sg.Recording(path)[37], seen[37])


def test_ten_thousand_frames_take_few_files_and_level_work(tmp_path, monkeypatch):
    work, encode = [], shards._encode
    monkeypatch.setattr(shards, "_encode", lambda *a: work.append(1) or encode(*a))
    frame = sg.Frame([[1.0, 2.0, 3.0]])
    path = save(tmp_path / "a.zarr", (frame.replace(sequence=n) for n in range(10_000)))
    assert len(work) == 3 * 10_000
    assert len(list(path.rglob("*"))) < 50
    assert [sg.Recording(path)[n].sequence for n in (1023, 1024, -1)] == [1023, 1024, 9999]


def test_a_frame_may_span_shards(tmp_path):
    frame = numbered(1, 600).with_attrs(wide=torch.arange(600).int()[:, None].expand(-1, 2**16 + 1))
    path = save(tmp_path / "a.zarr", [frame, frame])
    assert len(list(path.glob("attr_wide*/c.*"))) == 2
    assert torch.equal(sg.Recording(path)[1].attrs["wide"], frame.attrs["wide"])


def test_killed_writers_leave_whole_frames_and_resume(tmp_path):
    results = [kill_writer(tmp_path / "a.zarr", seconds) for seconds in (0.003, 0.4, 1.1, 0.7)]
    assert max(lost for _, lost in results) <= 1
    assert sg.Recording(tmp_path / "a.zarr").damaged() == []


def test_a_stalled_writer_commits_and_keeps_others_out(path):
    recording = sg.Recording(path)
    with RecordingWriter(path, append=True) as writer:
        writer.write(numbered(20))
        deadline = time.monotonic() + 30
        while recording.refresh() < 21 and time.monotonic() < deadline:
            time.sleep(0.02)
        assert_same(recording[20], numbered(20))
        assert zarr.open_group(path, mode="r")["frames"][20, 2] == numbered(20).timestamp_ns
        for option in ("append", "overwrite"):
            with pytest.raises(sg.ExistingFileError, match="another writer"):
                RecordingWriter(path, **{option: True})
    assert_same(list(recording), [numbered(number) for number in range(21)])
    assert [run["first_frame"] for run in recording.runs] == [0, 20]


def test_only_a_recording_is_overwritten_and_only_when_asked(path, tmp_path):
    with pytest.raises(sg.ExistingFileError, match="append=True"):
        RecordingWriter(path)
    with pytest.raises(sg.ExistingFileError, match="not a recording"):
        RecordingWriter(tmp_path, overwrite=True)
    zarr.create_group(tmp_path / "other.zarr")
    with pytest.raises(sg.StreamGeoError, match="not a streamgeo recording"):
        RecordingWriter(tmp_path / "other.zarr", overwrite=True)
    assert len(sg.Recording(path)) == 20
    assert_same(list(sg.Recording(save(path, every_kind(), overwrite=True))), every_kind())


def test_a_full_disk_leaves_what_was_written(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with (
        pytest.raises(sg.FileError, match="disk is full"),
        RecordingWriter(tmp_path / "a") as writer,
    ):
        writer.write(numbered(1))
        monkeypatch.setattr(shards, "_encode", full)
        writer.write(numbered(2))
    assert_same(list(sg.Recording(tmp_path / "a")), [numbered(1)])


def test_a_damaged_frame_is_named_and_the_others_come_out(path):
    (shard,) = path.glob("points*/c.*")
    data = bytearray(shard.read_bytes())
    data[-10] ^= 1
    shard.write_bytes(data)
    with pytest.raises(sg.FormatError, match=r"frame 19 .*skip_damaged"):
        list(open_frames(path))
    with pytest.warns(UserWarning, match="frame 19"):
        assert_same(list(open_frames(path, skip_damaged=True)), list(map(numbered, range(19))))
    shard.unlink()
    assert sg.Recording(path).damaged() == list(range(1, 20))


def test_random_damage_never_gives_a_wrong_frame(path):
    random = np.random.default_rng(0)
    for shard in path.glob("*/c.*"):
        whole = shard.read_bytes()
        for place in [*random.integers(0, 320, 4), *random.integers(16384, len(whole), 2)]:
            for data in (whole[:place], whole[:place] + b"\x55" + whole[place + 1 :]):
                shard.write_bytes(data)
                recording = sg.Recording(path)
                for number in set(range(20)) - set(recording.damaged()):
                    assert_same(recording[number], numbered(number))
        shard.write_bytes(whole)


def test_limits_and_newer_formats(path):
    with pytest.raises(sg.InputError, match="max_points"):
        sg.Recording(path, max_points=5)[1]
    header = path / "zarr.json"
    header.write_text(header.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(sg.FormatError, match="Upgrade streamgeo"):
        sg.Recording(path)


def test_zips_urls_and_stores(path, tmp_path):
    flat = shutil.make_archive(tmp_path / "flat", "zip", path)
    nested = shutil.make_archive(tmp_path / "nested", "zip", tmp_path, path.name)
    url = f"memory://{tmp_path.name}/drive.zarr"
    fsspec.filesystem("memory").put(str(path), url, recursive=True)
    stores = zarr.storage.LocalStore(path), zarr.storage.ZipStore(flat, mode="r")
    for source in (flat, nested, url, path.as_uri(), Path(flat).as_uri(), *stores):
        assert_same(list(open_frames(source)), list(map(numbered, range(20))))
    assert_same(pickle.loads(pickle.dumps(sg.Recording(flat)))[3], numbered(3))


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
def test_forked_workers_read_a_zip(tmp_path):
    frames = every_kind() * 3
    recording = sg.Recording(
        shutil.make_archive(tmp_path / "a", "zip", save(tmp_path / "a", frames))
    )
    assert_same(recording[3], frames[3])
    loader = torch.utils.data.DataLoader(
        recording, batch_size=2, num_workers=2, multiprocessing_context="fork", timeout=60
    )
    assert_same([frame for batch in loader for frame in batch], frames)


def test_contents_needs_no_torch():
    code = (
        "import sys; from streamgeo.io import Contents;"
        "print(Contents(sys.argv[1]).record(2)['label'], 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, FIXTURE]).split() == [
        b"hall",
        b"False",
    ]


def test_real_depth_is_smaller_than_its_pngs(data, tmp_path):
    folder = data / "sensors/depth/d435_room_fixed"
    path = save(tmp_path / "a.zarr", open_frames(folder))
    size = sum(file.stat().st_size for file in path.rglob("*"))
    assert size < sum(file.stat().st_size for file in folder.rglob("*.png"))
    for ours, theirs in zip(sg.Recording(path), open_frames(folder), strict=True):
        assert_same(ours, theirs)
