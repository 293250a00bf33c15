"""Reading files, beside Open3D's faster reader and the Python library for the format."""

import tempfile
from functools import partial
from pathlib import Path

import open3d as o3d
import pypcd4
import trimesh

import streamgeo as sg
from benchmarks.harness import DATA, median_ms, print_table

WRITTEN = [
    ("binary.ply", {}, 2),
    ("ascii.ply", {"encoding": "ascii"}, 1),
    ("binary.pcd", {}, 2),
    ("compressed.pcd", {"encoding": "binary_compressed"}, 2),
    ("ascii.pcd", {"encoding": "ascii"}, 1),
    ("scan.xyz", {"attrs": []}, 1),
    ("scan.pts", {}, 1),
]
REAL = [
    ("ply/small_gicp_source.ply", 2),
    ("pcd/cloudini_lidar.pcd", 2),
    ("pcd/pcl_office1.pcd", 2),
    ("pcd/pcl_room_scan1.pcd", 2),
    ("pcd/pcl_lamppost.pcd", 1),
    ("pcd/pypcd4_binary.pcd", 2),
    ("text/open3d_bunnyData.pts", 1),
]
LIBRARIES = {".ply": partial(trimesh.load, process=False), ".pcd": pypcd4.PointCloud.from_path}


def compare(path, target, ours, *peers):
    def timed(read):
        return median_ms(partial(read, str(path)), repeats=5)

    mine, theirs = timed(ours), min(map(timed, peers))
    library = timed(LIBRARIES[path.suffix]) if path.suffix in LIBRARIES else "-"
    return path.name, path.stat().st_size // 1000, mine, theirs, library, theirs / mine, target


def depth_cloud(folder, path):
    camera = o3d.io.read_pinhole_camera_intrinsic(str(folder / "cam_params_realsense.json"))
    return o3d.geometry.PointCloud.create_from_depth_image(o3d.io.read_image(path), camera)


def main():
    o3d.utility.set_verbosity_level(o3d.utility.VerbosityLevel.Error)
    clouds = sg.read, o3d.io.read_point_cloud, o3d.t.io.read_point_cloud
    meshes = sg.read_mesh, o3d.io.read_triangle_mesh, o3d.t.io.read_triangle_mesh
    scan = sg.read(DATA / "sensors/lidar/kitti_sequence/000000.bin")
    ball = trimesh.creation.icosphere(6)
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, options, target in WRITTEN:
            sg.write(Path(scratch, name), scan, **options)
            rows.append(compare(Path(scratch, name), target, *clouds))
        for name, target in (("mesh.ply", 2), ("mesh.obj", 1), ("mesh.off", 1)):
            sg.write_mesh(Path(scratch, name), sg.Mesh(ball.vertices.astype("f4"), ball.faces))
            rows.append(compare(Path(scratch, name), target, *meshes))
    rows += [compare(DATA / "sensors/formats" / name, target, *clouds) for name, target in REAL]
    room = DATA / "sensors/depth/d435_room_fixed"
    rows.append(compare(room / "depth/00000.png", 1, sg.read, partial(depth_cloud, room)))
    columns = (
        "file",
        "kB",
        "streamgeo ms",
        "Open3D ms",
        "trimesh or pypcd4 ms",
        "speed-up",
        "target",
    )
    print_table("Reading a file", columns, rows)


if __name__ == "__main__":
    main()
