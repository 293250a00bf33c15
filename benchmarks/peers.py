"""The same jobs done with other libraries, each in its fastest plain form, on all cores."""

import os
from itertools import combinations

import gudhi
import numpy as np
import open3d as o3d
import pynanoflann
import torch
from pykdtree.kdtree import KDTree
from scipy import sparse, spatial
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import cg

CORES = len(os.sched_getaffinity(0))


def open3d_cloud(points):
    return o3d.geometry.PointCloud(o3d.utility.Vector3dVector(np.asarray(points, np.float64)))


def pykdtree_search(points, k):
    return KDTree(points).query(points, k + 1)


def nanoflann_search(points, k):
    tree = pynanoflann.KDTree(n_neighbors=k + 1)
    tree.fit(points)
    return tree.kneighbors(points, n_jobs=CORES)


def scipy_search(points, k):
    tree = spatial.cKDTree(points, balanced_tree=False, compact_nodes=False)
    return tree.query(points, k + 1, workers=CORES)


def open3d_search(points, k):
    tensor = o3d.core.Tensor.from_numpy(points)
    index = o3d.core.nns.NearestNeighborSearch(tensor)
    index.knn_index()
    return index.knn_search(tensor, k + 1)


SEARCHES = {
    "pykdtree": pykdtree_search,
    "pynanoflann": nanoflann_search,
    "scipy": scipy_search,
    "Open3D": open3d_search,
}


def gudhi_diagram(links, source):
    """(M, 2) geodesic diagram on a sparse matrix of edge lengths, each edge once."""
    distances = dijkstra(links, directed=False, indices=source)
    nodes = np.flatnonzero(np.isfinite(distances))
    edges = np.stack(links.tocoo().coords)
    edges = edges[:, np.isfinite(distances[edges[0]])]
    tree = gudhi.SimplexTree()
    tree.insert_batch(nodes[None], -distances[nodes])
    tree.insert_batch(edges, -distances[edges].min(axis=0))
    tree.compute_persistence(homology_coeff_field=2)
    return np.nan_to_num(-tree.persistence_intervals_in_dimension(0)[:, ::-1], neginf=0)


def each_edge_once(distances, indices):
    starts = np.arange(len(indices) + 1) * indices.shape[1]
    links = sparse.csr_array((distances.ravel().astype(float), indices.ravel(), starts))
    links.resize(len(indices), len(indices))
    return sparse.triu(links.maximum(links.T)).tocsr()


class PlainChain:
    """The main chain as one would write it with scipy, Open3D, gudhi and torch.

    It samples where streamgeo samples, and is spared the noise estimate and the wider graphs.
    """

    def __init__(self):
        layers = torch.nn.Linear(3, 64), torch.nn.ReLU(), torch.nn.Linear(64, 128)
        self.encoder, self.head = torch.nn.Sequential(*layers), torch.nn.Linear(128 + 15, 5)

    def __call__(self, points):
        distances, indices = (part[:, 1:] for part in scipy_search(points, 16))
        cloud = open3d_cloud(points)
        cloud.estimate_normals(o3d.geometry.KDTreeSearchParamKNN(17))
        cloud.orient_normals_towards_camera_location()
        normals = np.asarray(cloud.normals, np.float32)
        offsets = (points[indices] - points[:, None]) / distances[:, -1:, None].astype(np.float32)
        steps = np.concatenate([offsets, 2 * (normals[indices] - normals[:, None])], axis=2)
        metric = self._metric(torch.from_numpy(steps[:: len(steps) // 256].reshape(-1, 6)))
        weights = np.exp(-np.einsum("nkf,nkf->nk", steps @ metric, steps))
        sample = self._sample(self._smooth(points, indices, weights))
        with torch.no_grad():
            pooled = self.encoder(torch.from_numpy(sample).float()).amax(dim=0)
            return self.head(torch.cat([pooled, self._signature(sample)])).softmax(dim=0)

    def _metric(self, steps):
        root = torch.eye(6, requires_grad=True)
        optimiser = torch.optim.SGD([root], lr=1.0)
        for _ in range(4):
            metric = 6 * root @ root.T / root.square().sum()
            cost = steps[:, :3].square().sum(dim=1) * (-(steps @ metric * steps).sum(dim=1)).exp()
            optimiser.zero_grad()
            cost.mean().backward()
            optimiser.step()
        return metric.detach().numpy()

    def _smooth(self, points, indices, weights):
        starts = np.arange(len(points) + 1) * 16
        links = sparse.csr_array((weights.ravel(), indices.ravel(), starts), (len(points),) * 2)
        links = links + links.T
        system = sparse.diags_array(1 + 0.1 * links.sum(axis=1)) - 0.1 * links
        return np.stack([cg(system, axis, axis, maxiter=4)[0] for axis in points.T], axis=1)

    def _sample(self, points):
        cloud = open3d_cloud(points[:: len(points) // 8192])
        return np.array(cloud.farthest_point_down_sample(1024).points)

    def _signature(self, sample):
        links = each_edge_once(*(part[:, 1:] for part in scipy_search(sample, 8)))
        vectors = []
        for source in range(0, 1024, 128):
            pairs = combinations(gudhi_diagram(links, source)[:16], 2)
            values = [min(abs(p - q).max(), (p[1] - p[0]) / 2, (q[1] - q[0]) / 2) for p, q in pairs]
            vectors.append(sorted([*values, *[0] * 15], reverse=True)[:15])
        return torch.tensor(vectors, dtype=torch.float32).mean(dim=0)
