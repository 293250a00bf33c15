import imageio.v3 as imageio
import numpy as np
import pytest

import streamgeo as sg
from streamgeo.io import open_frames
from tests.io.helpers import CAMERA, assert_same, depth_image, every_kind


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "depth").mkdir()
    for number in (10, 2, 1):
        imageio.imwrite(tmp_path / f"depth/{number}.png", depth_image(number))
    return tmp_path


@pytest.mark.parametrize("where", ["", "depth", "depth/*.png"])
def test_a_depth_folder_finds_its_intrinsics(folder, where):
    (folder / "K.txt").write_text("20 0 7.5\n0 21 5.5\n0 0 1\n")
    frames = list(open_frames(folder / where, depth_unit=0.00025))
    expected = [
        sg.from_depth(depth_image(name), CAMERA, sequence=n, info={"file": f"{name}.png"})
        for n, name in enumerate((1, 2, 10))
    ]
    assert_same(frames, expected)


def test_bad_input_is_refused_at_the_call(folder):
    with pytest.raises(sg.StreamGeoError, match="no intrinsics"):
        open_frames(folder)
    with pytest.raises(sg.InputError, match="topic is not an option"):
        open_frames(folder, intrinsics=CAMERA, topic="a")
    with pytest.raises(sg.InputError, match="resolution"):
        open_frames(folder, intrinsics={**vars(CAMERA), "width": 32})
    for name in ("absent", "*.ply"):
        with pytest.raises(sg.MissingFileError):
            open_frames(folder / name)
    image = folder / "depth/1.png"
    image.write_bytes(image.read_bytes()[:-14])
    with pytest.raises(sg.FormatError, match=r"1\.png"):
        open_frames(folder, intrinsics=CAMERA)


def test_a_written_depth_frame_comes_back_with_colour(tmp_path):
    frame = every_kind()[-1]
    sg.write(tmp_path / "0.png", frame)
    assert_same(list(open_frames(tmp_path)), [frame.replace(sequence=0).with_info(file="0.png")])


def test_scans_drop_no_returns_and_refuse_other_bytes(tmp_path):
    path = tmp_path / "a.bin"
    np.array([[1, 2, 3, 0.5], [0, 0, 0, 0], [4, 5, 6, 0.25]], "f4").tofile(path)
    frame = sg.read(path)
    assert (frame.index.tolist(), frame.sensor.kind) == ([0, 2], "lidar")
    sg.write(path, frame)
    assert_same(sg.read(path).attrs, frame.attrs)
    for junk in (b"", bytes(18), np.random.default_rng(0).bytes(1600)):
        path.write_bytes(junk)
        with pytest.raises(sg.FormatError, match=r"a\.bin"):
            sg.read(path)


@pytest.mark.parametrize(
    ("name", "options", "frames", "count", "top"),
    [
        ("depth/d435_views", {}, 5, 305818, (1.014, 0.371, 1.960)),
        (
            "depth/kinect_tum",
            {"intrinsics": (525, 525, 319.5, 239.5), "depth_unit": 1 / 5000},
            *(1, 248250, (4.141, 0.933, 9.331)),
        ),
        ("lidar/kitti_sequence", {}, 4, 124668, (77.97, 44.88, 2.83)),
        ("lidar/nuscenes", {}, 1, 34688, (96.85, 98.59, 19.03)),
    ],
)
def test_real_captures(data, name, options, frames, count, top):
    found = list(open_frames(data / "sensors" / name, **options))
    assert (len(found), len(found[0])) == (frames, count)
    assert np.allclose(found[0].bounds[1], top, atol=0.006)
    assert ("colors" if "depth" in name else "intensity") in found[0].attrs


def test_real_packets_are_no_scan(data):
    with pytest.raises(sg.FormatError, match="implausible"):
        open_frames(data / "sensors/lidar/velodyne/vlp16_udp_payloads.bin")


def test_results_saved_among_the_scans_are_no_scan(tmp_path):
    for name in ("a.csv", "b.csv"):
        sg.write(tmp_path / name, np.eye(3))
    with sg.io.ResultWriter(tmp_path / "found.csv") as results:
        results.write(sg.io.result(sg.Frame([]), attrs=["intensity"]))
    assert [frame.info["file"] for frame in open_frames(tmp_path)] == ["a.csv", "b.csv"]
