import numpy as np
import pytest
import torch
import trimesh
from scipy import linalg

import streamgeo as sg
from streamgeo import shapes, sim
from streamgeo.core.seeds import numpy_generator
from streamgeo.shapes.outlines import filled, outline_of
from streamgeo.sim import surfaces

SPHERE = trimesh.creation.icosphere(2)
BALL = sg.Mesh(SPHERE.vertices, SPHERE.faces)
EGG = sg.Mesh(SPHERE.vertices * (1, 1.3, 1.9), SPHERE.faces)
CIRCLE = np.exp(2j * np.pi * np.arange(100) / 100)
FIELD = np.stack([surfaces.waves(numpy_generator(n), SPHERE.vertices, 1.0) for n in range(3)], 1)


def dense_values(mesh, k):
    stiffness, masses = shapes.laplacian_of(mesh)
    return linalg.eigvalsh(stiffness.toarray(), np.diag(masses))[:k]


def test_warm_values_are_those_of_a_dense_solve_however_far_the_points_move():
    eigenvalues = shapes.Eigenvalues(BALL, 12)
    for points in (BALL.vertices + 0.01 * torch.tensor(FIELD), EGG.vertices * 50, BALL.vertices):
        expected = dense_values(sg.Mesh(points, BALL.faces), 12)
        np.testing.assert_allclose(eigenvalues(points), expected, atol=1e-5 * expected[-1])


# The sphere's values come in groups of 3 and 5, where only the sum of a group has a derivative.
@pytest.mark.parametrize(
    ("mesh", "weights"), [(EGG, np.arange(9.0)), (BALL, [0] + [2] * 3 + [1] * 5)]
)
def test_gradients_match_finite_differences_even_where_values_repeat(mesh, weights, device):
    points = mesh.vertices.clone().to(device).requires_grad_()
    (shapes.Eigenvalues(mesh, 9)(points).cpu() * torch.tensor(weights)).sum().backward()
    ahead, behind = (
        dense_values(sg.Mesh(mesh.vertices.numpy() + h * FIELD, mesh.faces), 9)
        for h in (1e-5, -1e-5)
    )
    assert (points.grad.cpu().numpy() * FIELD).sum() == pytest.approx(
        (ahead - behind) @ weights / 2e-5, rel=1e-3
    )


def test_a_clouds_gradient_is_exact_for_scaling_and_near_for_stretching():
    points = sim.sample_surface(EGG, 600, even=True).points
    eigenvalues = shapes.Eigenvalues(points, 8)
    slopes = np.einsum("nak,na->ak", eigenvalues.jacobian(), points)
    np.testing.assert_allclose(slopes.sum(axis=0), -2 * eigenvalues.values, rtol=0.02, atol=1e-9)
    change = (
        shapes.spectrum(points * torch.tensor([1, 1, 1.01]), 8).values.numpy() - eigenvalues.values
    )
    assert np.linalg.norm(0.01 * slopes[2] - change) < 0.15 * np.linalg.norm(change)


@pytest.mark.parametrize("mode", ["surface", "radial"])
def test_a_sphere_takes_on_a_spectrum_and_no_face_turns_over(mode):
    target = dense_values(EGG, 15) / 9
    result = shapes.isospectralize(BALL, target, mode=mode)
    error = np.abs(dense_values(result, 15)[1:] / target[1:] - 1).mean()
    assert result.converged and result.error == pytest.approx(error) and error < 0.01
    assert isinstance(result, sg.Mesh) and (result.vertices[result.faces].det() > 0).all()
    along = torch.cosine_similarity(result.vertices, BALL.vertices).min()
    assert (along > 1 - 1e-9) == (mode == "radial")


@pytest.mark.parametrize("seed", [5, 6, 7])
def test_converging_does_not_hang_on_how_the_sphere_is_turned(seed):
    turned = sg.Mesh(SPHERE.vertices @ surfaces.any_turn(numpy_generator(seed)), SPHERE.faces)
    assert shapes.isospectralize(turned, dense_values(EGG, 15), mode="radial").converged


def test_place_dtype_and_unused_vertices_are_kept(device):
    points = torch.cat([EGG.vertices, torch.zeros(1, 3)]).float().to(device) + 100
    result = shapes.isospectralize(sg.Mesh(points, EGG.faces), shapes.spectrum(BALL, 9))
    assert result.converged and (result.vertices.dtype, result.vertices.device) == (
        points.dtype,
        points.device,
    )
    assert (result.vertices.mean(dim=0) - 100).abs().max() < 0.1


def test_a_cloud_keeps_its_attributes_and_repeated_points():
    cloud = sim.sample_surface(BALL, 400, even=True).with_attrs(ring=np.arange(400))
    cloud = cloud.select(np.arange(420) % 400)
    result = shapes.isospectralize(cloud, dense_values(EGG, 8))
    assert result.info["isospectral"]["converged"] and result.attrs["ring"][7] == 7
    np.testing.assert_allclose(
        shapes.spectrum(result, 8).values, dense_values(EGG, 8), rtol=0.03, atol=1e-9
    )


def test_a_rectangle_is_heard_from_its_formula_in_any_plane():
    target = np.sort([np.pi**2 * (m * m / 9 + n * n / 4) for m in range(9) for n in range(9)])[:18]
    disc, turn = filled([CIRCLE], 100), surfaces.any_turn(numpy_generator(0))
    result = shapes.isospectralize(
        sg.Mesh(disc.vertices.numpy() @ turn, disc.faces), target, restarts=2
    )
    points = result.vertices.numpy() @ turn.T
    corners = points[result.faces][..., :2]
    areas = np.linalg.det(corners[:, 1:] - corners[:, :1]) / 2
    assert result.converged and np.abs(points[:, 2]).max() < 1e-9 and areas.min() > 0
    assert areas.sum() == pytest.approx(6, rel=0.04)
    np.testing.assert_allclose(
        np.sqrt(12 * np.linalg.eigvalsh(np.cov(points[:, :2].T))), (2, 3), rtol=0.08
    )


def test_resampling_keeps_holes_and_refuses_an_outline_that_crosses_itself():
    ring = filled([CIRCLE, 0.4 * CIRCLE[::-1]], 300)
    assert len(outline_of(ring)) == 2 and len(ring.vertices) == pytest.approx(300, rel=0.1)
    assert shapes.laplacian_of(ring).masses.sum() == pytest.approx(0.84 * np.pi, rel=0.01)
    assert filled([CIRCLE + 0.8 * CIRCLE**3], 300) is None


def test_a_target_that_is_not_reached_says_so():
    result = shapes.isospectralize(BALL, [0, *[1] * 20], steps=3)
    assert not result.converged and result.error > 0.01 and "NOT converged" in repr(result)


TWO = sg.Mesh(*surfaces.merge([surfaces.box((0, 0, 0), 1), surfaces.box((3, 0, 0), 1)]))


@pytest.mark.parametrize(
    ("mesh", "target", "mode", "message"),
    [
        (BALL, [0, 3, 2], "auto", "not sorted"),
        (BALL, [-1, 0, 2], "auto", "negative"),
        (BALL, range(163), "auto", "too long.*162"),
        (BALL, [1, 2, 3], "auto", "start with one 0"),
        (BALL, [0, np.nan], "auto", "finite"),
        (BALL, [0, 1], "planar", "lies in a plane"),
        (sim.shape("torus"), [0, 1], "radial", "star-shaped"),
        (TWO, [0, 1], "auto", "disconnected"),
        (sg.Mesh(BALL.vertices.round(), BALL.faces), [0, 1], "auto", "zero-area"),
        (sg.Frame([]), [0, 1], "auto", "too long"),
    ],
)
def test_bad_input_is_named(mesh, target, mode, message):
    with pytest.raises(sg.InputError, match=message):
        shapes.isospectralize(mesh, target, mode=mode)
