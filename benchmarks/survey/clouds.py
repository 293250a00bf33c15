"""Jobs on a frame's geometry, graph, noise and class."""

from functools import partial

import numpy as np
import open3d as o3d
import point_cloud_utils as pcu
import pygsp
from pykdtree.kdtree import KDTree
from scipy.sparse.csgraph import connected_components
from scipy.spatial.transform import Rotation

import streamgeo as sg
from benchmarks import peers
from benchmarks.survey.inputs import CAMERA
from benchmarks.survey.jobs import Calls, job
from streamgeo import geometry, graph, models, ops, sim, topology
from streamgeo.denoise import corruption, denoise, field, metrics

MOTION = np.eye(4)
MOTION[:3] = np.c_[Rotation.from_rotvec((0.1, 0.2, 0.3)).as_matrix(), (1, 2, 3)]


def calls(case, function, operator, *arguments, against=None, **options):
    """For a function on frames whose operator takes the same options."""
    ours = partial(function, case.frame, *arguments, **options)
    return Calls(ours, operator(*arguments, **options), against or {})


@job
def frame(case):
    against = {"Open3D": lambda: peers.open3d_cloud(case.points).remove_non_finite_points()}
    return Calls(partial(sg.Frame, case.points), ops.to_device("cpu"), against)


@job(most=300_000, plain=True)
def from_depth(case):
    rows = max(len(case.points) // CAMERA.width, 1)
    image = np.random.default_rng(0).integers(0, 4000, (rows, CAMERA.width), np.uint16)
    numbers = CAMERA.width, rows, CAMERA.fx, CAMERA.fy, CAMERA.cx, rows / 2
    names = "width", "height", "fx", "fy", "cx", "cy"
    ours = sg.Intrinsics(**dict(zip(names, numbers, strict=True)))
    theirs = o3d.camera.PinholeCameraIntrinsic(*numbers)
    create = o3d.geometry.PointCloud.create_from_depth_image
    against = {"Open3D": lambda: create(o3d.geometry.Image(image), theirs)}
    return Calls(partial(sg.from_depth, image, ours), None, against)


@job
def crop(case):
    low, high = np.quantile(case.points.astype(float), (0.1, 0.9), axis=0)
    box = o3d.geometry.AxisAlignedBoundingBox(low, high)
    against = {"Open3D": partial(case.legacy.crop, box)}
    return calls(case, geometry.crop, ops.crop, low, high, against=against)


@job
def transform(case):
    # Ours leaves the frame as it was, so the peer's time includes a copy.
    against = {
        "Open3D": lambda: o3d.geometry.PointCloud(case.legacy).transform(MOTION),
        "Open3D tensor": lambda: case.tensor.clone().transform(MOTION),
    }
    return calls(case, geometry.transform, ops.transform, MOTION, against=against)


@job(plain=True)
def deskew(case):
    times = np.linspace(0, 0.1, len(case.points), dtype=np.float32)
    scan = sg.Frame(case.points, {"time": times}, timestamp_ns=0, clock="unix")
    operator = ops.deskew(np.stack([np.eye(4), MOTION]), times_ns=[0, 2 * 10**8])
    return Calls(None, operator, frame=scan)


@job
def voxel_downsample(case):
    against = case.open3d(lambda cloud: cloud.voxel_down_sample(case.radius))
    return calls(
        case, geometry.voxel_downsample, ops.voxel_downsample, case.radius, against=against
    )


@job
def sample(case):
    against = {"Open3D": partial(case.legacy.farthest_point_down_sample, 512)}
    return calls(case, geometry.sample, ops.sample, 512, against=against)


@job
def sample_random(case):
    against = case.open3d(lambda cloud: cloud.random_down_sample(0.25))
    count = len(case.points) // 4
    return calls(case, geometry.sample, ops.sample, count, method="random", against=against)


@job
def knn_graph(case):
    against = {n: partial(peers.SEARCHES[n], case.points, 16) for n in ("pykdtree", "pynanoflann")}
    return calls(case, graph.with_graph, ops.knn_graph, against=against)


@job
def normals(case):
    cloud, search = peers.open3d_cloud(case.points), o3d.geometry.KDTreeSearchParamKNN(17)
    against = {"Open3D": partial(cloud.estimate_normals, search)}
    return calls(case, geometry.with_normals, ops.normals, against=against)


@job
def remove_outliers(case):
    against = {"Open3D": partial(case.legacy.remove_statistical_outlier, 17, 2.0)}
    return calls(case, geometry.remove_outliers, ops.remove_outliers, against=against)


@job(most=300_000)
def remove_plane(case):
    gap, cloud = case.radius / 4, case.legacy
    against = {"Open3D": lambda: cloud.select_by_index(cloud.segment_plane(gap, 3, 1000)[1], True)}
    return calls(case, geometry.remove_plane, ops.remove_plane, distance=gap, against=against)


@job
def split_objects(case):
    against = {"Open3D": partial(case.legacy.cluster_dbscan, case.radius, 1)}
    return calls(case, geometry.split_objects, ops.split_objects, gap=case.radius, against=against)


@job
def learn_metric(case):
    return calls(case, graph.learn_metric, ops.learn_metric)


@job
def graph_filter(case):
    return calls(case, graph.graph_filter, ops.graph_filter, graph.heat(2.0))


@job(most=300_000)
def filter_signal(case):
    weights, ours = case.linked.graph.to_scipy().astype(float), graph.Laplacian(case.linked)
    theirs = pygsp.graphs.Graph((weights + weights.T) / 2)
    theirs.estimate_lmax("bounds")
    heat = pygsp.filters.Filter(theirs, lambda frequencies: np.exp(-2 * frequencies))
    function = partial(graph.filter_signal, ours, case.points, graph.heat(2.0), order=30)
    return Calls(function, None, {"PyGSP": partial(heat.filter, case.points, order=30)})


@job
def smooth(case):
    return Calls(partial(graph.smooth, case.linked, case.points))


@job(most=30_000)
def fourier_basis(case):
    return Calls(partial(graph.fourier_basis, case.linked, 16))


@job(name="denoise")
def denoise_graph(case):
    search = o3d.geometry.KDTreeSearchParamHybrid(4 * case.radius, 30)
    against = {"Open3D": partial(case.legacy.smooth_mls, search)}
    return calls(case, denoise, ops.denoise, against=against)


@job
def denoise_even(case):
    return calls(case, denoise, ops.denoise, even=True)


@job(most=300_000)
def denoise_field(case):
    return calls(case, denoise, ops.denoise, "field")


@job
def denoise_temporal(case):
    scan = case.frame.replace(sensor=sg.Sensor(kind="lidar"))
    return Calls(None, ops.denoise_temporal(), frame=scan)


@job(most=30_000)
def upsample(case):
    return calls(case, field.upsample, ops.upsample, 2)


@job(plain=True)
def add_noise(case):
    return Calls(partial(corruption.add_noise, case.frame, case.radius))


@job
def chamfer(case):
    pairs = (case.points, case.other), (case.other, case.points)
    against = {"pykdtree": lambda: sum((KDTree(a).query(b)[0] ** 2).mean() for a, b in pairs)}
    return Calls(partial(metrics.chamfer, case.points, case.other), None, against)


@job(most=300_000, plain=True)
def point_to_mesh(case):
    vertices, faces = (mesh := sim.shape("blob")).vertices.numpy(), mesh.faces.numpy()
    points = corruption.add_noise(sim.sample_surface(mesh, len(case.points)), 0.01).points.numpy()

    def embree():
        scene = o3d.t.geometry.RaycastingScene()
        scene.add_triangles(vertices, faces.astype(np.uint32))
        return scene.compute_distance(points)

    against = {
        "Open3D": embree,
        "pcu": partial(pcu.closest_points_on_mesh, points, vertices, faces),
    }
    return Calls(partial(metrics.point_to_mesh, points, mesh), None, against)


@job(most=300_000)
def diagram(case):
    found = case.linked.graph
    links = peers.each_edge_once(found.distances.numpy(), found.indices.numpy())
    islands = connected_components(links, directed=False)[1]
    source = int(np.argmax(islands == np.bincount(islands).argmax()))
    against = {"gudhi": partial(peers.gudhi_diagram, links, source)}
    return Calls(partial(topology.diagram, case.linked, source), None, against)


@job
def persistence(case):
    return calls(case, topology.with_persistence, ops.persistence)


@job
def classify(case):
    return Calls(partial(models.load("scenes"), case.frame), ops.classify())
