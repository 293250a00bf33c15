import csv

import laspy
import numpy as np
import pypcd4
import pytest
import torch
import trimesh

import streamgeo as sg
from tests.io.helpers import assert_same, every_kind

WHOLE = [
    ("ply", {}),
    ("ply", {"encoding": "ascii"}),
    ("pcd", {"encoding": "binary"}),
    ("pcd", {"encoding": "ascii"}),
    ("pcd", {"encoding": "binary_compressed"}),
    ("las", {}),
    ("laz", {}),
    ("npy", {}),
]
# Metres in the units of the real files whose CRS gives others.
UNITS = {
    "las/laspy_autzen_trim.laz": 0.3048,
    "las/laspy_simple.copc.laz": (1, 1, 1200 / 3937),
    "las/laspy_test1_4.las": 1200 / 3937,
}


def cloud(size=40, **attrs):
    random = np.random.default_rng(size)
    normals = random.normal(size=(size, 3))
    attrs |= {
        "colors": random.integers(0, 256, (size, 3), np.uint8),
        "normals": normals / np.linalg.norm(normals, axis=1, keepdims=True),
    }
    return sg.Frame(random.random((size, 3)) + np.array([512_700, 5_403_547, 295]), attrs)


def test_real_files_match_their_counts_and_boxes(data):
    folder = data / "sensors/formats"
    for name, count, *box in list(csv.reader((folder / "expected.csv").open()))[1:]:
        frame = sg.read(folder / name)
        assert len(frame) == int(count), name
        box = np.array(box, float).reshape(2, 3) * UNITS.get(name, 1)
        assert np.allclose(frame.bounds, box, rtol=0, atol=6e-4), name


def test_real_colours_and_faces_match_open3d(data, sdk):
    o3d, folder = sdk("open3d"), data / "sensors/formats"
    for name in ("pcl_office1", "pcl_colored_cloud", "pypcd4_ascii", "pypcd4_binary"):
        ours = sg.read(folder / f"pcd/{name}.pcd")
        theirs = np.asarray(o3d.io.read_point_cloud(str(folder / f"pcd/{name}.pcd")).colors)
        assert np.array_equal(ours.attrs["colors"], (theirs[ours.index] * 255).round())
    for path in [
        folder / "ply/happly_platonic_shelf_big_endian.ply",
        folder / "mesh/trimesh_ballA.off",
    ]:
        ours, theirs = sg.read_mesh(path), o3d.io.read_triangle_mesh(str(path))
        assert sg.to_open3d(ours).get_surface_area() == pytest.approx(
            theirs.get_surface_area(), 1e-5
        )


@pytest.mark.parametrize("size", [0, 1, 40])
@pytest.mark.parametrize(("suffix", "options"), WHOLE)
def test_attributes_and_float64_survive(tmp_path, suffix, options, size, device):
    rows = np.arange(size)
    attrs = {
        "intensity": rows.astype(np.float32) / 7,
        "classification": rows.astype(np.uint8) * 0,
        "labels": rows - 3,
        "stamp": rows + 1_700_000_000_000_000_001,
        "../a b\nend_header": rows > 2,
        "red": rows.astype(np.int16),
        "tensor": np.arange(size * 4, dtype=np.float16).reshape(size, 2, 2),
    }
    frame, path = cloud(size, **attrs), tmp_path / f"a.{suffix}"
    sg.write(path, frame.to(device), **options)
    back = sg.read(path)
    assert_same(back.attrs, frame.attrs)
    assert torch.allclose(back.points, frame.points, rtol=0, atol=2e-9 * (suffix[:2] == "la"))
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", ["xyz", "csv", "txt", "tsv", "obj", "off", "pts", "xyzn"])
def test_text_formats_keep_every_digit(tmp_path, suffix):
    frame, path = cloud(), tmp_path / f"a.{suffix}"
    kept = {"pts": ["colors"], "xyzn": ["normals"]}.get(suffix, ["colors", "normals"])
    sg.write(path, frame, attrs=kept)
    back = sg.read(path)
    assert_same(back.points, frame.points)
    for name in kept:
        scale = 255 if (suffix, name) == ("obj", "colors") else 1
        assert np.allclose(back.attrs[name] * scale, frame.attrs[name], rtol=1e-15)
    sg.write(path, cloud(0), attrs=kept)
    assert len(sg.read(path)) == 0


def test_an_attribute_is_never_lost_in_silence(tmp_path):
    with pytest.warns(UserWarning, match="normals"):
        sg.write(tmp_path / "a.pts", cloud())


@pytest.mark.parametrize(("suffix", "options"), [*WHOLE[:5], ("pcd", {}), ("xyz", {}), ("pts", {})])
def test_open3d_reads_what_we_write(tmp_path, sdk, suffix, options):
    frame, path = cloud(labels=np.arange(40)), tmp_path / f"a.{suffix}"
    if suffix == "pcd" and options:  # Open3D's legacy reader takes no float64 from a binary PCD.
        frame = frame.replace(points=frame.points.float())
    sg.write(path, frame, attrs=["colors"] if suffix == "pts" else None, **options)
    theirs = sg.from_open3d(sdk("open3d").io.read_point_cloud(str(path)))
    assert torch.equal(theirs.points.to(frame.points.dtype), frame.points)
    if suffix != "xyz":
        assert np.allclose(theirs.attrs["colors"] * 255, frame.attrs["colors"])


def test_laspy_and_pypcd4_read_what_we_write(tmp_path):
    frame = cloud(intensity=np.arange(40), range=np.arange(40.0))
    sg.write(tmp_path / "a.laz", frame, scale=0.001)
    las = laspy.read(tmp_path / "a.laz")
    assert np.allclose(las.xyz, frame.points, rtol=0, atol=0.000501)
    assert np.array_equal(las.red >> 8, frame.attrs["colors"][:, 0])
    assert las.intensity.tolist() == las["range"].tolist() == list(range(40))
    sg.write(tmp_path / "a.pcd", frame, encoding="binary_compressed")
    theirs = pypcd4.PointCloud.from_path(tmp_path / "a.pcd").numpy(("x", "y", "z"))
    assert np.array_equal(theirs, frame.points)


def test_organized_pcd_keeps_pixels_and_viewpoint(tmp_path):
    pose = np.array([[0, -1, 0, 1], [1, 0, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1.0]])
    frame = every_kind()[-1]
    sg.write(
        tmp_path / "a.pcd", frame.replace(sensor=frame.sensor.transformed(pose)), organized=True
    )
    back = sg.read(tmp_path / "a.pcd")
    assert_same([back.points, back.index, back.attrs], [frame.points, frame.index, frame.attrs])
    assert np.allclose(back.sensor.pose, pose)


@pytest.mark.parametrize(("suffix", "options"), [*WHOLE, ("off", {}), ("obj", {}), ("pts", {})])
def test_a_cut_file_is_an_error_that_names_it(tmp_path, suffix, options):
    path = tmp_path / f"cut.{suffix}"
    sg.write(path, cloud(), attrs=["colors"], **options)
    whole = path.read_bytes()
    for size in np.linspace(0, len(whole) - 40, 25).astype(int):
        path.write_bytes(whole[:size])
        with pytest.raises(sg.StreamGeoError, match=r"cut\."):
            sg.read(path)


@pytest.mark.parametrize(("suffix", "options"), WHOLE[:5])
def test_claims_and_limits_are_checked_first(tmp_path, suffix, options):
    path = tmp_path / f"a.{suffix}"
    sg.write(path, cloud(), **options)
    with pytest.raises(sg.InputError, match="max_points"):
        sg.read(path, max_points=39)
    path.write_bytes(path.read_bytes().replace(b" 40\n", b" 40000000000000\n"))
    with pytest.raises(sg.FormatError):
        sg.read(path, max_points=10**15)


def test_pickles_and_bad_options_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[1, 2, None]]))
    with pytest.raises(sg.FormatError):
        sg.read(tmp_path / "a.npy")
    with pytest.raises(sg.InputError, match="colour is not an option"):
        sg.read(tmp_path / "a.npy", colour=True)
    with pytest.raises(sg.MissingFileError, match=r"b\.ply"):
        sg.read(tmp_path / "b.ply")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    sg.write(tmp_path / "a.pcd", cloud())
    with pytest.raises(sg.InputError, match="organized"):
        sg.write(tmp_path / "a.pcd", cloud(3), organized=True)
    assert [len(sg.read(path)) for path in tmp_path.iterdir()] == [40]


@pytest.mark.parametrize(("suffix", "options"), [*WHOLE[:2], ("obj", {}), ("off", {}), ("stl", {})])
def test_meshes_go_both_ways_with_trimesh(tmp_path, suffix, options):
    ball, path = trimesh.creation.icosphere(1), tmp_path / f"a.{suffix}"
    mesh = sg.Mesh(ball.vertices, ball.faces)
    sg.write_mesh(path, mesh, **options)
    assert trimesh.load_mesh(path).volume == pytest.approx(ball.volume)
    if suffix != "stl":
        assert_same(vars(sg.read_mesh(path)), vars(mesh))
    ball.export(path)
    back = sg.read_mesh(path)
    assert np.allclose(back.vertices[back.faces], ball.triangles, atol=1e-6)


def test_obj_polygons_and_relative_numbers(tmp_path):
    (tmp_path / "a.obj").write_text(
        "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nf -4/1 -3/1 3/1 4/1\nv 5 5 5\n"
    )
    mesh = sg.read_mesh(tmp_path / "a.obj")
    assert (len(mesh.vertices), mesh.faces.tolist()) == (5, [[0, 1, 2], [0, 2, 3]])


@pytest.mark.parametrize("tensor", [False, True])
def test_open3d_objects(sdk, tensor):
    sdk("open3d")
    frame = cloud(labels=np.arange(40))
    back = sg.from_open3d(sg.to_open3d(frame, tensor=tensor))
    assert_same([back.points, back.attrs["normals"]], [frame.points, frame.attrs["normals"]])
    if tensor:
        assert_same(back.attrs, frame.attrs)
    mesh = sg.Mesh(frame.points, [[0, 1, 2], [2, 1, 3]])
    assert_same(vars(sg.from_open3d(sg.to_open3d(mesh, tensor=tensor))), vars(mesh))
    assert len(sg.from_open3d(sg.to_open3d(cloud(0), tensor=tensor))) == 0


def test_numpy_and_scipy():
    assert np.array_equal(sg.io.to_numpy(cloud())["points"], cloud().points)
    indices = torch.tensor([[2, 1], [2, 0], [0, 1]], dtype=torch.int32)
    graph = sg.Graph(indices, torch.tensor([[0.0, 3], [2, 3], [0, 2]]))
    assert_same(vars(sg.io.from_scipy(graph.to_scipy(distances=True))), vars(graph))


@pytest.mark.parametrize("name", ["a" * 300 + ".ply", "a\0.ply"], ids=["long", "null"])
@pytest.mark.parametrize(
    "call", [sg.read, sg.replay, sg.Recording, lambda path: sg.write(path, np.eye(3))]
)
def test_a_name_that_the_system_refuses_is_our_error(tmp_path, call, name):
    with pytest.raises(sg.StreamGeoError):
        call(tmp_path / name)


def test_a_name_may_start_with_a_tilde_and_one_attribute_needs_no_list(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = sg.Frame(np.eye(3), {"heat": [1, 2, 3], "ring": [4, 5, 6]})
    sg.write("~scan.ply", frame, attrs="heat")
    (back,) = sg.iterate(sg.replay("~scan.ply"))
    assert list(back.attrs) == ["heat"]


def test_a_file_for_another_call_gets_the_right_remedy(tmp_path):
    (tmp_path / "a.pcap").touch()
    with pytest.raises(sg.FormatError, match=r"sg\.replay opens captures"):
        sg.read(tmp_path / "a.pcap")
    with pytest.raises(sg.MissingFileError, match="For a capture"):
        sg.replay(tmp_path)
    sg.write(tmp_path / "a.png", sg.sim.DepthCamera(width=8, height=8).scan(sg.sim.scene("room")))
    (tmp_path / "camera.yaml").write_text("f_u: 425.0\n")
    with pytest.raises(sg.InputError, match="not YAML"):
        sg.read(tmp_path / "a.png", intrinsics=tmp_path / "camera.yaml")


def test_open3d_takes_half_floats_and_gives_back_wide_integers(sdk):
    sdk("open3d")
    attrs = {"half": np.arange(3, dtype=np.float16), "wide": np.full(3, 2**64 - 1, np.uint64)}
    back = sg.from_open3d(sg.to_open3d(sg.Frame(np.eye(3), attrs), tensor=True))
    for name, values in attrs.items():
        assert back.attrs[name].tolist() == values.tolist()


def pcd(path, fields, types, rows):
    sizes = " ".join("4" * len(types.split()))
    header = f"FIELDS {fields}\nSIZE {sizes}\nTYPE {types}\nWIDTH {len(rows)}\nDATA ascii\n"
    path.write_text(header + "\n".join(rows))
    return path


def test_map_coordinates_declared_as_float32_keep_their_digits(tmp_path):
    rows = ["412345.67 5123456.78 10.5", "412345.91 5123456.13 10.75"]
    properties = "".join(f"property float {axis}\n" for axis in "xyz")
    header = f"ply\nformat ascii 1.0\nelement vertex 2\n{properties}end_header\n"
    (tmp_path / "a.ply").write_text(header + "\n".join(rows))
    for path in (pcd(tmp_path / "a.pcd", "x y z", "F F F", rows), tmp_path / "a.ply"):
        assert np.array_equal(sg.read(path).points, np.loadtxt(rows))
        narrow = sg.Frame(cloud().points.float())
        sg.write(path, narrow, encoding="ascii")
        assert_same(sg.read(path).points, narrow.points)


def test_unsigned_labels_can_be_compared_and_are_written_as_they_were(tmp_path):
    path = pcd(tmp_path / "a.pcd", "x y z label", "F F F U", ["0 0 1 7.0", "0 1 1 4294967295"])
    for _ in range(2):
        frame = sg.read(path)
        assert (frame.attrs["labels"] >= 20).tolist() == [False, True]
        sg.write(path, frame)
        assert pypcd4.PointCloud.from_path(path).pc_data["label"].dtype == np.uint32


def test_an_organised_cloud_keeps_its_grid_and_shows_its_sensor(tmp_path):
    camera = sg.sim.DepthCamera(width=64, height=48).scan(sg.sim.scene("room"))
    sg.write(tmp_path / "a.pcd", camera, organized=True)
    frame = sg.read(tmp_path / "a.pcd")
    assert (frame.sensor.kind, frame.sensor.up.tolist()) == ("depth", [0, -1, 0])
    assert sg.read(tmp_path / "a.pcd", sensor="lidar").sensor.kind == "lidar"
    (result,) = sg.iterate(sg.replay(tmp_path / "a.pcd").pipe(sg.ops.denoise()))
    sg.write(tmp_path / "b.pcd", result)
    assert b"WIDTH 64\nHEIGHT 48\n" in (tmp_path / "b.pcd").read_bytes()
    assert torch.equal(sg.read(tmp_path / "b.pcd").index, camera.index)
    with pytest.warns(UserWarning, match="grid"):
        sg.write(tmp_path / "b.ply", frame)
    with pytest.warns(UserWarning, match="not organised"):
        sg.write(tmp_path / "b.pcd", frame.select([0, 0]))


def test_a_scan_is_not_rounded_beyond_use(tmp_path):
    small = np.random.default_rng(0).random((9, 3)) / 100
    sg.write(tmp_path / "a.bin", small + 1)
    with pytest.raises(sg.InputError, match="float32"):
        sg.write(tmp_path / "a.bin", small + 9000)


def test_a_failure_of_numba_is_not_called_damage():
    import numba

    with pytest.raises(RuntimeError, match="no locator"), sg.core.disk.reading("good.png"):
        numba.njit(cache=True)(eval("lambda: 0"))


def test_a_scan_in_the_order_of_its_sweeps_is_known_for_a_lidars(tmp_path):
    def kind_of(points, **options):
        sg.write(tmp_path / "cloud.ply", sg.Frame(points))
        return sg.read(tmp_path / "cloud.ply", **options).sensor.kind

    scan = sg.sim.Lidar(beams=16, columns=512).scan(sg.sim.scene("street")).points.numpy()
    assert kind_of(scan) == "lidar" and kind_of(scan, sensor="unknown") == "unknown"
    turns, heights = np.meshgrid(np.linspace(0, 6.28, 400), np.linspace(-1, 1, 21))
    radii = 2 + 1.5 * np.sin(4 * heights)
    vase = np.stack([radii * np.cos(turns), radii * np.sin(turns), heights], axis=2).reshape(-1, 3)
    for other in vase, scan + 30, np.random.default_rng(0).permutation(scan):
        assert kind_of(other) == "unknown"


@pytest.mark.parametrize("folder", ["drives/kitti_ramp", "streets/kitti"])
def test_real_scans_in_laz_are_known_for_a_lidars(data, folder):
    paths = sorted((data / "real" / folder).glob("*.laz"))[::15]
    assert {sg.read(path).sensor.kind for path in paths} == {"lidar"}


def test_a_file_in_place_of_a_folder_is_named(tmp_path):
    (tmp_path / "a.ply").touch()
    with pytest.raises(sg.FileError, match=r"a\.ply is a file, and not a folder"):
        sg.write(tmp_path / "a.ply" / "b.ply", sg.Frame([[0.0, 0, 0]]))
