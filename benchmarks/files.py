"""Reading and writing files, beside Open3D at its fastest and the format's Python library."""

import os
import tempfile
from functools import partial
from pathlib import Path

import open3d as o3d
import pypcd4
import trimesh

import streamgeo as sg
from benchmarks.harness import DATA, median_ms, print_table

# Text is parsed by NumPy, not by us, and so has no target.
BY_NUMPY = "-"
WRITTEN = [
    ("binary.ply", {}, 2),
    ("ascii.ply", {"encoding": "ascii"}, BY_NUMPY),
    ("binary.pcd", {}, 2),
    ("compressed.pcd", {"encoding": "binary_compressed"}, 2),
    ("ascii.pcd", {"encoding": "ascii"}, BY_NUMPY),
    ("scan.xyz", {"attrs": []}, BY_NUMPY),
    ("scan.pts", {}, BY_NUMPY),
]
REAL = [
    ("ply/small_gicp_source.ply", 2),
    ("pcd/cloudini_lidar.pcd", 2),
    ("pcd/pcl_office1.pcd", 2),
    ("pcd/pcl_room_scan1.pcd", 2),
    ("pcd/pcl_lamppost.pcd", BY_NUMPY),
    ("pcd/pypcd4_binary.pcd", 2),
    ("text/open3d_bunnyData.pts", BY_NUMPY),
]
LIBRARIES = {".ply": partial(trimesh.load, process=False), ".pcd": pypcd4.PointCloud.from_path}


def compare(path, target, ours, *peers):
    def timed(read):
        return median_ms(partial(read, str(path)), repeats=5)

    mine, theirs = timed(ours), min(map(timed, peers))
    library = timed(LIBRARIES[path.suffix]) if path.suffix in LIBRARIES else "-"
    return path.name, path.stat().st_size // 1000, mine, theirs, library, theirs / mine, target


def durably(write, path):
    """The bare system calls that leave the old file or the whole new one after a power cut."""

    def sync(name):
        os.fsync(descriptor := os.open(name, os.O_RDONLY))
        os.close(descriptor)

    write(str(staged := path.with_stem("staged")))
    sync(staged)
    staged.replace(path)
    sync(path.parent)


def compare_writing(path, frame):
    """Open3D does not wait for the disk, so it is also timed with the calls that do."""
    cloud = o3d.t.geometry.PointCloud(o3d.core.Tensor(frame.points.numpy()))
    mine = median_ms(partial(sg.write, path, frame), repeats=15)
    data, write = path.read_bytes(), partial(o3d.t.io.write_point_cloud, pointcloud=cloud)
    floor, theirs, safe = (
        median_ms(job, repeats=15)
        for job in (
            partial(durably, lambda name: Path(name).write_bytes(data), path),
            partial(write, str(path)),
            partial(durably, write, path),
        )
    )
    return path.name, len(frame), mine, floor, theirs, theirs / mine, safe / mine, 2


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
        for name, target in (("mesh.ply", 2), ("mesh.obj", BY_NUMPY), ("mesh.off", BY_NUMPY)):
            sg.write_mesh(Path(scratch, name), sg.Mesh(ball.vertices.astype("f4"), ball.faces))
            rows.append(compare(Path(scratch, name), target, *meshes))
        written = [
            compare_writing(Path(scratch, name), sg.Frame(scan.points[:count]))
            for name in ("a.ply", "a.pcd", "a.xyz")
            for count in (1000, len(scan))
        ]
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
    times = "streamgeo ms", "the disk alone ms", "Open3D ms"
    columns = "file", "points", *times, "speed-up", "if Open3D waited too", "target"
    print_table("Writing a file", columns, written)


if __name__ == "__main__":
    main()
