"""A small job for every Triton kernel, on about `n` points."""

import torch

import streamgeo as sg
from streamgeo import kernels
from streamgeo.denoise import denoise
from streamgeo.kernels.patches import patch_neighbors
from streamgeo.kernels.paths import geodesic_distances
from streamgeo.kernels.pooling import Edges, pooled, pooled_gradients
from streamgeo.kernels.sampling import grouped_farthest_points
from streamgeo.motion.registration import hypotheses
from tests.clouds import awkward, noisy, sheet


def neighbors(n):
    points = awkward("duplicates", n)
    return kernels.nearest_neighbors(points, 5)[1], kernels.nearest_neighbors(points[: n // 2], 8)


def neighbors_of_some(n):
    points, rows = awkward("two maps", 1000 + n), torch.arange(0, n, 20)
    return (
        kernels.nearest_neighbors(points, 3, rows=rows),
        kernels.nearest_neighbors(points, 1, points[rows] + 1),
    )


def farthest(n):
    return [kernels.farthest_points(awkward("blob", count), 6) for count in (n, 9000 + n)]


def even_samples(n):
    points, groups = awkward("duplicates", n), torch.arange(n, dtype=torch.int32) // 30 - 1
    samples = (
        grouped_farthest_points(points, None, 1, 16, 64),
        grouped_farthest_points(points, groups, 2, 16, 32),
    )
    return [(points[rows], distinct) for rows, distinct in samples]


def neighborhood_sums(n):
    points, rows = awkward("blob", n), torch.arange(0, n, 2)
    indices = torch.arange(n * 6, dtype=torch.int32).view(n, 6) * 7 % n
    planes, lengths = kernels.fit_planes(points, indices, (0, 1, 2)), points[:, 0].abs() + 1
    terms = torch.eye(6) + 0.1, lengths, lengths, 0.1
    return (
        kernels.fit_planes(points, indices[rows], (0, 1, 2), rows),
        kernels.mean_heights(points, planes.normals, points.T[:2], indices[rows], rows, *terms),
        kernels.neighbor_mean(lengths, indices),
        kernels.repulsion(points, indices, lengths),
    )


def paths(n):
    starts, ends = torch.arange(n // 20 + 1), torch.arange(n // 20, dtype=torch.int32).roll(1)
    return geodesic_distances(starts, ends, ends + 0.5, torch.tensor([0, 3]))


def pooling(n):
    points, indices = awkward("blob", n), torch.arange(n * 6, dtype=torch.int32).view(n, 6) * 7 % n
    lengths, order = (points[indices] - points[:, None]).norm(dim=2).sort()
    graph = Edges(points, indices.gather(1, order), lengths, lengths[:, 1] / 3)
    values, slopes, gradient = torch.randn(
        2 * n + 4, 16, generator=torch.Generator().manual_seed(0)
    ).split([n, 4, n])
    return [
        (
            pooled(values, slopes, graph, mean),
            pooled_gradients(gradient, values, slopes, graph, mean),
        )
        for mean in (False, True)
    ]


def neighbors_in_patches(n):
    points, queries = awkward("blob", 128).view(2, 64, 3), awkward("blob", n // 10 * 2)
    return patch_neighbors(points, 5, queries.view(2, -1, 3))


def denoised_scan(n):
    points = noisy(sheet(20)[: n // 2 + 20], 0.001) + torch.tensor([0, 0, 1]).numpy()
    return denoise(sg.Frame(points.astype("f4"), sensor=sg.Sensor(kind="lidar"))).points


def pair_features(n):
    points = awkward("blob", n)
    normals = torch.nn.functional.normalize(points.roll(1, 0), dim=1)
    return hypotheses._pair_features(torch.eye(4)[None], points, normals, 0.2)


LAUNCHES = {
    job.__name__: job
    for job in (
        neighbors,
        neighbors_of_some,
        farthest,
        even_samples,
        neighborhood_sums,
        paths,
        pooling,
        neighbors_in_patches,
        denoised_scan,
        pair_features,
    )
}
