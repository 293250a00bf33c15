"""Odometry: the mean error of the motion over ten frames."""

import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.scoring import peers, sets
from streamgeo import ops


def drift(found, truth):
    steps = [np.linalg.inv(path[:-10]) @ path[10:] for path in (found, truth)]
    gaps = np.linalg.inv(steps[1]) @ steps[0]
    turns = Rotation.from_matrix(gaps[:, :3, :3]).magnitude()
    return {
        "cm": 100 * np.linalg.norm(gaps[:, :3, 3], axis=1).mean(),
        "degrees": np.degrees(turns).mean(),
    }


def ours(frames):
    return np.array(
        [np.asarray(frame.pose, float) for frame in sets.through(frames, ops.odometry())]
    )


def odometry(root):
    for path in sorted(root.glob("*/*/poses.txt")):
        folder = path.parent
        if (folder / "depth").exists():
            depths, camera = sets.depths(folder / "depth"), sets.camera_of(folder)
            jobs = [("Open3D", lambda some: peers.open3d_poses(some, camera), depths)]
            jobs += [("streamgeo", ours, sets.depth_frames(depths, camera))]
        else:
            rows = sets.scans(folder)
            points = [row[0] for row in rows]
            jobs = [
                ("KISS-ICP", peers.kiss_icp_poses, points),
                ("small_gicp", peers.small_gicp_poses, points),
            ]
            jobs += [("streamgeo", ours, sets.lidar_frames(rows))]
        for name, job, inputs in jobs:
            found, ms = sets.timed(job, inputs)
            yield folder.name, name, drift(found, sets.poses(path)) | {"ms": ms}
