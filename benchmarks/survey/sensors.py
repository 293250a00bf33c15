"""Jobs that need a sensor's own view: motion, obstacles, depth images, and handing on."""

from functools import partial
from itertools import cycle

import numpy as np
import open3d as o3d
import reactivex
import small_gicp
import torch

import streamgeo as sg
from benchmarks import registration
from benchmarks.scoring import peers
from benchmarks.survey.clouds import MOTION
from benchmarks.survey.inputs import CAMERA, DEPTH_IMAGE, resized
from benchmarks.survey.jobs import Calls, job
from streamgeo import geometry, motion, objects, ops, topology
from streamgeo.denoise import denoise, fill_holes

of_a_scan = partial(job, most=300_000, plain=True)


def scan(case):
    """One scan about its sensor. More points than it has are its own again, slightly moved."""
    whole, rng = resized("lidar", 85_000), np.random.default_rng(0)
    rows = np.sort(np.resize(rng.permutation(len(whole)), len(case.points)))
    points = whole[rows] - np.r_[np.median(whole[:, :2], axis=0), 0]
    points = (points + rng.normal(0, 0.01, points.shape)).astype(np.float32)
    return sg.Frame(points, sensor=sg.Sensor(kind="lidar"), timestamp_ns=0, clock="unix")


def posed(case):
    return scan(case).replace(pose=torch.from_numpy(MOTION))


def depth_frame(case, reach=65.0):
    """The real depth image up to `reach` metres, resampled to about the case's number of points."""
    image = sg.to_depth(
        geometry.crop(sg.read(DEPTH_IMAGE, intrinsics=CAMERA), max_range=reach)
    ).numpy()
    step = (np.count_nonzero(image) / len(case.points)) ** 0.5
    rows, columns = (np.arange(0, size, step).astype(int) for size in image.shape)
    lens = np.array([CAMERA.fx, CAMERA.fy, CAMERA.cx, CAMERA.cy]) / step
    return sg.from_depth(np.rint(1000 * image[rows][:, columns]).astype(np.uint16), lens)


def cloud_of(frame):
    return o3d.t.geometry.PointCloud(o3d.core.Tensor(frame.points.numpy()))


@of_a_scan
def odometry(case):
    """The sensor steps 20 cm to and fro."""
    frame = scan(case)
    frames = [frame, frame.with_points(frame.points + torch.tensor([0.2, 0, 0]))]
    ours, our_frames = motion.Odometry(), cycle(frames)
    their_points = cycle([frame.points.double().numpy() for frame in frames])
    prepared = partial(small_gicp.preprocess_points, downsampling_resolution=0.25, num_threads=2)
    target, tree = prepared(next(their_points))

    def theirs():
        return small_gicp.align(target, prepared(next(their_points))[0], tree, num_threads=2)

    return Calls(lambda: ours(next(our_frames)), ops.odometry(), {"small_gicp": theirs}, frame)


@of_a_scan
def poses(case):
    operator = ops.poses(np.stack([np.eye(4), MOTION]), times_ns=[-(10**8), 10**8])
    return Calls(None, operator, frame=scan(case))


@of_a_scan
def to_world(case):
    cloud = cloud_of(frame := posed(case))
    against = {"Open3D": lambda: cloud.clone().transform(MOTION)}
    return Calls(partial(motion.to_world, frame), ops.to_world(), against, frame)


@of_a_scan
def accumulate(case):
    return Calls(None, ops.accumulate(0.2), frame=posed(case))


@of_a_scan
def register(case):
    moved = geometry.transform(frame := scan(case), MOTION)
    against = {"Open3D": partial(registration.open3d, moved, frame, 1.0)}
    return Calls(partial(motion.register, moved, frame), ops.register(frame), against, moved)


@of_a_scan
def remove_ground(case):
    points = (frame := scan(case)).points.numpy()
    against = {"Patchwork++": partial(peers.patchwork(), points)}
    return Calls(partial(objects.remove_ground, frame), ops.remove_ground(), against, frame)


@of_a_scan
def split_obstacles(case):
    cloud = cloud_of(frame := objects.remove_ground(scan(case))).to_legacy()
    against = {"Open3D": partial(cloud.cluster_dbscan, 0.5, 1)}
    return Calls(partial(geometry.split_objects, frame), ops.split_objects(), against, frame)


@of_a_scan
def track(case):
    split = geometry.split_objects(objects.remove_ground(posed(case)))
    (frame,) = sg.iterate(reactivex.of(split).pipe(ops.classify("objects")))
    return Calls(None, ops.track(), frame=frame.replace(timestamp_ns=None, clock=None))


@of_a_scan
def place_signature(case):
    ours = partial(topology.with_persistence, frame := scan(case), of="height")
    against = {"Scan Context": partial(peers.ring_key, frame.points.numpy())}
    return Calls(ours, ops.persistence(of="height"), against, frame)


@of_a_scan
def denoise_depth(case):
    cloud = cloud_of(frame := depth_frame(case)).to_legacy()
    against = {"Open3D": partial(cloud.smooth_mls, o3d.geometry.KDTreeSearchParamHybrid(0.1, 30))}
    return Calls(partial(denoise, frame), ops.denoise(), against, frame)


@of_a_scan
def remove_flying_pixels(case):
    cloud = cloud_of(frame := depth_frame(case)).to_legacy()
    against = {"Open3D": partial(cloud.remove_statistical_outlier, 17, 2.0)}
    return Calls(partial(geometry.remove_outliers, frame), ops.remove_outliers(), against, frame)


@of_a_scan(name="fill_holes")
def fill(case):
    return Calls(partial(fill_holes, frame := depth_frame(case)), ops.fill_holes(), frame=frame)


@of_a_scan
def to_depth(case):
    cloud, lens = cloud_of(frame := denoise(depth_frame(case))), frame.sensor.intrinsics
    matrix = o3d.core.Tensor([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1.0]])
    theirs = partial(cloud.project_to_depth_image, lens.width, lens.height, matrix, depth_max=99)
    return Calls(partial(sg.to_depth, frame), None, {"Open3D": theirs})


@of_a_scan
def split_parts(case):
    frame = depth_frame(case, reach=1.5)
    steps = reactivex.compose(ops.remove_plane(), ops.split_objects(touching=True))
    against = {"Open3D": partial(peers.open3d_table_objects, frame.points.numpy())}
    return Calls(None, steps, against, frame)


@of_a_scan
def save_bag(case):
    return Calls(None, ops.save_bag(case.folder / "scans.mcap"), frame=posed(case))


@of_a_scan
def log_rerun(case):
    return Calls(None, ops.log_rerun(case.folder / "scans.rrd"), frame=posed(case))
