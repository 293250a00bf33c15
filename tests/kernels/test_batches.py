import numpy as np
import pytest
import torch

from streamgeo.kernels import batches

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("k", [1, 7, 40])
def test_neighbours_in_a_batch_are_those_of_brute_force(forms, k):
    queries, points = RNG.normal(size=(3, 11, 5)), RNG.normal(size=(3, 40, 5))
    distances = np.linalg.norm(queries[:, :, None] - points[:, None], axis=3)
    rows = batches.nearest_in_batch(*(torch.tensor(x).to(forms) for x in (queries, points)), k)
    found = np.take_along_axis(distances, rows.cpu().numpy(), axis=2)
    np.testing.assert_allclose(found, np.sort(distances)[..., :k], atol=1e-4)


def test_a_max_over_neighbours_sends_its_gradient_to_the_winner(forms):
    values, rows = RNG.normal(size=(2, 9, 21)).astype(np.float32), RNG.integers(9, size=(2, 5, 3))
    given = torch.tensor(values, device=forms, requires_grad=True)
    result = batches.max_in_batch(given, torch.tensor(rows, device=forms))
    result.sum().backward()
    expected = np.stack([cloud[near].max(axis=1) for cloud, near in zip(values, rows, strict=True)])
    np.testing.assert_array_equal(result.detach().cpu(), expected)
    np.testing.assert_array_equal(
        given.grad.cpu(), (values[:, None] == expected[:, :, None]).sum(1)
    )


def test_values_that_are_not_numbers_still_give_rows_of_the_cloud(forms):
    values = torch.full((1, 6, 4), torch.nan, device=forms)
    rows = batches.nearest_in_batch(values, values, 3)
    assert rows.min() >= 0 and rows.max() < 6
    assert batches.max_in_batch(values, rows).isnan().all()
