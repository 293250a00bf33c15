"""The peers, each as its own manual calls it."""

from itertools import pairwise

import numpy as np


def kiss_icp_poses(scans):
    from kiss_icp.config import load_config
    from kiss_icp.kiss_icp import KissICP

    config = load_config(None)
    config.data.deskew = False  # These scans have no point times.
    odometry, poses = KissICP(config), []
    for scan in scans:
        odometry.register_frame(scan.astype("f8"), np.zeros(0))
        poses.append(odometry.last_pose)
    return np.array(poses)


def small_gicp_poses(scans):
    import small_gicp

    poses, step, before = [], np.eye(4), None
    for scan in scans:
        cloud, tree = small_gicp.preprocess_points(scan.astype("f8"), 0.25, num_threads=2)
        if before:
            step = small_gicp.align(
                before[0], cloud, before[1], step, num_threads=2
            ).T_target_source
        poses.append(poses[-1] @ step if poses else step)
        before = cloud, tree
    return np.array(poses)


def open3d_poses(depths, camera):
    import open3d as o3d

    fx, fy, cx, cy = camera
    matrix = o3d.core.Tensor([[fx, 0, cx], [0, fy, cy], [0, 0, 1.0]])
    black = o3d.t.geometry.Image(np.zeros((*depths[0].shape, 3), "u1"))
    images = [
        o3d.t.geometry.RGBDImage(black, o3d.t.geometry.Image(np.rint(d * 1000).astype("u2")))
        for d in depths
    ]
    odometry, poses, step = o3d.t.pipelines.odometry, [np.eye(4)], o3d.core.Tensor(np.eye(4))
    for before, after in pairwise(images):
        step = odometry.rgbd_odometry_multi_scale(
            after, before, matrix, step, 1000.0, 6.0, method=odometry.Method.PointToPlane
        ).transformation
        poses.append(poses[-1] @ step.numpy())
    return np.array(poses)


def patchwork():
    """A function from each scan of a drive to the mask of its ground."""
    import pypatchworkpp

    options = pypatchworkpp.Parameters()
    options.verbose, options.enable_RNR = False, False
    estimator = pypatchworkpp.patchworkpp(options)

    def ground(scan):
        estimator.estimateGround(np.c_[scan, np.zeros(len(scan))])
        mask = np.zeros(len(scan), bool)
        mask[estimator.getGroundIndices().ravel()] = True
        return mask

    return ground


def patchwork_ground(scans):
    return list(map(patchwork(), scans))


def open3d_table_objects(points):
    """A number for each point, -1 for none: a RANSAC plane, then DBSCAN."""
    import open3d as o3d

    o3d.utility.random.seed(0)
    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(points.astype("f8")))
    rest = np.setdiff1d(np.arange(len(points)), cloud.segment_plane(0.008, 3, 200)[1])
    numbers = np.full(len(points), -1)
    numbers[rest] = cloud.select_by_index(rest).cluster_dbscan(0.01, 10)
    return numbers


def ring_key(points):
    """For 20 rings of 4 m, the mean over 60 sectors of the greatest height (Kim and Kim, 2018)."""
    points = points[np.hypot(points[:, 0], points[:, 1]) < 80]
    rings = np.hypot(points[:, 0], points[:, 1]) // 4
    sectors = np.degrees(np.arctan2(points[:, 1], points[:, 0])) // 6 % 60
    heights = np.zeros((20, 60))
    np.maximum.at(heights, (rings.astype(int), sectors.astype(int)), points[:, 2] + 2)
    return heights.mean(1)
