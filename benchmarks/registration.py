"""Registration from no first guess, against Open3D: python -m benchmarks.registration [PART...]

The parts are `meshes`, `handheld` and `drive`.
"""

import sys
from functools import partial

import numpy as np
from scipy.spatial.transform import Rotation

import streamgeo as sg
from benchmarks.harness import DATA, print_table, timed
from benchmarks.scoring import sets
from streamgeo import geometry, motion, sim
from streamgeo.kernels.triangles import squared_to_triangles

PSB = ("Airplane", "Ant", "Chair", "Hand", "Human", "Plier")


def random_pose(rng, reach):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.random(rng=rng).as_matrix(), rng.uniform(-reach, reach, 3)
    return pose


def meshes(seeds):
    """Generated shapes and PSB's, centred and 40 cm across their boxes."""
    for seed in seeds:
        found = {kind: sim.shape(kind, seed=seed) for kind in sim.SHAPES}
        for name in PSB:
            file = np.load(DATA / f"shapes/psb/{name}.npz")
            stems = sorted(key[:-2] for key in file if key.endswith("_v"))
            stem = stems[seed % len(stems)]
            found[name] = sg.Mesh(file[f"{stem}_v"], file[f"{stem}_f"].astype(np.int64))
        for name, mesh in found.items():
            low, high = mesh.vertices.aminmax(dim=0)
            vertices = (mesh.vertices - (low + high) / 2) * 0.4 / (high - low).norm()
            yield name, sg.Mesh(vertices, mesh.faces)


def partial_scan(mesh, rng):
    """One noisy view from 70 cm in any direction, moved at random, and its true pose."""
    eye = 0.7 * Rotation.random(rng=rng).apply([1, 0, 0])
    mount = sim.look_at(eye, (0, 0, 0))
    scan = sim.DepthCamera(width=320, height=240).scan(mesh, mount, seed=int(rng.integers(999)))
    optical = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
    moved = random_pose(rng, 1)
    return geometry.transform(scan, moved), mount @ optical @ np.linalg.inv(moved)


def errors(found, true, centre):
    """Degrees, and metres at `centre`, between two poses."""
    angle = np.degrees(Rotation.from_matrix(found[:3, :3] @ true[:3, :3].T).magnitude())
    return angle, np.linalg.norm((found - true) @ [*centre, 1])


def is_right(found, true, mesh):
    """Within 2 degrees and 1 % of the size, or as near to a symmetry of the mesh.

    The error is a symmetry if it moves the mesh onto itself to 0.25 % of the size, root mean
    square, and 1 % at most. A turn of 2 degrees moves a typical point by 1 %.
    """
    angle, distance = errors(found, true, np.linalg.inv(true)[:3, 3])
    if angle < 2 and distance < 0.004:
        return True
    moved = geometry.transform(sim.sample_surface(mesh, 2000), found @ np.linalg.inv(true))
    gaps = squared_to_triangles(moved.points.double(), mesh.vertices[mesh.faces].double())
    return bool(gaps.mean() < 0.001**2 and gaps.max() < 0.004**2)


def ours(source, target, _):
    result = motion.register(source, target)
    return result.transform.numpy(), result.fitness


def open3d(source, target, voxel):
    """FPFH, RANSAC and point-to-plane ICP, with the settings of Open3D's tutorial."""
    import open3d as o3d

    steps, search = o3d.pipelines.registration, o3d.geometry.KDTreeSearchParamHybrid
    o3d.utility.random.seed(0)
    o3d.utility.set_verbosity_level(o3d.utility.VerbosityLevel.Error)

    def prepared(shape):
        frame = sim.sample_surface(shape, 14_000) if isinstance(shape, sg.Mesh) else shape
        cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(frame.points.double().numpy()))
        if isinstance(shape, sg.Mesh):
            cloud.normals = o3d.utility.Vector3dVector(frame.attrs["normals"].double().numpy())
        cloud = cloud.voxel_down_sample(voxel)
        cloud.estimate_normals(search(2 * voxel, 30))
        if not isinstance(shape, sg.Mesh):
            cloud.orient_normals_towards_camera_location(shape.sensor.viewpoint)
        return cloud, steps.compute_fpfh_feature(cloud, search(5 * voxel, 100))

    (a, a_features), (b, b_features) = prepared(source), prepared(target)
    checks = [
        steps.CorrespondenceCheckerBasedOnEdgeLength(0.9),
        steps.CorrespondenceCheckerBasedOnDistance(1.5 * voxel),
    ]
    rough = steps.registration_ransac_based_on_feature_matching(
        a, b, a_features, b_features, True, 1.5 * voxel, checkers=checks,
        criteria=steps.RANSACConvergenceCriteria(100_000, 0.999),
    )  # fmt: skip
    estimation = steps.TransformationEstimationPointToPlane()
    result = steps.registration_icp(a, b, voxel, rough.transformation, estimation)
    return np.array(result.transformation), result.fitness


def mesh_cases(seeds=range(100, 106)):
    rng = np.random.default_rng(seeds[0])
    for _, mesh in meshes(seeds):
        scan, true = partial_scan(mesh, rng)
        yield scan, mesh, 0.008, partial(is_right, true=true, mesh=mesh)


def pairs(frames, poses, gap, voxel, degrees, metres):
    def judge(found, true):
        angle, distance = errors(found, true, (0, 0, 0))
        return angle < degrees and distance < metres

    for at in range(0, len(frames) - gap, 2):
        true = np.linalg.inv(poses[at]) @ poses[at + gap]
        yield frames[at + gap], frames[at], voxel, partial(judge, true=true)


def handheld_cases(gap=20):
    folder = DATA / "real/handheld/kinect_office"
    frames = sets.depth_frames(sets.depths(folder / "depth"), sets.camera_of(folder))
    return pairs(frames, sets.poses(folder / "poses.txt"), gap, 0.04, 15, 0.3)


def drive_cases():
    folder = DATA / "real/drives/kitti_ramp"
    return pairs(
        sets.lidar_frames(sets.scans(folder)), sets.poses(folder / "poses.txt"), 10, 0.5, 2, 0.5
    )


def score(method, cases):
    """How many are right, the fitness of the right and of the wrong, and the median time."""
    method(*cases[0][:3])
    rows = []
    for source, target, voxel, judge in cases:
        (found, fitness), seconds = timed(method, source, target, voxel)
        rows.append((judge(found), fitness, 1e3 * seconds))
    right, fitness, times = np.array(rows).T
    spans = [
        " / ".join(f"{value:.2f}" for value in np.quantile(part, (0, 0.5, 1))) if len(part) else ""
        for part in (fitness[right == 1], fitness[right == 0])
    ]
    return f"{right.sum():.0f} of {len(right)}", *spans, float(np.median(times))


def main():
    parts = {"meshes": mesh_cases, "handheld": handheld_cases, "drive": drive_cases}
    rows = []
    for part in sys.argv[1:] or parts:
        cases = list(parts[part]())
        rows += [(part, method.__name__, *score(method, cases)) for method in (ours, open3d)]
    columns = "pairs", "method", "right", "fitness if right", "if wrong", "ms"
    print_table("Fitness is the least / median / greatest", columns, rows)


if __name__ == "__main__":
    main()
