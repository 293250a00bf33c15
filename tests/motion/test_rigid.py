import numpy as np
import pytest
import torch
from scipy.linalg import expm

from streamgeo.kernels.alignment import point_to_plane
from streamgeo.kernels.dispatch import torch_form
from streamgeo.motion.rigid import cross_matrix, inverse, se3_exp, se3_log


@pytest.mark.parametrize("angle", [0, 1e-9, 5e-5, 2e-4, 0.3, 2, 3.1415])
def test_twists_agree_with_the_matrix_exponential(angle):
    shift, axis = np.random.default_rng(0).normal(size=(2, 3))
    twist = np.r_[shift, axis * angle / np.linalg.norm(axis)]
    generator = np.r_[np.c_[cross_matrix(twist[3:]), shift], np.zeros((1, 4))]
    pose = se3_exp(twist)
    np.testing.assert_allclose(pose, expm(generator), atol=1e-11)
    np.testing.assert_allclose(se3_log(pose), twist, atol=1e-11)
    np.testing.assert_allclose(inverse(pose) @ pose, np.eye(4), atol=1e-14)


@pytest.mark.parametrize("form", [point_to_plane, torch_form(point_to_plane)])
@pytest.mark.parametrize("count", [0, 1, 37, 9001])
def test_normal_equations_agree_with_numerical_derivatives(form, count):
    rng = np.random.default_rng(count)
    points, targets, normals = rng.normal(size=(3, count, 3)).astype("f4")
    weights, pose = rng.random(count).astype("f4"), se3_exp(rng.normal(size=6))

    def residuals(twist):
        moved = se3_exp(twist) @ pose
        return ((points @ moved[:3, :3].T + moved[:3, 3] - targets) * normals).sum(1)

    slopes = np.array([residuals(step) - residuals(-step) for step in 1e-6 * np.eye(6)]) / 2e-6
    gaps = residuals(np.zeros(6))
    robust = weights / (1 + (gaps / 0.7) ** 2) ** 2
    expected = slopes * robust @ slopes.T, slopes * robust @ gaps, robust @ gaps**2, robust.sum()
    found = form(*map(torch.from_numpy, (points, targets, normals, weights)), pose, 0.7)
    for mine, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(mine, theirs, rtol=1e-4, atol=1e-3)
