"""E57 and PTX: the scans of terrestrial scanners."""

import numpy as np
import pytest
import reactivex
from scipy.spatial.transform import Rotation

import streamgeo as sg

TURN, PLACE = Rotation.from_euler("z", 90, degrees=True), np.array([412345.678, 5123456.789, 10])
PTX = """3
2
10 20 0
0 1 0
-1 0 0
0 0 1
0 1 0 0
-1 0 0 0
0 0 1 0
10 20 0 1
1 0 0 0.1 1 2 3
1 0 1 0.2 4 5 6
0 0 0 0.5 0 0 0
2 0 1 0.4 7 8 9
3 0 0 0.5 10 11 12
3 0 1 0.6 13 14 255
"""
PLAIN_PTX = "1\n1\n0 0 5\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 5 1\n1 2 3 0.5\n"


def test_a_ptx_scan_has_its_transform_grid_and_scanner(tmp_path):
    (tmp_path / "a.PTX").write_text("\ufeff" + PTX + "\n", "utf-8", newline="\r\n")
    frame = sg.read(tmp_path / "a.PTX")
    assert frame.points.tolist() == [
        [10, 21, 0],
        [10, 21, 1],
        [10, 22, 1],
        [10, 23, 0],
        [10, 23, 1],
    ]
    assert (frame.index.tolist(), frame.info) == ([0, 3, 4, 2, 5], {"height": 2, "width": 3})
    assert frame.attrs["intensity"].tolist() == pytest.approx([0.1, 0.2, 0.4, 0.5, 0.6])
    assert frame.attrs["colors"][-1].tolist() == [13, 14, 255]
    assert (frame.sensor.kind, frame.sensor.viewpoint.tolist()) == ("lidar", [10, 20, 0])


def test_ptx_scans_are_joined_or_chosen(tmp_path):
    (path := tmp_path / "a.ptx").write_text(PTX + PLAIN_PTX)
    frame = sg.read(path)
    assert frame.attrs["scan"].tolist() == [0, 0, 0, 0, 0, 1]
    assert frame.info["viewpoints"] == [[10, 20, 0], [0, 0, 5]]
    assert frame.points[-1:].tolist() == sg.read(path, scan=1).points.tolist() == [[1, 2, 8]]
    with pytest.raises(sg.InputError, match="from 0 to 1"):
        sg.read(path, scan=2)
    with pytest.raises(sg.InputError, match="max_points"):
        sg.read(path, max_points=6)


@pytest.mark.parametrize("text", ["", PTX[:20], PTX[:-9], PTX[:-20], PTX + "1 2 3 4\n"])
def test_a_cut_ptx_is_refused(tmp_path, text):
    (tmp_path / "cut.ptx").write_text(text)
    with pytest.raises(sg.FormatError, match=r"cut\.ptx"):
        sg.read(tmp_path / "cut.ptx")


@pytest.mark.parametrize(
    ("name", "count", "attrs"),
    [
        ("tinyCartesianFloatRgb", 2090, {"colors"}),
        ("tiny_spherical", 180, set()),  # Of 360: every other one has a direction and no range.
        (
            "las2e57_no_images_tag",
            153,
            {"colors", "return_index", "return_count", "las_point_source_id"},
        ),
        ("scaled_integer_intensity", 2, {"intensity"}),
        ("tiny_pc_and_images", 2, set()),
    ],
)
def test_real_e57_files_agree_with_pye57(data, sdk, name, count, attrs):
    path = data / f"sensors/formats/e57/{name}.e57"
    frame = sg.read(path)
    with sdk("pye57").E57(str(path)) as file:
        theirs = file.read_scan(
            0, intensity=True, colors=name.endswith("Rgb"), ignore_missing_fields=True
        )
    assert (len(frame), set(frame.attrs)) == (count, attrs)
    np.testing.assert_allclose(frame.points.T, [theirs[f"cartesian{a}"] for a in "XYZ"], atol=1e-9)
    if "colorRed" in theirs:
        np.testing.assert_array_equal(frame.attrs["colors"][:, 0], theirs["colorRed"], strict=True)
    if "intensity" in theirs:
        np.testing.assert_array_equal(frame.attrs["intensity"], theirs["intensity"])


@pytest.mark.parametrize("name", ["a.e57", "a.ptx"])
def test_writing_is_refused(tmp_path, name):
    with pytest.raises(sg.InputError, match="only read"):
        sg.write(tmp_path / name, np.ones((1, 3)))
    assert not list(tmp_path.iterdir())


def test_e57_scans_have_their_poses_and_lose_invalid_points(sdk, tmp_path):
    points = np.arange(12.0).reshape(4, 3)
    plain = {
        f"cartesian{axis}": values.copy() for axis, values in zip("XYZ", points.T, strict=True)
    }
    full = plain | {
        "cartesianInvalidState": np.array([0, 1, 2, 0], "i1"),
        "rowIndex": np.array([0, 1, 0, 1], "u2"),
        "columnIndex": np.array([0, 0, 2, 2], "u2"),
        "intensity": np.array([1, 2, 3, 4], "f4"),
    }
    with sdk("pye57").E57(str(path := tmp_path / "a.e57"), "w") as file:
        file.write_scan_raw(full, rotation=np.roll(TURN.as_quat(), 1), translation=PLACE)
        file.write_scan_raw(plain)
    both, first = sg.read(path), sg.read(path, scan=0)
    expected = np.r_[TURN.apply(points[[0, 3]]) + PLACE, points]
    np.testing.assert_allclose(both.points, expected, rtol=0, atol=1e-6)
    assert both.attrs["scan"].tolist() == [0, 0, 1, 1, 1, 1]
    assert both.attrs["intensity"].tolist() == [1, 4, 0, 0, 0, 0]
    assert (first.index.tolist(), first.info) == ([0, 5], {"height": 2, "width": 3})
    assert (first.sensor.kind, first.sensor.viewpoint.tolist()) == ("lidar", PLACE.tolist())
    path.write_bytes(path.read_bytes()[:-1500])
    with pytest.raises(sg.FormatError, match=r"a\.e57"):
        sg.read(path)
    assert path.exists()


@pytest.mark.parametrize("name", ["hall.e57", "hall.PTX"])
def test_a_scan_that_is_written_to_a_folder_becomes_a_ply(tmp_path, name):
    frame = sg.Frame([[1.0, 2.0, 3.0]], info={"file": name})
    sg.run(reactivex.of(frame).pipe(sg.ops.write(tmp_path / "out")))
    assert sg.read(tmp_path / "out" / "hall.ply").points.tolist() == [[1, 2, 3]]
