import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from streamgeo import kernels
from tests.clouds import AWKWARD, awkward, distances_between


def assert_exact(found, queries, points, k, own_indices=None):
    indices, distances = (part.cpu() for part in found)
    apart = distances_between(queries, points)
    if own_indices is not None:
        apart[torch.arange(len(queries)), own_indices] = torch.inf
    k = min(k, len(points) - (own_indices is not None))
    expected = apart.sort(dim=1).values[:, :k].float()
    torch.testing.assert_close(distances, expected, rtol=1e-5, atol=0)
    torch.testing.assert_close(apart.gather(1, indices.long()).float(), expected, rtol=1e-5, atol=0)
    assert (indices.sort(dim=1).values.diff(dim=1) > 0).all()


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize("k", [1, 16, 128])
def test_equal_to_brute_force(forms, name, k):
    points = awkward(name, 1100)
    found = kernels.nearest_neighbors(points.to(forms), k)
    assert_exact(found, points, points, k, torch.arange(len(points)))


@pytest.mark.parametrize("name", ["blob", "duplicates", "map"])
def test_from_some_rows_and_from_elsewhere(forms, name):
    points, rows = awkward(name, 5000), torch.arange(4999, 0, -13)
    found = kernels.nearest_neighbors(points.to(forms), 40, rows=rows.to(forms))
    assert_exact(found, points[rows], points, 40, rows)
    queries = points[rows] + torch.tensor([0.0, 0.1, 3.0])
    found = kernels.nearest_neighbors(points.to(forms), 5, queries.to(forms))
    assert_exact(found, queries, points, 5)


@pytest.mark.parametrize("k", [1, 9, 16])
def test_in_a_tree_of_four_levels(k):
    generator = torch.Generator().manual_seed(k)
    points = torch.randn(70_001, 3, generator=generator) ** 3
    points[:300] = points[0]
    rows = torch.cat([torch.arange(290, 310), torch.randint(70_001, (80,), generator=generator)])
    indices, distances = kernels.nearest_neighbors(points, k)
    assert_exact((indices[rows], distances[rows]), points[rows], points, k, rows)
    queries = 30 * torch.randn(100, 3, generator=generator)
    assert_exact(kernels.nearest_neighbors(points, k, queries), queries, points, k)


@pytest.mark.parametrize("unit", [1e-15, 1.0, 1e15])
def test_duplicates_in_any_unit_while_subnormals_are_flushed(unit):
    points = unit * torch.randint(3, (60, 3), generator=torch.Generator().manual_seed(0)).float()
    torch.set_flush_denormal(True)
    try:
        found = kernels.nearest_neighbors(points, 16)
    finally:
        torch.set_flush_denormal(False)
    assert_exact(found, points, points, 16, torch.arange(len(points)))


def test_a_cloud_as_its_own_queries_finds_itself(forms):
    points = awkward("blob").to(forms)
    indices, distances = kernels.nearest_neighbors(points, 1, points)
    assert indices[:, 0].tolist() == list(range(len(points)))
    assert not distances.any()


@given(n=st.integers(1, 600), k=st.integers(1, 128), seed=st.integers(0, 999))
def test_any_size_on_a_coarse_grid(n, k, seed):
    points = torch.randint(6, (n, 3), generator=torch.Generator().manual_seed(seed)).float()
    assert_exact(kernels.nearest_neighbors(points, k), points, points, k, torch.arange(n))


def test_no_points(forms):
    indices, distances = kernels.nearest_neighbors(torch.empty(0, 3, device=forms), 4)
    assert indices.shape == distances.shape == (0, 0)
