from inspect import unwrap

import pytest
import torch

from streamgeo import kernels
from streamgeo.kernels.patches import patch_neighbors
from streamgeo.kernels.pooling import Edges, pool_neighbors, pooled
from tests.clouds import awkward, distances_between


def by_loops(values, slopes, graph, mean):
    rows = []
    for point, indices, distances, unit in zip(*graph, strict=True):
        terms = []
        for other, length in zip(indices, distances, strict=True):
            edge = torch.cat([(graph.points[other] - point).float(), length[None]])
            weight = min(1, 2.5 * (1 - (length / distances[-1]) ** 2))
            terms.append(weight * (values[other] + edge @ slopes / max(unit, length / 4)).relu())
        rows.append(sum(terms) / 8 if mean else torch.stack(terms).amax(dim=0))
    return torch.stack(rows)


@pytest.mark.parametrize("mean", [False, True])
@pytest.mark.parametrize("cloud", ["uneven", "map"])
def test_pooling_and_its_gradients_match_plain_loops(device, cloud, mean):
    points, generator = awkward(cloud, 37).to(device), torch.Generator().manual_seed(0)
    indices, distances = kernels.nearest_neighbors(points, 6, points)
    graph = Edges(points, indices, distances, distances[:, 1] / 2)
    values, slopes, weights = (
        torch.randn(n, 32, generator=generator).to(device) for n in (37, 4, 37)
    )
    inputs = values.requires_grad_(), slopes.requires_grad_()
    expected = by_loops(*inputs, graph, mean)
    gradients = torch.autograd.grad(expected, inputs, weights)
    for found in (pool_neighbors(*inputs, graph, mean=mean), unwrap(pooled)(*inputs, graph, mean)):
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(
            torch.autograd.grad(found, inputs, weights), gradients, atol=1e-4, rtol=1e-4
        )


@pytest.mark.parametrize("form", [patch_neighbors, unwrap(patch_neighbors)])
@pytest.mark.parametrize("k", [1, 16])
def test_patch_neighbors_match_all_pairs(device, form, k):
    points, queries = awkward("blob", 384).view(3, 128, 3), awkward("blob", 60).view(3, 20, 3)
    indices, distances = (part.cpu() for part in form(points.to(device), k, queries.to(device)))
    lengths = torch.stack(list(map(distances_between, queries, points))).float()
    torch.testing.assert_close(distances, lengths.sort().values[..., :k], rtol=1e-3, atol=0)
    torch.testing.assert_close(distances, lengths.gather(2, indices.long()))
