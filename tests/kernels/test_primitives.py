"""Each primitive, in each of its forms, against NumPy, SciPy or a formula."""

import numpy as np
import pytest
import scipy.stats
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, dijkstra

from streamgeo import graph, kernels
from streamgeo.kernels import placement
from streamgeo.kernels.dispatch import torch_form
from streamgeo.kernels.edges import last_offsets
from streamgeo.kernels.formulas import add_scaled, dot, unit
from streamgeo.kernels.paths import geodesic_distances
from streamgeo.kernels.pointwise import pointwise
from tests.clouds import AWKWARD, awkward, distances_between, sphere


@pytest.mark.parametrize("name", AWKWARD)
def test_each_farthest_point_is_farthest_from_those_before(forms, name):
    points = awkward(name)
    picks = kernels.farthest_points(points.to(forms), 400).cpu()
    assert picks[0] == 0 and len(picks.unique()) == 400
    nearest = distances_between(points[picks], points).cummin(dim=0).values[:-1]
    reached = nearest[torch.arange(399), picks[1:]]
    torch.testing.assert_close(reached, nearest.amax(dim=1), rtol=1e-5, atol=0)


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize("size", [1e-7, 0.3])
def test_voxels_are_numbered_as_they_first_appear(forms, name, size):
    points = awkward(name, 5000)
    numbers = {}
    cells = map(tuple, np.floor(points.double().numpy() / size))
    expected = [numbers.setdefault(cell, len(numbers)) for cell in cells]
    groups, firsts = kernels.voxel_groups(points.to(forms), size)
    assert groups.tolist() == expected
    assert firsts.tolist() == np.unique(expected, return_index=True)[1].tolist()


@pytest.mark.parametrize("width", [1, 3, 5])
def test_group_means(forms, width):
    values, groups = torch.rand(100, width), torch.arange(100, dtype=torch.int32) % 7
    expected = torch.stack([values[group::7].mean(dim=0) for group in range(7)])
    means = kernels.group_means(values.to(forms), groups.to(forms), 7)
    torch.testing.assert_close(means.cpu(), expected)


@pytest.mark.parametrize("reach", [0.05, 0.2, 0.4])
def test_components_are_scipys(forms, reach):
    indices, distances = kernels.nearest_neighbors(awkward("blob"), 6)
    tails, ranks = (distances < reach).nonzero().T
    links = coo_array((np.ones(len(tails)), (tails, indices[tails, ranks])), shape=(700, 700))
    labels = connected_components(links, directed=False)[1]
    roots = kernels.connected_components(indices.to(forms), (distances < reach).to(forms))
    assert roots.tolist() == np.unique(labels, return_index=True)[1][labels].tolist()


@pytest.mark.parametrize("name", AWKWARD)
def test_planes_are_principal_components(forms, name):
    points, rows, eye = awkward(name), torch.arange(3, 700, 2), (0.5, -7.0, 2.0)
    indices = kernels.nearest_neighbors(points, 9, rows=rows)[0]
    found = kernels.fit_planes(points.to(forms), indices.to(forms), eye, rows.to(forms))
    normals, variances, kurtosis = (part.cpu().double().numpy() for part in found)
    patches = points[torch.cat([rows[:, None], indices], dim=1)].double().numpy()
    covariances = np.stack([np.cov((patch - patch[0]).T, bias=True) for patch in patches])
    expected = np.linalg.eigvalsh(covariances)
    slack = 1e-3 * expected.sum(axis=1)
    assert (np.abs(variances - expected) <= slack[:, None]).all()
    assert (
        np.einsum("ni,nij,nj->n", normals, covariances, normals) <= expected[:, 0] + slack
    ).all()
    np.testing.assert_allclose(np.linalg.norm(normals, axis=1), 1, atol=1e-5)
    heights = ((patches - patches[:, :1]) * normals[:, None]).sum(axis=2)
    thick = expected[:, 0] > slack
    np.testing.assert_allclose(kurtosis[thick], scipy.stats.kurtosis(heights[thick], 1) + 3, 1e-3)
    views = eye - patches[:, 0]
    assert ((normals * views).sum(axis=1) >= -1e-6 * np.linalg.norm(views, axis=1)).all()


@pytest.mark.parametrize("shape", [(50,), (50, 3)])
def test_neighbor_mean(forms, shape):
    values, indices = torch.rand(shape), torch.randint(50, (20_000, 7), dtype=torch.int32)
    means = kernels.neighbor_mean(values.to(forms), indices.to(forms))
    np.testing.assert_allclose(means.cpu(), values.numpy()[indices.numpy()].mean(axis=1), rtol=1e-5)


def test_heights_on_a_sphere_show_only_the_point_that_left_it(forms):
    points = torch.tensor(sphere(3000), dtype=torch.float32, device=forms)
    indices = kernels.nearest_neighbors(points, 12)[0]
    normals, wide = points.clone(), torch.full((3000,), 1e3, device=forms)
    normals[1::2] *= -1
    points[0] *= 1.01
    nothing = points.new_empty(0, 3000)
    metric = points.new_zeros(6, 6)
    heights, _ = kernels.mean_heights(
        points, normals, nothing, indices, None, metric, wide, wide, 1e-6
    )
    assert heights[0].item() == pytest.approx(-0.01, rel=0.01)
    assert heights[(indices != 0).all(dim=1)][1:].abs().max() < 1e-6


@pytest.mark.parametrize("name", ["blob", "duplicates", "map"])
@pytest.mark.parametrize("attribute_count", [0, 2])
def test_heights_agree_with_the_torch_form(device, name, attribute_count):
    torch.manual_seed(0)
    points, rows = awkward(name), torch.arange(0, 700, 3)
    indices = kernels.nearest_neighbors(points, 20, rows=rows)[0]
    normals = torch.nn.functional.normalize(torch.randn(700, 3), dim=1)
    mixing = torch.block_diag(torch.rand(3, 3), torch.rand(3, 3))
    given = points, normals, torch.rand(attribute_count, 700), indices, rows, mixing @ mixing.T
    given += (torch.rand(700), torch.rand(700))
    found = kernels.mean_heights(*(part.to(device) for part in given), 0.2)
    expected = torch_form(kernels.mean_heights)(*given, 0.2)
    torch.testing.assert_close([part.cpu() for part in found], expected, rtol=1e-4, atol=1e-5)


def test_distances_from_many_sources_are_dijkstras(forms):
    links = graph.knn_graph(awkward("two maps", 300), 3).to_scipy(distances=True, symmetric=True)
    edges = links.indptr.astype("i8"), links.indices.astype("i4"), links.data, np.arange(0, 300, 2)
    found = geodesic_distances(*(torch.from_numpy(part).to(forms) for part in edges))
    np.testing.assert_allclose(found.cpu(), dijkstra(links, indices=edges[3]))


def test_repulsion_follows_its_formula(forms):
    points = torch.tensor([[0.0, 0, 0], [1, 0, 0], [1, 0, 0], [0, 9, 0]], device=forms)
    indices = torch.tensor([[1, 3], [0, 2], [0, 1], [0, 1]], dtype=torch.int32, device=forms)
    pushes = kernels.repulsion(points, indices, torch.tensor([2.0, 4, 2, 2], device=forms))
    np.testing.assert_allclose(pushes[:, 0].cpu(), [-4 / 3, 4 / 3, 1 / 2, 0], rtol=1e-6)
    assert not pushes[:, 1:].any()


def test_depths_go_to_their_pixels_unless_a_point_has_left_its_ray(forms):
    rays = torch.tensor([[-0.1, 0, 1], [0, 0, 1], [0.1, 0, 1]], device=forms)

    def image(points, pixels):
        points, pixels = (torch.tensor(part, device=forms) for part in (points, pixels))
        found = kernels.depths_on_rays(points, pixels, rays, 10.0, 5.0)
        return None if found is None else found.tolist()

    assert image([[-0.39, 0.39, 2], [0.4, 0, 4]], [0, 2]) == [2, 0, 4]
    for point in ([-0.41, 0, 2], [-0.2, 0.41, 2], [0.2, 0, -2]):
        assert image([point], [0]) is None
    for pixels in ([1, 1], [1, 3], [-2, 1]):
        assert image([[0.0, 0, 1]] * 2, pixels) is None


def test_pixel_neighbours_stop_at_holes_and_borders(forms):
    pixels = torch.tensor([0, 1, 2, 3, 5, 6, 8], device=forms)
    found = kernels.pixel_neighbors(pixels, 3, 3, torch.tensor([[0, 1], [-1, 0], [2, -2]]))
    expected = [[1, 0, 0], [2, 1, 1], [2, 2, 5], [3, 0, 3], [4, 2, 4], [5, 3, 5], [6, 4, 6]]
    assert found.tolist() == expected


@pointwise
def mirrored(vector, normal, gain):
    height = dot(vector, unit(normal))
    return add_scaled(vector, unit(normal), height * -2), height * gain


@pytest.mark.parametrize("count", [0, 1, 1001])
def test_a_pointwise_formula_gives_what_torch_does(forms, count):
    vectors, normals = torch.randn(2, count, 3, device=forms)
    axes = torch.nn.functional.normalize(normals, dim=1)
    heights = (vectors * axes).sum(dim=1)
    expected = vectors - 2 * heights[:, None] * axes, 3 * heights
    for gain in (3, torch.tensor(3, device=forms), torch.full((count,), 3, device=forms)):
        torch.testing.assert_close(mirrored(vectors, normals, gain), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("form", [lambda function: function, torch_form])
def test_moving_and_testing_points_match_numpy(device, form, dtype):
    rng = np.random.default_rng(0)
    points, matrix = rng.normal(size=(101, 3)), np.r_[rng.normal(size=(3, 4)), [[0, 0, 0, 1]]]
    given = torch.tensor(points, dtype=dtype, device=device)
    moved = form(placement.affine_map)(given, matrix).cpu()
    assert np.allclose(moved, points @ matrix[:3, :3].T + matrix[:3, 3], atol=1e-5)
    lengths = torch.arange(101.0, device=device)
    moved = form(placement.moved_along)(given, given.float(), lengths).cpu()
    assert np.allclose(moved, points * np.arange(1, 102)[:, None], atol=1e-4)
    indices = rng.integers(101, size=(101, 5), dtype=np.int32)
    offsets = form(last_offsets)(given, torch.tensor(indices, device=device)).cpu()
    assert np.allclose(offsets, points[indices[:, 4]] - points, atol=1e-5)
    box, centre = np.array([[-1, -np.inf, -1], [1, 0.5, np.inf]]), np.array([0.2, 0, 0])
    ranges = np.linalg.norm(points - centre, axis=1)
    expected = ((box[0] <= points) & (points <= box[1])).all(axis=1) & (abs(ranges - 1) <= 0.5)
    found = form(placement.within)(given, box, centre, np.array([0.5, 1.5]))
    assert found.tolist() == expected.tolist()
