import re
import shutil

import imageio.v3 as imageio
import numpy as np
import pytest
import reactivex
from scipy.spatial.transform import Rotation

import streamgeo as sg
from streamgeo import io, ops

ROWS = ["1305031225.9334 1.5 -2 3 0 0 0.6 0.8", "1305031226.000000001 2.5 -2 3 0 0 0 1"]
TUM = "\n".join(ROWS) + "\n"
FIRST = [[0.28, -0.96, 0, 1.5], [0.96, 0.28, 0, -2], [0, 0, 1, 3], [0, 0, 0, 1]]
# From a LiDAR's axes to a camera's, which is 1 m ahead of it.
TR = "Tr: 0 -1 0 0 0 0 -1 0 1 0 0 -1\n"
# The camera goes ahead by 2 m, and turns right by a quarter.
KITTI = "1 0 0 0 0 1 0 0 0 0 1 0\n0 0 1 0 0 1 0 0 -1 0 0 2\n"
TURNED = [[0, 1, 0, 3], [-1, 0, 0, 1], [0, 0, 1, 0], [0, 0, 0, 1]]


def written(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


@pytest.mark.parametrize(
    "text",
    [
        TUM,
        f"\ufeffOur run 3\n# timestamp tx ty tz qx qy qz qw\n\n{TUM}\n\n".replace("\n", "\r\n"),
        "T,X,Y,Z,QX,QY,QZ,QW\n" + TUM.replace(" ", ","),
        TUM.replace(" ", ", "),
        TUM.replace(" ", "\t"),
        TUM.replace(" ", ";").replace(".", ",").replace("\n", ";\n") + ";;;;\n",
        TUM.replace(".", ","),
        f"{ROWS[0]}\n{TUM}",
        "t x y z qw qx qy qz\n" + TUM.replace("0 0 0.6 0.8", "0.8 0 0 0.6"),
    ],
)
def test_a_tum_file_reads_however_it_was_saved(text, tmp_path):
    poses, times_ns = io.read_trajectory(written(tmp_path / "a.txt", text))
    assert times_ns.tolist() == [1305031225_933400000, 1305031226_000000001]
    np.testing.assert_allclose(poses[0], FIRST, atol=1e-12)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("", "no poses"),
        ("1 2 3 4 5 6 7\n", "line 1.*12 numbers"),
        ("1 nan 3 4 0 0 0 1\n" + TUM, "line 1"),
        ("n/a 2 3 4 0 0 0 1\n" + TUM, "line 1"),
        (TUM + "1305031227 1 2\n", "line 3.*8 numbers"),
        (TUM + "1305031227 1 nan 3 0 0 0 1\n", "line 3"),
        (TUM + "5 1 2 3 0 0 0 1\n", "goes back at 5"),
        ("1 0 0 0.6 0.8 5 6 7\n", "unit quaternion"),
        ("1403636579758555392 1 2 3 0 0 0 1\n", "not in seconds"),
        (KITTI + "2 0 0 0 0 1 0 0 0 0 1 0\n", "rigid.*Pose 2"),
    ],
)
def test_a_file_of_another_form_is_named(text, named, tmp_path):
    with pytest.raises(sg.StreamGeoError, match=f"a.txt.*{named}"):
        ops.poses(written(tmp_path / "a.txt", text))


def test_files_are_written_as_the_benchmarks_define_them(tmp_path):
    frame = sg.Frame([], timestamp_ns=1305031225_933400001, clock="unix")
    sinks = [ops.save_trajectory(tmp_path / name) for name in ("a.txt", "05.txt")]
    sg.run(reactivex.of(frame).pipe(ops.poses(FIRST), ops.to_world(), *sinks))
    time, *rest = (tmp_path / "a.txt").read_text().removesuffix("\n").split(" ")
    assert time == "1305031225.933400001"
    np.testing.assert_allclose(np.array(rest, float), [1.5, -2, 3, 0, 0, 0.6, 0.8], atol=1e-12)
    np.testing.assert_allclose(np.loadtxt(tmp_path / "05.txt"), np.ravel(FIRST)[:12], atol=1e-12)


def scans_in(folder, *numbers, digits=6):
    folder.mkdir(parents=True)
    for number in numbers:
        np.ones((5, 4), "f4").tofile(folder / f"{number:0{digits}}.bin")


@pytest.mark.parametrize("place", ["poses/01.txt", "sequences/01/poses.txt"])
def test_a_kitti_sequence_brings_its_times_and_the_lidars_poses(place, tmp_path):
    folder = tmp_path / "sequences/01"
    scans_in(folder / "velodyne", 1)
    written(folder / "times.txt", "0.000000e+00\n1.037595e-01\n")
    written(tmp_path / place, KITTI)
    [frame] = sg.replay(folder)
    assert frame.timestamp_ns == 103_759_500 and frame.pose is None
    written(folder / "calib.txt", TR)
    for path in (folder, folder / "velodyne", folder / "velodyne/*.bin"):
        [frame] = sg.replay(path)
        np.testing.assert_allclose(frame.pose, TURNED, atol=1e-12)
    sg.run(sg.replay(folder).pipe(ops.save_trajectory(folder / "02.txt")))
    np.testing.assert_allclose(
        np.loadtxt(folder / "02.txt"), np.loadtxt(tmp_path / place)[1], atol=1e-12
    )
    with pytest.raises(sg.InputError, match="source itself"):
        sg.run(sg.replay(folder).pipe(ops.save_trajectory(tmp_path / place, overwrite=True)))
    written(tmp_path / place, KITTI.splitlines()[0])
    with pytest.raises(sg.InputError, match=r"1 lines, and so none for 000001\.bin"):
        sg.replay(folder)


def test_a_raw_kitti_drive_brings_its_times(tmp_path):
    scans_in(tmp_path / "velodyne_points/data", 0, 2, digits=10)
    dates = "2011-09-26 13:04:32.335337762\n\n2011-09-26 13:04:32.541951663\n"
    written(tmp_path / "velodyne_points/timestamps.txt", dates)
    times = [frame.timestamp_ns for frame in sg.replay(tmp_path)]
    assert times == [1317042272_335337762, 1317042272_541951663]


def images_for(listing):
    (listing.parent / "depth").mkdir()
    for name in re.findall(r"depth/\S+", listing.read_text()):
        imageio.imwrite(
            listing.parent / name, np.pad([[10_000]], ((0, 479), (0, 639))).astype("u2")
        )


def test_a_tum_folder_brings_its_times_poses_and_depth_unit(tmp_path):
    times = "1305031225.900000", "1305031225.966700"
    rows = "".join(f"{time} depth/{time}.png\n" for time in times)
    images_for(written(tmp_path / "depth.txt", rows))
    written(tmp_path / "groundtruth.txt", TUM)
    with pytest.raises(sg.MissingFileError, match="no intrinsics"):
        sg.replay(tmp_path)
    written(tmp_path / "depth.txt", f"# file: 'rgbd_dataset_freiburg3_a.bag'\n{rows}")
    early, halfway = sg.replay(tmp_path)
    assert (early.timestamp_ns, early.pose) == (1305031225_900000000, None)
    assert early.points[0, 2] == pytest.approx(2) and early.sensor.intrinsics.fx == 535.4
    np.testing.assert_allclose(halfway.pose[:3, 3], [2, -2, 3], atol=1e-6)
    assert Rotation.from_matrix(halfway.pose[:3, :3]).magnitude() == pytest.approx(np.arcsin(0.6))
    image, camera = tmp_path / f"depth/{times[0]}.png", (525, 525, 319.5, 239.5)
    for options, metres in [
        ({"intrinsics": camera}, 2),
        ({"intrinsics": sg.Intrinsics.of(camera, (480, 640))}, 2),
        ({"intrinsics": camera, "depth_unit": 0.001}, 10),
    ]:
        assert sg.read(image, **options).points[0, 2] == pytest.approx(metres)


def test_the_data_sets_own_files_are_read(data, tmp_path):
    root = shutil.copytree(data / "real/layouts", tmp_path / "a", copy_function=shutil.copyfile)
    for folder in root.iterdir():
        folder.chmod(0o755)
    images_for(root / "tum/depth.txt")
    frame = next(iter(sg.replay(root / "tum")))
    assert (frame.timestamp_ns, frame.sensor.intrinsics.fx) == (1305031229_528784000, 517.3)
    scans_in((root / "kitti_odometry").rename(root / "01") / "velodyne", *range(5))
    last = list(sg.replay(root / "01"))[-1]
    # The same drive, as converted by others to the LiDAR's coordinates.
    expected = np.loadtxt(data / "real/drives/kitti_ramp/poses.txt")[4]
    np.testing.assert_allclose(last.pose[:3].flatten(), expected, atol=1e-4)


def test_label_images_are_passed_over_and_other_pictures_get_a_remedy(tmp_path):
    imageio.imwrite(tmp_path / "0.png", np.full((4, 4), 1000, np.uint16))
    imageio.imwrite(tmp_path / "0_labels.png", np.ones((4, 4), np.uint16))
    assert len(list(sg.replay(tmp_path, intrinsics=(4, 4, 2, 2)))) == 1
    imageio.imwrite(tmp_path / "plot.png", np.ones((4, 4), np.uint8))
    with pytest.raises(sg.StreamGeoError, match="with a glob"):
        list(sg.replay(tmp_path, intrinsics=(4, 4, 2, 2)))
