"""Small jobs for the Triton kernels of the learned field, on about `n` points."""

import torch

from streamgeo.kernels.patches import patch_neighbors
from streamgeo.kernels.pooling import Edges, pooled, pooled_gradients
from tests.clouds import awkward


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
