"""Neighbours, filters and diagrams beside their peers: python -m benchmarks.geometry"""

from functools import partial

import numpy as np
import open3d as o3d
from scipy.sparse.csgraph import connected_components

from benchmarks import peers
from benchmarks.harness import median_ms, print_table
from benchmarks.inputs import three_frames
from streamgeo import geometry, graph, topology


def jobs(frame, voxel):
    """Each job's name, target, our call, and the peers' calls by name."""
    points = frame.points.numpy()
    legacy = peers.open3d_cloud(points)
    tensor = o3d.t.geometry.PointCloud(o3d.core.Tensor(points))

    def open3d(call):
        return {"Open3D legacy": partial(call, legacy), "Open3D tensor": partial(call, tensor)}

    searches = {name: partial(search, points, 16) for name, search in peers.SEARCHES.items()}
    yield "knn_graph(16)", 4, partial(graph.with_graph, frame), searches
    normals = {
        "Open3D legacy": partial(legacy.estimate_normals, o3d.geometry.KDTreeSearchParamKNN(17)),
        "Open3D tensor": lambda: tensor.clone().estimate_normals(17),
    }
    yield "normals", 4, partial(geometry.with_normals, frame), normals
    legacy = peers.open3d_cloud(points)
    outliers = {
        "Open3D legacy": partial(legacy.remove_statistical_outlier, 17, 2.0),
        "Open3D tensor": partial(tensor.remove_statistical_outliers, 17, 2.0),
    }
    yield "remove_outliers", 4, partial(geometry.remove_outliers, frame), outliers
    voxels = open3d(lambda cloud: cloud.voxel_down_sample(voxel))
    yield "voxel_downsample", 2, partial(geometry.voxel_downsample, frame, voxel), voxels
    farthest = {"Open3D legacy": partial(legacy.farthest_point_down_sample, 1024)}
    yield "sample(1024)", 2, partial(geometry.sample, frame, 1024), farthest

    def open3d_plane():
        return legacy.select_by_index(legacy.segment_plane(voxel, 3, 1000)[1], invert=True)

    planeless = partial(geometry.remove_plane, frame, distance=voxel)
    yield "remove_plane", 2, planeless, {"Open3D legacy": open3d_plane}
    standing = geometry.voxel_downsample(planeless(), voxel / 2)
    clusters = partial(peers.open3d_cloud(standing.points).cluster_dbscan, 2.5 * voxel, 1)
    split = partial(geometry.split_objects, standing, gap=2.5 * voxel)
    yield "split_objects", 2, split, {"Open3D legacy": clusters}

    linked = graph.with_graph(frame)
    links = peers.each_edge_once(linked.graph.distances.numpy(), linked.graph.indices.numpy())
    # A source on a small island of the graph would leave nothing to sweep.
    islands = connected_components(links, directed=False)[1]
    source = int(np.argmax(islands == np.bincount(islands).argmax()))
    gudhi = {"scipy and gudhi": partial(peers.gudhi_diagram, links, source)}
    yield "diagram", 10, partial(topology.diagram, linked, source), gudhi


def worst_distance_error(frame):
    """Against brute force, on every point of a small frame or 1,000 of a large one."""
    rows = np.arange(0, len(frame), max(1, len(frame) // 1000))
    points, found = frame.points.double(), graph.knn_graph(frame.points).distances
    exact = [(points - points[row]).norm(dim=1).topk(17, largest=False).values[1:] for row in rows]
    return float(np.abs(np.stack(exact) / found[rows].numpy() - 1).max())


def main():
    rows = []
    for name, (frame, voxel) in three_frames().items():
        repeats = 5 if len(frame) > 10_000 else 101
        for job, target, ours, others in jobs(frame, voxel):
            times = {peer: median_ms(call, repeats=repeats) for peer, call in others.items()}
            peer, mine = min(times, key=times.get), median_ms(ours, repeats=3 * repeats)
            rows.append((job, name, mine, peer, times[peer], times[peer] / mine, target))
        print(f"{name}: distances within {worst_distance_error(frame):.0e} of brute force")
    columns = "job", "input", "ms", "fastest peer", "its ms", "ratio", "target"
    print_table("Geometry", columns, sorted(rows, key=lambda row: row[0]))


if __name__ == "__main__":
    main()
