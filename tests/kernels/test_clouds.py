import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from streamgeo.kernels.moments import local_moments, moments
from streamgeo.kernels.sampling import grouped_farthest_points

FORMS = pytest.mark.parametrize(
    "form", [grouped_farthest_points, grouped_farthest_points.__wrapped__], ids=["best", "torch"]
)


@FORMS
def test_each_pick_is_the_farthest_point_of_its_group(form, device):
    rng = np.random.default_rng(0)
    points, groups = rng.normal(size=(500, 3)) + 5e6, rng.integers(-1, 3, 500).astype(np.int32)
    rows, distinct = form(*(torch.tensor(a, device=device) for a in (points, groups)), 3, 20, 256)
    assert distinct.tolist() == [20, 20, 20]
    for group, picks in enumerate(rows.tolist()):
        members = np.flatnonzero(groups == group)
        expected = [members[0]]
        while len(expected) < 20:
            gaps = np.linalg.norm(points[members, None] - points[expected], axis=2).min(axis=1)
            expected.append(members[gaps.argmax()])
        assert picks == expected


@FORMS
def test_small_groups_repeat_their_distinct_points_and_empty_ones_have_none(form, device):
    points = torch.tensor([[0.0, 0, 0], [1, 0, 0], [1, 0, 0], [3, 0, 0], [7, 7, 7]], device=device)
    groups = torch.tensor([0, 0, 0, 0, 2], dtype=torch.int32, device=device)
    rows, distinct = form(points, groups, 3, 7, 16)
    assert distinct.tolist() == [3, 0, 1]
    assert points[rows[0], 0].tolist() == [0, 3, 1, 0, 3, 1, 0]
    assert rows[2].tolist() == [4] * 7


@given(st.integers(1, 3000), st.integers(1, 5), st.integers(16, 100), st.booleans())
def test_the_forms_pick_the_same_rows(size, count, candidates, grouped):
    generator = torch.Generator().manual_seed(size)
    points = torch.randint(2**10, (size, 3), generator=generator).float()
    groups = torch.randint(-1, count, (size,), generator=generator).int() if grouped else None
    arguments = points, groups, count if grouped else 1, 8, candidates
    (rows, distinct), (expected, reference) = (
        grouped_farthest_points(*arguments),
        grouped_farthest_points.__wrapped__(*arguments),
    )
    assert torch.equal(distinct, reference)
    assert torch.equal(rows[distinct > 0], expected[distinct > 0])


def test_candidates_do_not_fall_in_step_with_an_images_columns():
    pixels = torch.cartesian_prod(torch.arange(256.0), torch.arange(256.0), torch.zeros(1))
    rows, _ = grouped_farthest_points(pixels, None, 1, 64, 256)
    assert torch.cdist(pixels, pixels[rows[0]]).amin(dim=1).max() < 40


@pytest.mark.parametrize("form", [moments, moments.__wrapped__], ids=["best", "torch"])
def test_moments_are_the_weighted_mean_and_covariance(form, device):
    clouds, radii = np.random.default_rng(1).normal(size=(2, 70, 3)).astype(np.float32), [0.8, 3.0]
    result = form(torch.tensor(clouds, device=device), 32, torch.tensor(radii, device=device)).cpu()
    for b, s, c in np.ndindex(2, 2, 32):
        out = clouds[b, c] * (1, 1, 0) / np.hypot(*clouds[b, c, :2])
        axes = np.stack([out, np.cross((0, 0, 1), out), (0, 0, 1)])
        offsets = (clouds[b] - clouds[b, c]) @ axes.T / radii[s]
        weights = np.clip(1 - (offsets**2).sum(axis=1), 0, None) ** 2
        covariance = np.cov(offsets.T, aweights=weights, bias=True)
        mean = np.average(offsets, 0, weights)
        expected = [weights.mean(), *mean, *covariance[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]]
        np.testing.assert_allclose(result[b, s, :, c], expected, atol=1e-5)


def test_gradients_reach_the_points():
    clouds = torch.randn(1, 16, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    radii = torch.tensor([2.0], dtype=torch.float64)
    assert torch.autograd.gradcheck(
        lambda points: moments.__wrapped__(points, 16, radii),
        clouds.requires_grad_(),
        fast_mode=True,
    )
    assert local_moments(clouds, 16, radii).requires_grad
